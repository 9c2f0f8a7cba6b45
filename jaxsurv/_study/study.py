"""The checked arguments of `simulate`, and the grid of settings that they span."""

import dataclasses
import functools
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import jax
import numpy as np

import jaxsurv
from jaxsurv._core import checks, machine
from jaxsurv._core.integers import ceil_div
from jaxsurv._core.labels import coordinates
from jaxsurv._core.pytrees import assign
from jaxsurv._engine import backends
from jaxsurv._engine.work import Work
from jaxsurv._life import settings as engine
from jaxsurv._life.streams import seed_words
from jaxsurv._study.describe import describe, rebuild
from jaxsurv.solvers.model import check_solvable

FORMAT = 1  # of the settings, and of the files that hold them
MOST_LIVES = 2**31 - 1

_FLAGS = ("trace", "tables", "regret")
_BYTES_A_LIFE, _BYTES_A_POINT, _BYTES_A_STEP, _BYTES_A_SETTING = 100, 100, 15, 3000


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

    def __post_init__(self) -> None:
        engine.check_env_shape(self.env)
        if isinstance(self.agent, list | tuple) and not hasattr(self.agent, "act"):
            raise TypeError('several agents must come with labels, as in {"STQ": stq, "Q": q}')
        if isinstance(self.agent, Mapping):
            _axis("agent", list(self.agent))
            if not all(isinstance(label, str) for label in self.agent):
                raise TypeError(f"agents' labels must be text, got {list(self.agent)}")
        for agent in self.agents:
            engine.check_agent_shape(agent)
        if not isinstance(self.over, Mapping | None):
            raise TypeError(f'over must be like {{"agent.epsilon": [0, 0.1]}}, got {self.over!r}')
        seed_words(self.seed)
        checks.one_of("backend", self.backend, backends.NAMES)
        assign(
            self,
            budget=_one_or_axis("budget", self.budget, engine.checked_budget),
            lives=_checked_lives(self.lives),
            horizon=engine.checked_horizon(self.horizon),
            seed=int(self.seed),
            **{name: checks.flag(name, getattr(self, name)) for name in _FLAGS},
            over={name: _axis(f"over[{name!r}]", x) for name, x in (self.over or {}).items()},
            curve_points=checks.integer("curve_points", self.curve_points, 1),
        )
        if isinstance(self.budget, tuple) and not all(isinstance(x, float) for x in self.budget):
            raise TypeError(f"several budgets must all be numbers, got {self.budget!r}")
        if self.regret:
            check_solvable(self.env)
        for name in self.over or ():
            self._check_swept_name(name)
        self.check_memory()
        self._variants  # noqa: B018 (building every variant checks it)

    def _check_swept_name(self, name: str) -> None:
        for agent in self.agents:
            allowed = _paths("agent", agent) + _paths("env", self.env)
            checks.one_of(f"over name, for {type(agent).__name__},", name, allowed)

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
    def agents(self) -> list[Any]:
        return list(self.agent.values()) if isinstance(self.agent, Mapping) else [self.agent]

    @property
    def n_lives(self) -> int:
        return self.lives if isinstance(self.lives, int) else len(self.lives)

    @property
    def life_numbers(self) -> np.ndarray:
        return np.arange(self.lives) if isinstance(self.lives, int) else np.array(self.lives)

    @property
    def axes(self) -> dict[str, tuple[Any, ...]]:
        """The values along each dimension of the results, other than life and time."""
        axes = {"agent": tuple(self.agent)} if isinstance(self.agent, Mapping) else {}
        return (
            axes | ({"budget": self.budget} if isinstance(self.budget, tuple) else {}) | self.over
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.axes.values())

    def narrowed(self, kept: Mapping[str, Sequence[int]]) -> "Study":
        """Return the study with only the values at these positions along each dimension."""
        axes = {name: [values[i] for i in kept[name]] for name, values in self.axes.items()}
        agent = {label: self.agent[label] for label in axes.pop("agent", ())} or self.agent
        budget = axes.pop("budget", self.budget)
        return dataclasses.replace(self, agent=agent, budget=budget, over=axes)

    def _swept(self, owner: str) -> list[str]:
        return [name for name in self.over if name.startswith(f"{owner}.")]

    def _variants_of(self, owner: str, original: Any) -> dict[tuple[int, ...], Any]:
        names = self._swept(owner)
        return {
            at: _replace(
                original,
                {n.partition(".")[2]: self.over[n][i] for n, i in zip(names, at, strict=True)},
            )
            for at in np.ndindex(*(len(self.over[name]) for name in names))
        }

    @functools.cached_property
    def _variants(self) -> tuple[dict[Any, Any], list[dict[Any, Any]]]:
        agents = [self._variants_of("agent", agent) for agent in self.agents]
        return self._variants_of("env", self.env), agents

    def cells(self) -> list[tuple[Any, Any, Any]]:
        """Return each setting's world, agent and budget, the last dimension running fastest."""
        envs, agents = self._variants
        budgets = self.budget if isinstance(self.budget, tuple) else [self.budget]
        positions = itertools.product(*(range(len(values)) for values in self.over.values()))
        points = [dict(zip(self.over, at, strict=True)) for at in positions]
        env_names, agent_names = self._swept("env"), self._swept("agent")
        return [
            (envs[tuple(at[n] for n in env_names)], own[tuple(at[n] for n in agent_names)], budget)
            for own, budget, at in itertools.product(agents, budgets, points)
        ]

    def work(self) -> Work:
        envs, agents = self._variants
        parts = {id(part): part for variants in (envs, *agents) for part in variants.values()}
        ready = {key: engine.prepared(part) for key, part in parts.items()}
        settings = [
            engine.make_setting(ready[id(env)], ready[id(agent)], budget, self.horizon)
            for env, agent, budget in self.cells()
        ]
        stride = ceil_div(self.horizon, self.curve_points)
        times = np.append(np.arange(0, self.horizon, stride), self.horizon)
        return Work(settings, self.life_numbers, seed_words(self.seed), times, self.trace)

    def to_json(self) -> str:
        arguments = {f.name: describe(getattr(self, f.name)) for f in dataclasses.fields(self)}
        return json.dumps({"format": FORMAT, "versions": _versions(), "arguments": arguments})

    @classmethod
    def from_json(cls, text: str, **changes: Any) -> "Study":
        saved = json.loads(text)["arguments"]
        kept = {name: rebuild(name, data) for name, data in saved.items() if name not in changes}
        return cls(**kept, **changes)


