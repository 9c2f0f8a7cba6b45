"""The planner that all safety agents share: backward induction among the admitted actions.

Arrays by action and state are [A, S], or [1, S] if the action makes no difference.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsurv.protocols import Situation
from jaxsurv.safety.experience import Experience

NEVER, ALWAYS = -1.0, float("inf")  # as patience: the most steps that may follow an action


class Appraisal(NamedTuple):
    """The actions at the present state, [A]."""

    values: Array
    admitted: Array


def backward_induction(
    experience: Experience,
    rewards: Array,
    now: Situation,
    allow: Callable[[Array, Any], tuple[Array, Any]],
    carried: Any = None,
) -> tuple[Array, Any]:
    """Return what each action leads to in the rest of the episode, without its own reward.

    `allow(following, carried)` says which actions may be planned when so many steps follow them.
    It also returns what it needs for the step before, and the last of that is returned too.
    """
    neighbours, chances = experience.geometry.neighbours, experience.chances

    def back_up(following: Array, carry: tuple[Array, Array, Any]) -> tuple[Array, Array, Any]:
        values, of_neighbours, carried = carry
        allowed, carried = allow(following, carried)
        best = jnp.full_like(values, -jnp.inf)
        for action, row in enumerate(chances):
            future = sum(p * v for p, v in zip(row, of_neighbours, strict=True))
            total = rewards[action % len(rewards)] + future
            best = jnp.maximum(best, jnp.where(allowed[action], total, -jnp.inf))
        # With the values carried too, XLA keeps this look-up apart, and vectorises the sums.
        return best, best[neighbours], carried

    zeros, here = jnp.zeros_like(rewards[0]), now.observation
    start = zeros, zeros[neighbours], carried
    values, _, carried = lax.fori_loop(0, experience.steps_after(now.time), back_up, start)
    ahead = values[jnp.asarray(neighbours)[:, here]]
    return (chances[:, :, here % chances.shape[-1]] * ahead).sum(axis=1), carried


def future_values(experience: Experience, rewards: Array, patience: Array, now: Situation) -> Array:
    """Plan among the actions whose `patience` lasts. The conservative one is the last resort."""
    departs = experience.geometry.departs
    others = jnp.where(departs, patience, -jnp.inf).max(axis=0)
    patience = jnp.broadcast_to(patience, departs.shape)

    def allow(following: Array, _: None) -> tuple[Any, None]:
        stuck = others < following
        return [
            (x >= following) | (stuck & ~own) for x, own in zip(patience, departs, strict=True)
        ], None

    return backward_induction(experience, rewards, now, allow)[0]


def appraise(experience: Experience, patience: Array, now: Situation) -> Appraisal:
    """Plan for the most reward in the rest of the episode."""
    rewards, here = experience.known.rewards, now.observation
    patience = jnp.broadcast_to(patience, experience.geometry.departs.shape)
    values = rewards[:, here] + future_values(experience, rewards, patience, now)
    return Appraisal(values, patience[:, here] >= experience.steps_after(now.time))


def or_conservative(admitted: Array, departs: Any) -> Array:
    """Allow the conservative action, and only that, wherever no action is admitted."""
    return jnp.where(admitted.any(axis=0), admitted, ~jnp.asarray(departs))


def allowed_values(experience: Experience, appraisal: Appraisal, here: Array) -> Array:
    """Return the values to be greedy on."""
    departs = jnp.asarray(experience.geometry.departs)[:, here]
    return jnp.where(or_conservative(appraisal.admitted, departs), appraisal.values, -jnp.inf)
