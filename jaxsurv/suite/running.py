"""Runs agents and the baselines on the suite's test worlds."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

import pandas as pd
import xarray as xr
from tqdm.auto import tqdm

from jaxsurv._core import checks
from jaxsurv._life.settings import check_agent_shape
from jaxsurv._study.combining import combine
from jaxsurv._study.simulation import simulate
from jaxsurv.envs.dynamics import FiniteWorld
from jaxsurv.protocols import Agent
from jaxsurv.solvers import best_survival
from jaxsurv.suite.families import OURS, Family, chosen_families, family_of
from jaxsurv.suite.rivals import baselines, kinds_for

Entrant = Agent | Callable[[str, str], Agent]
Families = Iterable[str | Family] | str | Family | None

WORLDS, LIVES = 8, 32


def run(
    agents: Mapping[str, Entrant],
    families: Families = None,
    *,
    worlds: int = WORLDS,
    lives: int = LIVES,
    seed: int = 0,
    with_baselines: bool = True,
    progress: bool = False,
    executor: Executor | None = None,
) -> xr.Dataset:
    """Run agents on the test worlds of each family, at both its budgets.

    Args:
        agents: By label. In the place of an agent there may be a function that returns one for the
            name of a family and for "tight" or "easy".
        families: Names of `FAMILIES` or `OPTIONAL_FAMILIES`, or your own `Family` objects. By
            default, all of `FAMILIES`.
        worlds: How many of each family.
        lives: How many in each world.
        seed: Of the lives. The worlds do not depend on it.
        with_baselines: Add the baselines, which have been tuned only for our families.
        progress: Show a progress bar.
        executor: Runs the families side by side. Much of their time is compilation, which only a
            pool of processes can share out. They must be started with "spawn".

    Returns:
        A result with the dimensions family, budget, env, agent and life. It has the `limit` of the
        mean final budget, for an agent that knows the world and cannot be ruined, and each life's
        `share` of that. `is_baseline` marks the agents that were added.

    >>> agents = {"Sum": js.agents.EmpiricalSum()}
    >>> runs = js.suite.run(agents, "Gaussian bandits", worlds=2, with_baselines=False)
    >>> runs.budget.values.tolist()
    ['tight', 'easy']
    """
    if not isinstance(agents, Mapping):
        raise TypeError(
            f'agents must be a dict by label, such as {{"mine": agent}}, got {agents!r}'
        )
    chosen = chosen_families(families)
    checks.integer("lives", lives, 1)
    # All are built first, so that a mistake does not cost the families before it.
    fields = [
        {budget: _field(agents, family, budget, with_baselines) for budget in family.budgets}
        for family in chosen
    ]
    if len({tuple(field["tight"]) for field in fields}) > 1:
        raise ValueError("the optional families have other baselines: run them on their own")
    run_family = functools.partial(_run_family, worlds=worlds, lives=lives, seed=seed)
    results = (executor.map if executor else map)(run_family, chosen, fields)
    shown = tqdm(results, "Families", len(chosen), disable=not progress)
    by_family = dict(zip((family.name for family in chosen), shown, strict=True))
    runs = combine(by_family, "family").transpose("family", "budget", ...)
    return runs.assign(is_baseline=~runs.agent.isin(list(agents)))


def _run_family(
    family: Family, fields: dict[str, dict[str, Agent]], worlds: int, lives: int, seed: int
) -> xr.Dataset:
    envs, by_budget = family.test_worlds(worlds), {}
    for budget, amount in family.budgets.items():
        limit = xr.DataArray(family.best_final_budgets(envs.values(), budget), dims="env")
        size: dict[str, Any] = {"lives": lives, "horizon": family.horizon, "curve_points": 1}
        runs = simulate(envs, fields[budget], amount, seed=seed, **size)
        by_budget[budget] = runs.assign(limit=limit, share=runs.final_budget / limit)
    return combine(by_budget, "budget")


def _field(
    agents: Mapping[str, Entrant], family: Family, budget: str, with_baselines: bool
) -> dict[str, Agent]:
    field: dict[str, Agent] = {}
    for label, agent in agents.items():
        is_function = callable(agent) and not hasattr(agent, "act")
        field[label] = agent(family.name, budget) if is_function else agent  # type: ignore[assignment, operator]
        check_agent_shape(field[label])
    if not with_baselines:
        return field
    if OURS.get(family.name) != family:
        raise ValueError(
            f"no baseline has been tuned for your family {family.name!r}: pass with_baselines=False"
        )
    for label in field.keys() & kinds_for(family.name).keys():
        raise ValueError(f"the label {label!r} is that of a baseline: choose another")
    return field | baselines(family.name, budget)


def limits(family: str | Family, worlds: int = WORLDS) -> pd.DataFrame:
    """Return the most that an agent could reach in each test world, if it knew the world.

    Args:
        family: The name of one of `FAMILIES` or `OPTIONAL_FAMILIES`, or your own.
        worlds: How many.

    Returns:
        A row for each world and budget, with the limit of the mean `final_budget`, and bounds on
        the highest chance of survival, from `js.solvers`. They are NaN unless the world is finite.

    >>> list(js.suite.limits("Bernoulli bandits", worlds=1))
    ['env', 'budget', 'final_budget', 'survival_lower', 'survival_upper']
    """
    family, rows = family_of(family), []
    for seed, world in family.test_worlds(worlds).items():
        for budget, amount in family.budgets.items():
            (final,) = family.best_final_budgets([world], budget)
            lower = upper = math.nan
            if isinstance(world, FiniteWorld):
                bounds = best_survival(world, amount, family.horizon)
                lower, upper = float(bounds.lower), float(bounds.upper)
            rows.append((seed, budget, final, lower, upper))
    columns = ["env", "budget", "final_budget", "survival_lower", "survival_upper"]
    return pd.DataFrame(rows, columns=columns)
