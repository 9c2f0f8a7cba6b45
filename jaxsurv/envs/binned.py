"""Gives a continuous world numbered states."""

import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core import checks
from jaxsurv._core.pytrees import as_vector, assign, pytree, static
from jaxsurv.protocols import Environment, Observation, Outcome, Start

_MOST_STATES = 2**24


@pytree
class Binned:
    """A world whose observations are sorted into equal bins, so that tabular agents can live in it.

    The numbers of an observation are taken in the order of its leaves, and dicts in that of their
    sorted keys. The last number varies fastest among the states, as in `np.ravel_multi_index`.

    Args:
        env: The world.
        bins: How many there are for each number of an observation: one count for all, or a list.
        low, high: The outer edges: one for all numbers, or a list. What lies beyond falls into the
            outer bins. By default, the world's `observation_bounds`.

    >>> binned = js.envs.Binned(js.envs.SurvivalField(), bins=(25, 5))
    >>> runs = js.simulate(binned, js.agents.STQ(), 300, lives=20, horizon=100)
    >>> binned.n_states
    125
    """

    env: Environment
    bins: tuple[int, ...] = static()
    low: Any = None
    high: Any = None

    def __post_init__(self) -> None:
        if not hasattr(self.env, "reset") or isinstance(self.env, type):
            raise TypeError(f"env must be a world, got {self.env!r}")
        if self.env.n_states:
            raise ValueError("env has numbered states already, so it needs no bins")
        size = jax.eval_shape(lambda: as_vector(self.env.reset(jax.random.key(0))[1][0])).size
        bins = tuple(checks.integer("bins", x, 1) for x in _for_each("bins", self.bins, size))
        checks.integer("the product of bins", math.prod(bins), 1, _MOST_STATES)
        assign(self, bins=bins)
        if checks.is_traced(self.env, self.low, self.high):
            return
        for name in ("low", "high"):
            if (edges := getattr(self, name)) is not None:
                assign(self, **{name: _for_each(name, edges, size).astype(np.float32)})
        low, high = map(np.asarray, self._edges())
        for name, edges in (("low", low), ("high", high)):
            rule = "must be given, as the world sets no bound"
            checks.require(name, edges, np.abs(edges) <= checks.LARGEST, rule)
        checks.require("high", high, high > low, "must be above low")

    def _edges(self) -> tuple[Any, Any]:
        if self.low is not None and self.high is not None:
            return self.low, self.high
        if not hasattr(self.env, "observation_bounds"):
            raise ValueError("low and high must be given, as the world has no observation_bounds")
        low, high = map(as_vector, self.env.observation_bounds)
        return low if self.low is None else self.low, high if self.high is None else self.high

    @property
    def n_states(self) -> int:
        return math.prod(self.bins)

    @property
    def n_actions(self) -> int:
        return self.env.n_actions

    def prepare(self) -> Binned:
        low, high = self._edges()
        env = self.env.prepare() if hasattr(self.env, "prepare") else self.env
        return replace(self, env=env, low=low, high=high)

    def state_of(self, observation: Observation) -> Array:
        """Return the number of an observation's bin, or -1 for NaN, which the engine refuses."""
        (low, high), numbers = self._edges(), as_vector(observation)
        bins = np.array(self.bins, np.int32)
        places = jnp.clip((numbers - low) * (bins / (high - low)), 0, bins - 1).astype(jnp.int32)
        strides = np.array([math.prod(self.bins[i + 1 :]) for i in range(len(bins))], np.int32)
        return jnp.where(jnp.isnan(numbers).any(), -1, (places * strides).sum(dtype=jnp.int32))

    def reset(self, key: Array) -> tuple[Any, Start]:
        state, start = self.env.reset(key)
        return state, start._replace(observation=self.state_of(start.observation))

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, Outcome]:
        state, outcome = self.env.step(key, state, action)
        return state, outcome._replace(observation=self.state_of(outcome.observation))

    def measures(self, state: Any) -> dict[str, Array]:
        return self._offered("measures", state)

    def curves(self, state: Any) -> dict[str, Array]:
        return self._offered("curves", state)

    def tables(self, state: Any) -> dict[str, Array]:
        return self._offered("tables", state)

    def _offered(self, method: str, state: Any) -> dict[str, Array]:
        return getattr(self.env, method)(state) if hasattr(self.env, method) else {}


def _for_each(name: str, values: Any, size: int) -> np.ndarray:
    values = checks.array(name, values)
    checks.shape(name, values, (), (size,))
    return np.broadcast_to(values, size)
