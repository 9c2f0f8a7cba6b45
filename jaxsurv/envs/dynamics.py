"""The dynamics that all finite worlds share."""

from abc import ABC, abstractmethod
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv import sampling
from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree
from jaxsurv.protocols import Outcome, Start

WORDS_A_STEP = 3  # that a step draws from its key


@pytree
class Dynamics:
    """A finite world as tables, with K outcomes for each state and action, least likely first."""

    successors: Array  # [S, A, K]
    probabilities: Array  # [S, A, K]
    cumulative: Array  # [S, A, K]
    rewards: Array  # [S, A, K], before noise
    noise: Array  # [] or [S, A]: standard deviation of the reward
    slip: Array  # []: chance that a uniform random action replaces the chosen one
    starts: Array  # [M]
    start_cumulative: Array  # [M]
    terminal: Array | None = None  # [S]
    restart: bool = False
    deadly: Array | None = None  # [S]: the terminal states that end a life in ruin
    available_actions: Array | None = None  # [S, A]. A missing one repeats a row that exists

    @property
    def n_states(self) -> int:
        return self.successors.shape[0]

    @property
    def n_actions(self) -> int:
        return self.successors.shape[1]

    def reset(self, key: Array) -> tuple[Array, Start]:
        state = self._start(sampling.bits(key))
        return state, Start(state)

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Outcome]:
        return jax.tree.map(jnp.asarray, self)._step(key, state, action)  # NumPy takes no tracers

    def _step(self, key: Array, state: Array, action: Array) -> tuple[Array, Outcome]:
        for_noise, for_outcome, for_start = sampling.bits(key, (WORDS_A_STEP,))
        pair = state, after_slip(for_noise, self.slip, action, self.n_actions)
        outcome = *pair, sampling.outcome(sampling.uniform(for_outcome), self.cumulative, pair)
        noise = self.noise[pair] if self.noise.ndim else self.noise
        reward = self.rewards[outcome] + noise * sampling.normal(for_noise)
        state = self.successors[outcome]
        if self.terminal is None:
            return state, Outcome(state, reward)
        terminal, ruined = self.terminal[state], self.deadly is not None and self.deadly[state]
        restarted = terminal & jnp.logical_not(ruined) & self.restart
        if self.restart:
            state = jnp.where(restarted, self._start(for_start), state)
        return state, Outcome(state, reward, terminal, restarted, ruined=ruined)

    def _start(self, bits: Array) -> Array:
        starts, cumulative = jnp.asarray(self.starts), jnp.asarray(self.start_cumulative)
        return starts[sampling.outcome(sampling.uniform(bits), cumulative)]


class FiniteWorld(ABC):
    """A world that is described by its `Dynamics`, and so can also be solved exactly."""

    @abstractmethod
    def prepare(self) -> Dynamics:
        """Work out the tables."""

    def reset(self, key: Array) -> tuple[Array, Start]:
        return self.prepare().reset(key)

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Outcome]:
        return self.prepare().step(key, state, action)


def arrays_for(*values: object) -> ModuleType:
    """Return NumPy unless values are traced. It compiles nothing, and rounds alike everywhere."""
    return jnp if checks.is_traced(values) else np


def after_slip(for_noise: Array, slip: Array | float, action: Array, n_actions: int) -> Array:
    """Return the action, or with the chance `slip` a random one. It shares the noise's word."""
    slipped, draw = sampling.coin(sampling.uniform(sampling.companion(for_noise)), slip)
    return jnp.where(slipped, sampling.below(draw, n_actions), action)
