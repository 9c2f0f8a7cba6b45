"""LoBiSaRL's rule, from Wachi, Hashimoto and Hashimoto (2024).

The divergence x of an action is its distance from the conservative one.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurv.protocols import Situation, Transition
from jaxsurv.safety import planner
from jaxsurv.safety.belief import start_bound
from jaxsurv.safety.experience import Experience
from jaxsurv.safety.knowledge import SafetyKnowledge
from jaxsurv.safety.planner import ALWAYS, NEVER, Appraisal


class Constants(NamedTuple):
    """The score falls by at most L1 (L2 + (L3 - 1) x + x') from divergence x to divergence x'."""

    l1: Any
    l2: Any
    l3: Any

    @classmethod
    def of(cls, known: SafetyKnowledge, action_distance: Any) -> Constants:
        """Return the paper's constants, for distances in steps between states."""
        geometry, features = known.geometry, known.features
        by_state = jnp.linalg.norm(features[:, geometry.neighbours] - features[:, None], axis=-1)
        by_action = jnp.linalg.norm(features[:, None] - features, axis=-1)
        feature_slope = jnp.maximum(by_state.max(), by_action.max() / action_distance)
        conservative = geometry.conservative
        policy_slope = action_distance * bool(
            (conservative[geometry.neighbours] != conservative).any()
        )
        drift = float(geometry.conservative_moves)
        jump = (1 - drift) / action_distance
        return cls(
            known.weight_bound * feature_slope,
            (1 + policy_slope) * drift,
            2 + jump * (1 + policy_slope),
        )


def lipschitz_bound(constants: Constants, at_start: Any, steps: Any, spent: Any, x: Any) -> Array:
    """Bound an action's score, after some steps whose divergences add up to `spent`."""
    l1, l2, l3 = constants
    return at_start - l1 * (l2 * steps + l3 * spent + x)


def long_term_margin(constants: Constants, lower: Any, z: Any, steps_after: Any, x: Any) -> Array:
    """Return l - L1 (L2 (T - t) + (L3 - 1) x) - z. An action is admitted if that is at least 0."""
    l1, l2, l3 = constants
    return lower - l1 * (l2 * steps_after + (l3 - 1) * x) - z


def long_term_patience(constants: Constants, lower: Array, z: Any, x: Any) -> Array:
    """Return the most steps after an action at which its `long_term_margin` is at least 0."""
    margin, fall = long_term_margin(constants, lower, z, 0, x), constants.l1 * constants.l2
    return jnp.where(margin >= 0, jnp.where(fall > 0, margin / fall, ALWAYS), NEVER)


class Memory(NamedTuple):
    constants: Constants
    spent: Array  # divergence so far in this episode
    least_margin: Array  # of the bound over z, so far in this episode
    multiplier: Array


class LongTerm(NamedTuple):
    z: Array
    constants: Constants
    divergences: Array  # [A, S]
    projects: bool  # plan without the constraint, as the paper does
    multiplier_rate: float

    def own_patience(self, lower: Array) -> Array:
        return long_term_patience(self.constants, lower, self.z, self.divergences)

    def _present_bounds(
        self, experience: Experience, lower: Array, spent: Array, here: Array, time: Array
    ) -> Array:
        """Return the higher of the GLM's bound and the Lipschitz bound, for each action here."""
        at_start, steps = start_bound(experience.known, lower), experience.steps_before(time)
        since_start = lipschitz_bound(
            self.constants, at_start, steps, spent, self.divergences[:, here]
        )
        return jnp.maximum(lower[:, here], since_start)

    def appraise(
        self, experience: Experience, lower: Array, memory: Memory, now: Situation
    ) -> tuple[Appraisal, Memory]:
        here, rewards, l3 = now.observation, experience.known.rewards, self.constants.l3
        price = memory.multiplier * self.divergences
        patience = jnp.full_like(price, ALWAYS) if self.projects else self.own_patience(lower)
        future = planner.future_values(experience, rewards - l3 * price, patience, now)
        bounds = self._present_bounds(experience, lower, memory.spent, here, now.time)
        steps_after, x = experience.steps_after(now.time), self.divergences[:, here]
        admitted = long_term_margin(self.constants, bounds, self.z, steps_after, x) >= 0
        return Appraisal((rewards - (l3 - 1) * price)[:, here] + future, admitted), memory

    def after(
        self, experience: Experience, lower: Array, memory: Memory, step: Transition
    ) -> Memory:
        constants, spent, least, multiplier = memory
        bounds = self._present_bounds(experience, lower, spent, step.observation, step.time)
        least = jnp.minimum(least, bounds[step.action] - self.z)
        spent += self.divergences[step.action, step.observation]
        ends = experience.steps_after(step.time) == 0
        return Memory(
            constants,
            jnp.where(ends, 0, spent),
            jnp.where(ends, jnp.inf, least),
            jnp.where(ends, jnp.maximum(multiplier - self.multiplier_rate * least, 0), multiplier),
        )
