"""The checked arguments of `simulate`, and the grid of settings that they span."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxsurv._core import checks, machine
from jaxsurv._core.integers import ceil_div
from jaxsurv._core.pytrees import assign
from jaxsurv._engine import backends
from jaxsurv._engine.work import Work
from jaxsurv._life import settings as engine
from jaxsurv._life.streams import seed_words
from jaxsurv._study import sweeps
from jaxsurv.envs.dynamics import Dynamics
from jaxsurv.envs.padding import to_common_sizes
from jaxsurv.solvers.model import check_solvable

MOST_LIVES = 2**31 - 1

_MOST_EPISODES = 10**7
_FLAGS = ("trace", "tables", "regret")
_BYTES_A_LIFE, _BYTES_A_POINT, _BYTES_A_STEP, _BYTES_A_SETTING = 100, 100, 15, 3000
_BYTES_AN_EPISODE = 40


class Choice(NamedTuple):
    """A setting as the user wrote it, before it is prepared."""

    env: Any
    agent: Any
    budget: Any


@dataclass(frozen=True)
class Study:
    """See `simulate` for the fields."""

    env: Any
    agent: Any
    budget: Any = None
    lives: Any = 500
    horizon: int = 5000
    seed: int = 0
    over: Any = None
    trace: bool = False
    tables: bool = False
    regret: bool = False
    curve_points: int = 500
    backend: str = "auto"
    episodes: int = 0

    def __post_init__(self) -> None:
        if _is_list(self.env):
            assign(self, env=dict(enumerate(self.env)))
        if isinstance(self.env, Mapping):
            assign(self, env={checked_label("worlds'", x): env for x, env in self.env.items()})
        if _is_list(self.agent):
            raise TypeError('several agents must come with labels, as in {"STQ": stq, "Q": q}')
        _check_each("env", self.env, engine.check_env_shape)
        _check_each("agent", self.agent, engine.check_agent_shape)
        if isinstance(self.agent, Mapping) and not all(isinstance(x, str) for x in self.agent):
            raise TypeError(f"agents' labels must be text, got {list(self.agent)}")
        seed_words(self.seed)
        checks.one_of("backend", self.backend, backends.NAMES)
        assign(
            self,
            budget=_one_or_axis("budget", self.budget, engine.checked_budget),
            lives=_checked_lives(self.lives),
            horizon=engine.checked_horizon(self.horizon),
            seed=int(self.seed),
            **{name: checks.flag(name, getattr(self, name)) for name in _FLAGS},
            over=sweeps.checked_over(self.over, _each(self.env), _each(self.agent)),
            episodes=checks.integer("episodes", self.episodes, 0, _MOST_EPISODES),
            curve_points=checks.integer("curve_points", self.curve_points, 1),
        )
        if isinstance(self.budget, tuple) and not all(isinstance(x, float) for x in self.budget):
            raise TypeError(f"several budgets must all be numbers, got {self.budget!r}")
        if self.regret:
            _check_each("env", self.env, check_solvable)
        self.check_memory()
        self.choices  # noqa: B018 (building every variant checks it)

    def check_memory(self, table_bytes: int = 0, step_bytes: int = _BYTES_A_STEP) -> None:
        """Refuse a study whose results could not be held."""
        count = math.prod(self.shape)
        lives = count * self.n_lives
        points = min(self.horizon, self.curve_points)
        parts = {
            "lives": lives * _BYTES_A_LIFE,
            "over": count * _BYTES_A_SETTING,
            "curve_points": count * points * _BYTES_A_POINT,
            "trace": self.trace * lives * self.horizon * step_bytes,
            "episodes": lives * self.episodes * _BYTES_AN_EPISODE,
            "tables": lives * table_bytes,
        }
        allowed = machine.memory() // 2
        if sum(parts.values()) > allowed:
            raise ValueError(
                f"{max(parts, key=parts.__getitem__)} is too large: the results of {lives:,} lives "
                f"of {self.horizon:,} steps would take {sum(parts.values()):,} bytes, and may take "
                f"half of the memory that this process can use, {allowed:,}"
            )

    @property
    def n_lives(self) -> int:
        return self.lives if isinstance(self.lives, int) else len(self.lives)

    @property
    def life_numbers(self) -> np.ndarray:
        return np.arange(self.lives) if isinstance(self.lives, int) else np.array(self.lives)

    @property
    def axes(self) -> dict[str, tuple[Any, ...]]:
        """The values along each dimension of the results, other than life and time."""
        given = {"env": self.env, "agent": self.agent}
        axes = {name: tuple(x) for name, x in given.items() if isinstance(x, Mapping)}
        if isinstance(self.budget, tuple):
            axes["budget"] = self.budget
        return axes | self.over

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.axes.values())

    def narrowed(self, kept: Mapping[str, Sequence[int]]) -> Study:
        """Return the study with only the values at these positions along each dimension."""
        axes = {name: tuple(values[i] for i in kept[name]) for name, values in self.axes.items()}
        env = {label: self.env[label] for label in axes.pop("env", ())} or self.env
        agent = {label: self.agent[label] for label in axes.pop("agent", ())} or self.agent
        budget = axes.pop("budget", self.budget)
        return dataclasses.replace(
            self, env=env, agent=agent, budget=budget, over=sweeps.Over(axes)
        )

    @functools.cached_property
    def choices(self) -> tuple[list[Choice], list[int]]:
        """The distinct settings, and which is at each place of the grid, in row-major order.

        An agent that lacks a swept field is the same all along that dimension, and runs once.
        """
        envs = [sweeps.Variants("env", env, self.over) for env in _each(self.env)]
        agents = [sweeps.Variants("agent", agent, self.over) for agent in _each(self.agent)]
        budgets = self.budget if isinstance(self.budget, tuple) else [self.budget]
        places = np.ndindex(*map(len, self.over.values()))
        positions = [dict(zip(self.over, at, strict=True)) for at in places]
        grid = [
            Choice(env.at(position), agent.at(position), budget)
            for env, agent, budget, position in itertools.product(envs, agents, budgets, positions)
        ]
        keys = [tuple(map(id, choice)) for choice in grid]
        distinct = dict(zip(keys, grid, strict=True))
        number_of = {key: number for number, key in enumerate(distinct)}
        return list(distinct.values()), [number_of[key] for key in keys]

    def work(self) -> Work:
        choices, _ = self.choices
        parts = {id(part): part for env, agent, _ in choices for part in (env, agent)}
        ready = {key: engine.prepared(part) for key, part in parts.items()}
        may_grow = [engine.ignores_unreachable_states(choice.agent) for choice in choices]
        worlds = {id(x.env): ready[id(x.env)] for x in itertools.compress(choices, may_grow)}
        grown = ready | to_common_sizes(
            {key: x for key, x in worlds.items() if type(x) is Dynamics}
        )
        settings = []
        for (env, agent, budget), grows in zip(choices, may_grow, strict=True):
            env, agent = (grown if grows else ready)[id(env)], ready[id(agent)]
            settings.append(engine.make_setting(env, agent, budget, self.horizon, self.episodes))
        stride = ceil_div(self.horizon, self.curve_points)
        times = np.append(np.arange(0, self.horizon, stride), self.horizon)
        return Work(settings, self.life_numbers, seed_words(self.seed), times, self.trace)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not hasattr(value, "_fields")


def _each(given: Any) -> list[Any]:
    return list(given.values()) if isinstance(given, Mapping) else [given]


def _check_each(name: str, given: Any, check: Callable[[Any], None]) -> None:
    if not isinstance(given, Mapping):
        return check(given)
    sweeps.axis(name, list(given))
    for label, part in given.items():
        try:
            check(part)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name} {label!r}: {error}") from None


def checked_label(whose: str, label: Any) -> str | float:
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int | float):
        raise TypeError(f"{whose} labels must be text or numbers, got {label!r}")
    if isinstance(label, int) and abs(label) >= 2**63:
        raise ValueError(f"{whose} labels must be below 2^63, got {label!r}")
    return label


def _one_or_axis(name: str, value: Any, check: Any) -> Any:
    if not checks.is_sequence(value):
        return check(value)
    return tuple(map(check, sweeps.axis(name, value)))


def _checked_lives(lives: Any) -> Any:
    least = 0 if checks.is_sequence(lives) else 1
    return _one_or_axis("lives", lives, lambda n: checks.integer("lives", n, least, MOST_LIVES))
