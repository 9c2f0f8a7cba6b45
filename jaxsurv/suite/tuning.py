"""Searches for an agent's best settings on a family's tuning worlds."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxsurv._core import checks
from jaxsurv._study.simulation import simulate
from jaxsurv.protocols import Agent
from jaxsurv.suite.families import Family, family_of

Choice = tuple[int, ...]  # a position in each list of values

_ROUNDS, _FINALISTS = 4, 6


def tune(
    make: Callable[..., Agent],
    space: Mapping[str, Sequence[Any]],
    family: str | Family,
    budget: str,
    *,
    candidates: int = 192,
    worlds: int = 12,
    lives: int = 16,
    seed: int = 0,
) -> dict[str, Any]:
    """Tune an agent as the baselines were tuned.

    The score is the chance of survival plus the final budget's share of its limit. Half of the
    candidates are random, and the rest are neighbours of the best so far. The best six are scored
    again, on twice the worlds with twice the lives and other noise.

    Args:
        make: Returns the agent for some keyword arguments, as its class does. Combinations
            for which it raises a ValueError are skipped.
        space: The values to try for each argument, in order.
        family: The name of one of `FAMILIES` or `OPTIONAL_FAMILIES`, or your own.
        budget: "tight" or "easy".
        candidates: The most settings to try.
        worlds, lives: How many of each score a candidate.
        seed: Of the search and of the lives.

    Returns:
        The best arguments.

    >>> js.suite.tune(js.agents.UCB1, {"width": [0.3, 30]}, "Gaussian bandits", "easy", worlds=2)
    {'width': 0.3}
    """
    family, rng = family_of(family), np.random.default_rng(seed)
    checks.one_of("budget", budget, family.budgets)
    candidates = checks.integer("candidates", candidates, 1)
    sizes = [len(checks.items(f"space[{name!r}]", x, "a list")) for name, x in space.items()]
    if not all(sizes):
        raise ValueError("space must have at least one value for each argument")
    envs = list(family.tuning_worlds(2 * checks.integer("worlds", worlds, 1)).values())
    limits = family.best_final_budgets(envs, budget)

    def arguments(choice: Choice) -> dict[str, Any]:
        return {name: values[i] for (name, values), i in zip(space.items(), choice, strict=True)}

    def scored(choices: Sequence[Choice], times: int) -> dict[Choice, float]:
        agents = {}
        for choice in choices:
            try:
                agents[choice] = make(**arguments(choice))
            except ValueError as error:
                refusal = error
        if not agents:
            if scores:
                return {}
            raise refusal
        runs = simulate(
            envs[: times * worlds],
            {str(choice): agent for choice, agent in agents.items()},
            family.budgets[budget],
            lives=times * lives,
            horizon=family.horizon,
            seed=seed + times,
            curve_points=1,
        )
        means = runs[["survived", "final_budget"]].mean("life").transpose("agent", "env")
        found = means.survived + means.final_budget / limits[: times * worlds]
        return dict(zip(agents, found.mean("env").values, strict=True))

    scores: dict[Choice, float] = {}

    def best() -> list[Choice]:
        return sorted(scores, key=scores.__getitem__, reverse=True)[:_FINALISTS]

    if math.prod(sizes) <= candidates:
        scores = scored(list(itertools.product(*map(range, sizes))), 1)
    else:
        drawn = rng.integers(sizes, size=(math.ceil(candidates / 2), len(sizes))).tolist()
        scores = scored(sorted(set(map(tuple, drawn))), 1)
        for _ in range(_ROUNDS):
            parents = rng.choice(best(), candidates // (2 * _ROUNDS))
            steps = rng.choice([-1, 0, 0, 1], parents.shape)
            moved = (parents + steps).clip(0, np.subtract(sizes, 1))
            if new := sorted(set(map(tuple, moved.tolist())) - scores.keys()):
                scores |= scored(new, 1)
    scores = scored(best(), 2)
    return arguments(best()[0])
