"""The planner that all safety agents share, and its estimate of how moves turn out."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsurv.protocols import Transition
from jaxsurv.safety.knowledge import Geometry


def _own_counts(outcomes: ArrayLike, counts: Array) -> Array:
    return jnp.where(jnp.asarray(outcomes) >= 0, counts[outcomes], 0)


def count_move(geometry: Geometry, counts: Array, step: Transition) -> Array:
    """Count one move. One that several outcomes explain, as at a wall, is split among them."""
    column = step.observation % geometry.outcomes.shape[-1]
    outcomes = jnp.asarray(geometry.outcomes)[step.action, :, column]
    explains = jnp.asarray(geometry.neighbours)[:, step.observation] == step.next_observation
    shares = _own_counts(outcomes, counts) * (explains & ~step.restarted)
    return counts.at[outcomes].add(shares / jnp.maximum(shares.sum(), 1e-30))


def or_conservative(admissible: Array, departs: ArrayLike) -> Array:
    """Allow the conservative action, and only that, wherever no action is admissible."""
    return jnp.where(admissible.any(axis=0), admissible, ~jnp.asarray(departs))


def action_values(
    geometry: Geometry,
    counts: Array,
    rewards: Array,
    patience: Array,
    state: Array,
    steps_after: Array,
) -> Array:
    """Return what each action at `state` leads to, by backward induction over the steps after it.

    `patience`, [A, S], is the most steps that may follow an action for it to be admissible.
    `rewards` are [A, S]; the result, [A], leaves out the present one.
    """
    chances = _own_counts(geometry.outcomes, counts)
    chances /= chances.sum(axis=1, keepdims=True)
    # The conservative action needs no patience where all the others have run out.
    others = jnp.where(geometry.departs, patience, -jnp.inf).max(axis=0)

    def back_up(following: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        values, of_neighbours = carry
        best = jnp.full_like(values, -jnp.inf)
        for action, row in enumerate(chances):
            future = sum(p * v for p, v in zip(row, of_neighbours, strict=True))
            fallback = ~geometry.departs[action] & (others < following)
            allowed = (patience[action] >= following) | fallback
            best = jnp.maximum(best, jnp.where(allowed, rewards[action] + future, -jnp.inf))
        # With the values carried too, XLA keeps this look-up apart, and vectorises the sums.
        return best, best[geometry.neighbours]

    zeros = jnp.zeros_like(rewards[0])
    values, _ = lax.fori_loop(0, steps_after, back_up, (zeros, zeros[geometry.neighbours]))
    neighbours = jnp.asarray(geometry.neighbours)[:, state]
    return (chances[:, :, state % chances.shape[-1]] * values[neighbours]).sum(axis=1)