@functools.cache
def _versions() -> dict[str, str]:
    return {"jaxsurv": jaxsurv.__version__} | {
        name: version(name) for name in ("jax", "jaxlib", "numpy", "optax")
    }


def _axis(name: str, values: Any) -> tuple[Any, ...]:
    if isinstance(values, jax.Array) or hasattr(values, "to_numpy"):
        values = np.asarray(values)
    values = checks.items(name, values, "a list of values")
    labels = coordinates(values)
    if not len(values) or len(np.unique(labels)) < len(values):
        raise ValueError(f"{name} must have at least one value, and none twice, got {labels}")
    return values


def _one_or_axis(name: str, value: Any, check: Any) -> Any:
    return tuple(map(check, _axis(name, value))) if checks.is_sequence(value) else check(value)


def _checked_lives(lives: Any) -> Any:
    least = 0 if checks.is_sequence(lives) else 1
    return _one_or_axis("lives", lives, lambda n: checks.integer("lives", n, least, MOST_LIVES))


def _fields(value: Any) -> list[str]:
    if dataclasses.is_dataclass(value) and not callable(value):
        return [field.name for field in dataclasses.fields(value) if field.init]
    return list(getattr(value, "_fields", ()))


def _paths(prefix: str, value: Any) -> list[str]:
    return [
        path
        for name in _fields(value)
        for path in [f"{prefix}.{name}", *_paths(f"{prefix}.{name}", getattr(value, name))]
    ]


def _replace(original: Any, changes: dict[str, Any]) -> Any:
    """Change fields, named by dotted paths, all at once: they may only be valid together."""
    if not changes:
        return original
    fields = {path: value for path, value in changes.items() if "." not in path}
    for name in {path.partition(".")[0] for path in changes if "." in path}:
        inner = {p.partition(".")[2]: x for p, x in changes.items() if p.startswith(f"{name}.")}
        fields[name] = _replace(fields.get(name, getattr(original, name)), inner)
    is_dataclass = dataclasses.is_dataclass(original)
    return dataclasses.replace(original, **fields) if is_dataclass else original._replace(**fields)
