"""Asynchronous value iteration over the states that a learner has seen."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

MOST_BACKUPS = 10**7


class Sweep(NamedTuple):
    """Goes back and forth through the states in the order of their discovery.

    Neighbours are mostly found one after the other, so one pass carries news a long way.
    """

    order: Array  # [S]
    is_seen: Array  # [S]
    seen: Array  # how many
    position: Array  # along the way there and back

    @classmethod
    def from_start(cls, states: int, start: Array) -> Sweep:
        order = jnp.full(states, start, jnp.int32)
        return cls(order, jnp.arange(states) == start, jnp.int32(1), jnp.int32(0))

    def plus(self, state: Array) -> Sweep:
        return self._replace(
            order=self.order.at[self.seen].set(state, mode="drop"),
            is_seen=self.is_seen.at[state].set(True, mode="clip"),
            seen=self.seen + jnp.int32(~self.is_seen[state]),
        )

    def run[Values](
        self,
        backups: ArrayLike,
        back_up: Callable[[Values, Array], Values],
        values: Values,
        first: Array,
    ) -> tuple[Sweep, Values]:
        """Back up the states in `first`, and then so many more, but at most there and back."""
        length = 2 * self.seen

        def turn(number: Array, carry: tuple[Array, Values]) -> tuple[Array, Values]:
            (position, values), is_early = carry, number < len(first)
            state = self.order[jnp.minimum(position, length - 1 - position)]
            state = jnp.where(is_early, first[jnp.minimum(number, len(first) - 1)], state)
            position = jnp.where(is_early, position, position + 1)
            return jnp.where(position < length, position, 0), back_up(values, state)

        turns = len(first) + jnp.minimum(backups, length)
        position, values = lax.fori_loop(0, turns, turn, (self.position, values))
        return self._replace(position=position), values
