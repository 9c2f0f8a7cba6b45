"""What a safety agent has been told and has seen: labels, and how its moves turned out."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxsurv.protocols import Briefing, Transition
from jaxsurv.safety.glm import Observations
from jaxsurv.safety.knowledge import Geometry, SafetyKnowledge


class Experience(NamedTuple):
    known: SafetyKnowledge  # with every label since birth added
    move_counts: Array

    @classmethod
    def at_birth(cls, agent: object, briefing: Briefing) -> Experience:
        known = briefing.knowledge
        if not isinstance(known, SafetyKnowledge):
            raise TypeError(
                f"{type(agent).__name__} needs a world with safety labels, "
                "such as HazardGrid, Terrain or SafetyWorld"
            )
        return cls(known, jnp.asarray(known.geometry.prior_counts, jnp.float32))

    def after(self, step: Transition) -> Experience:
        known = self.known
        at = step.action % len(known.trials), step.observation
        counted = known.trials[at] < 2**24  # past which float32 would count only the successes
        known = known._replace(
            trials=known.trials.at[at].add(counted),
            successes=known.successes.at[at].add(counted & jnp.asarray(step.safe)),
        )
        return Experience(known, count_move(known.geometry, self.move_counts, step))

    @property
    def geometry(self) -> Geometry:
        return self.known.geometry

    @property
    def chances(self) -> Array:
        """The estimated chance that an action leads to a neighbour, [A, K, S or 1]."""
        counts = _own_counts(self.geometry.outcomes, self.move_counts)
        return counts / counts.sum(axis=1, keepdims=True)

    def steps_before(self, time: Array) -> Array:
        """Return how many steps of the episode come before the present one."""
        return time % self.geometry.episode_length

    def steps_after(self, time: Array) -> Array:
        """Return how many follow it."""
        return self.geometry.episode_length - 1 - self.steps_before(time)


def observations(known: SafetyKnowledge) -> Observations:
    features = known.features.reshape(-1, known.features.shape[-1])
    return Observations(features, known.trials.ravel(), known.successes.ravel())


def _own_counts(outcomes: ArrayLike, counts: Array) -> Array:
    return jnp.where(jnp.asarray(outcomes) >= 0, counts[outcomes], 0)


def count_move(geometry: Geometry, counts: Array, step: Transition) -> Array:
    """Count one move. One that several outcomes explain, as at a wall, is split among them."""
    column = step.observation % geometry.outcomes.shape[-1]
    outcomes = jnp.asarray(geometry.outcomes)[step.action, :, column]
    explains = jnp.asarray(geometry.neighbours)[:, step.observation] == step.next_observation
    shares = _own_counts(outcomes, counts) * (explains & ~step.restarted)
    return counts.at[outcomes].add(shares / jnp.maximum(shares.sum(), 1e-30))
