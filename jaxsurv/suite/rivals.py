"""The suite's baselines: where their settings were searched, and what the search found."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

from jaxsurv import agents
from jaxsurv._core import checks
from jaxsurv.networks import FourierNetwork
from jaxsurv.protocols import Agent
from jaxsurv.suite.families import FAMILIES, OURS


class Baseline(NamedTuple):
    make: Callable[..., Agent]
    space: Mapping[str, Sequence[Any]]


def _hoping(learner: Callable[..., Agent], hope: float, discount: float, **fields: Any) -> Agent:
    """Start a table at the value of earning `hope` at each step, which suits any discount."""
    return learner(initial_value=hope / (1 - discount), discount=discount, **fields)


def _stq(safety_threshold: float, gap: float, **fields: Any) -> Agent:
    return _hoping(
        functools.partial(agents.STQ, safety_threshold, safety_threshold * gap), **fields
    )


def _dqn(length_scale: float, value_scale: float, **fields: Any) -> Agent:
    network = FourierNetwork(length_scale=length_scale, value_scale=value_scale)
    return agents.DQN(network=network, **fields)


_HOPES = -0.5, -0.2, -0.05, 0, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 3, 5, 8
_DISCOUNTS = 0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99
_THRESHOLDS = 2, 5, 10, 20, 35, 50, 75, 100, 200, 400
_SCALES = 0.01, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1, 1.5, 2, 3, 5
_TD: dict[str, Sequence[Any]] = {
    "hope": _HOPES,
    "discount": _DISCOUNTS,
    "epsilon": (0, 0.001, 0.01, 0.03, 0.1),
    "learning_rate": ("1/n", 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 1),
}

BASELINES = {
    "Q-learning": Baseline(functools.partial(_hoping, agents.QLearning), _TD),
    "STQ": Baseline(_stq, _TD | {"safety_threshold": _THRESHOLDS, "gap": (1, 1.5, 2, 4, 16)}),
    "SARSA": Baseline(functools.partial(_hoping, agents.SARSA), _TD),
    "Double Q": Baseline(functools.partial(_hoping, agents.DoubleQLearning), _TD),
    "Dyna-Q": Baseline(
        functools.partial(_hoping, agents.DynaQ), _TD | {"planning_steps": (1, 5, 25)}
    ),
    "R-max": Baseline(
        agents.RMax,
        {"max_reward": _HOPES, "known_after": (1, 2, 3, 5, 8, 13, 21), "discount": _DISCOUNTS},
    ),
    "posterior sampling": Baseline(
        agents.PosteriorSampling,
        {
            "prior_mean": (-0.6, -0.3, -0.1, 0, 0.1, 0.3, 1, 3),
            "prior_deviation": (0.03, 0.1, 0.2, 0.3, 0.5, 1, 2),
            "noise": (0.03, 0.1, 0.2, 0.3, 0.5, 1),
            "concentration": (0.01, 0.1, 0.5, 2),
            "discount": _DISCOUNTS[2:],
            "patience": (0.3, 1),
        },
    ),
    "UCB1": Baseline(agents.UCB1, {"width": (0, *_SCALES)}),
    "Alarmed UCB": Baseline(agents.AlarmedUCB, {"safety_threshold": _THRESHOLDS, "width": _SCALES}),
    "Thompson": Baseline(agents.ThompsonSampling, {"scale": _SCALES, "gaussian": (False, True)}),
    "empirical sum": Baseline(agents.EmpiricalSum, {}),
    "Bandit-Gambler": Baseline(agents.BanditGambler, {"stake": (0.3, 1, 3)}),
}
_DEEP: dict[str, Sequence[Any]] = {
    "epsilon": (0.02, 0.1, 0.3, 0.5),
    "learning_rate": (0.001, 0.003, 0.006, 0.02),
    "discount": (0.8, 0.9, 0.95, 0.99),
    "target_rate": (0.01, 0.05, 0.3, 1),
    "length_scale": (1, 2, 4, 6, 10),
    "value_scale": (0.3, 1, 3, 10, 30),
}
DEEP_BASELINES = {"DQN": Baseline(_dqn, _DEEP)}


def kinds_for(family: str) -> dict[str, Baseline]:
    return BASELINES if family in FAMILIES else DEEP_BASELINES


def baselines(family: str, budget: str) -> dict[str, Agent]:
    """Return the baselines, each as it was tuned for one family and budget.

    Args:
        family: The name of one of `FAMILIES` or `OPTIONAL_FAMILIES`.
        budget: "tight" or "easy".

    Returns:
        The agents, by their labels.

    >>> type(js.suite.baselines("mazes", "tight")["R-max"]).__name__
    'RMax'
    """
    checks.one_of("family", family, OURS)
    checks.one_of("budget", budget, OURS[family].budgets)
    tuned = json.loads(resources.files().joinpath("tuned.json").read_text("utf-8"))
    return {name: x.make(**tuned[family][budget][name]) for name, x in kinds_for(family).items()}
