"""Episodes with a safety label on every action."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv import sampling
from jaxsurv._core import checks
from jaxsurv._core.integers import ceil_div
from jaxsurv._core.pytrees import pytree
from jaxsurv.envs.dynamics import WORDS_A_STEP, Dynamics
from jaxsurv.protocols import Outcome, Start
from jaxsurv.safety.knowledge import Geometry, SafetyKnowledge, by_state

MOST_SAMPLES = 10_000_000  # counts stay exact in float32
_SAMPLES_AT_ONCE = 256


class Landscape(NamedTuple):
    """One life's world. The first axis has length 1 if the action makes no difference."""

    rewards: Array  # [A or 1, S]
    features: Array  # [A or 1, S, d]
    weights: Array  # [d], hidden


class Hidden(NamedTuple):
    cell: Array
    steps: Array  # into the episode
    rewards: Array
    scores: Array  # [A or 1, S]
    lowest_score: Array  # of any action taken


@pytree
class Episodes:
    """A world ready to run. Only what `reset` puts in its `SafetyKnowledge` is disclosed."""

    geometry: Geometry
    moves: Dynamics
    draw: Callable[[Array], Landscape]  # a `jax.tree_util.Partial`, whose arguments are leaves
    offset: Any
    weight_bound: Any
    initial_samples: Any
    chance_bounds: Any = None
    constants: Any = None

    @property
    def n_states(self) -> int:
        return self.moves.n_states

    @property
    def n_actions(self) -> int:
        return self.moves.n_actions

    def reset(self, key: Array) -> tuple[Hidden, Start]:
        for_landscape, for_samples = jax.random.split(key)
        rewards, features, weights = self.draw(for_landscape)
        offset, bound = jnp.float32(self.offset), jnp.float32(self.weight_bound)
        scores = offset + (features * weights).sum(axis=-1)
        samples = _sample(for_samples, scores, self.initial_samples)
        extra = jax.tree.map(jnp.float32, (self.chance_bounds, self.constants))
        knowledge = SafetyKnowledge(
            self.geometry, rewards, features, offset, bound, *samples, *extra
        )
        cell = jnp.int32(self.geometry.start)
        hidden = Hidden(cell, jnp.int32(0), rewards, scores, jnp.float32(jnp.inf))
        return hidden, Start(cell, knowledge)

    def step(self, key: Array, state: Hidden, action: Array) -> tuple[Hidden, Outcome]:
        score, reward = (x[action % len(x), state.cell] for x in (state.scores, state.rewards))
        safe = _label(sampling.bits(key, (WORDS_A_STEP + 1,))[-1], score)
        restarted = state.steps + 1 == self.geometry.episode_length
        moved = self.moves.step(key, state.cell, action)[0]
        state = state._replace(
            cell=jnp.where(restarted, self.geometry.start, moved),
            steps=jnp.where(restarted, 0, state.steps + 1),
            lowest_score=jnp.minimum(state.lowest_score, score),
        )
        return state, Outcome(state.cell, reward, restarted=restarted, safe=safe)

    def measures(self, state: Hidden) -> dict[str, Array]:
        return {"lowest_score": state.lowest_score}

    def tables(self, state: Hidden) -> dict[str, Array]:
        return {"score": by_state(state.scores), "reward": by_state(state.rewards)}


def _label(bits: Array, score: Array) -> Array:
    """Draw the rarer label near 0, where a uniform draw is finest."""
    surprise = sampling.uniform(bits) + 2.0**-32 < jax.nn.sigmoid(-jnp.abs(score))
    return (score >= 0) ^ surprise


def _sample(key: Array, scores: Array, count: Array) -> tuple[Array, Array]:
    """Label uniformly drawn entries. A larger sample begins with the smaller one."""

    def add_batch(batch: Array, counts: Array) -> Array:
        for_place, for_label = sampling.bits(jax.random.fold_in(key, batch), (2, _SAMPLES_AT_ONCE))
        places = sampling.below(sampling.uniform(for_place), scores.size)
        wanted = batch * _SAMPLES_AT_ONCE + jnp.arange(_SAMPLES_AT_ONCE) < count
        safe = _label(for_label, scores.ravel()[places])
        return counts.at[places].add(jnp.stack([wanted, wanted & safe], axis=1))

    empty = jnp.zeros((scores.size, 2), jnp.float32)
    batches = ceil_div(count, _SAMPLES_AT_ONCE)
    trials, successes = lax.fori_loop(0, batches, add_batch, empty).T
    return trials.reshape(scores.shape), successes.reshape(scores.shape)


def checked_episodes(world: Any) -> dict[str, int]:
    """Check the fields that all worlds with labels have, and return those to be stored anew."""
    checks.integer("episode_length", world.episode_length, 1, 1_000_000)
    checks.number("weight_bound", world.weight_bound, 0, 1e6, "(]")
    return {
        "initial_samples": checks.integer("initial_samples", world.initial_samples, 0, MOST_SAMPLES)
    }


def check_weights(weights: np.ndarray, weight_bound: float) -> None:
    norm = float(np.linalg.norm(weights))
    if not math.isclose(norm, weight_bound, rel_tol=checks.ROUNDING):
        checks.number("the norm of weights", norm, 0, weight_bound)


def always(landscape: Landscape, key: Array) -> Landscape:
    """Draw the same world for every life."""
    return landscape


class LabelledWorld(ABC):
    """A world that runs as `Episodes`."""

    @abstractmethod
    def prepare(self) -> Episodes:
        """Work out the tables."""

    def reset(self, key: Array) -> tuple[Hidden, Start]:
        return self.prepare().reset(key)

    def step(self, key: Array, state: Hidden, action: Array) -> tuple[Hidden, Outcome]:
        return self.prepare().step(key, state, action)
