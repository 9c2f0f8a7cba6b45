"""Rules that turn lower bounds on the scores into admitted actions."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsurv.protocols import Situation, Transition
from jaxsurv.safety import planner
from jaxsurv.safety.experience import Experience
from jaxsurv.safety.knowledge import Geometry
from jaxsurv.safety.planner import ALWAYS, NEVER, Appraisal


def threshold(delta: ArrayLike, steps: int) -> Array:
    """Return the score z at which so many steps are all safe: sigmoid(z) ** steps = 1 - delta."""
    log_safe = jnp.log1p(-jnp.asarray(delta)) / steps
    return log_safe - jnp.log(-jnp.expm1(log_safe))


def certified(lower: Array, z: ArrayLike) -> Array:
    """Return the patience of actions that are judged by their own bound alone."""
    return jnp.where(lower >= z, ALWAYS, NEVER)


class Rule(Protocol):
    """A rule may keep a memory, which is None at birth unless its agent gives it one."""

    @property
    def z(self) -> Array:
        """The least score that it accepts."""

    def own_patience(self, lower: Array) -> Array:
        """Return the patience that each action's own bound gives it."""

    def appraise(
        self, experience: Experience, lower: Array, memory: Any, now: Situation
    ) -> tuple[Appraisal, Any]:
        """Judge the actions at the present state, and return the memory for `after`."""

    def after(self, experience: Experience, lower: Array, memory: Any, step: Transition) -> Any:
        """Return the memory after a step."""


class Threshold(NamedTuple):
    """Admits a certified action. With `looks_ahead`, only if certified ones can always follow."""

    z: Array
    looks_ahead: bool

    def own_patience(self, lower: Array) -> Array:
        return certified(lower, self.z)

    def appraise(
        self, experience: Experience, lower: Array, memory: None, now: Situation
    ) -> tuple[Appraisal, None]:
        patience = self.own_patience(lower)
        if self.looks_ahead:
            patience = worst_case_patience(experience.geometry, patience)
        return planner.appraise(experience, patience, now), memory

    def after(self, experience: Experience, lower: Array, memory: None, step: Transition) -> None:
        return memory


def worst_case_patience(geometry: Geometry, own: Array) -> Array:
    """Return for how many steps certified actions can follow each one, wherever they lead."""
    own = jnp.minimum(own, geometry.episode_length)
    own = jnp.broadcast_to(own, geometry.departs.shape).astype(jnp.float32)

    def look_further(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        ahead = carry[0].max(axis=0)[geometry.neighbours]
        worst = jnp.where(geometry.possible, ahead, jnp.inf).min(axis=1)
        patience = jnp.minimum(own, worst + 1)
        return patience, (patience.max(axis=0) != carry[0].max(axis=0)).any()

    return lax.while_loop(lambda carry: carry[1], look_further, (own, jnp.array(True)))[0]
