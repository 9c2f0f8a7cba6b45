"""The return, length and unsafe actions of each episode of a life."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Episodes(NamedTuple):
    """Each array but the first has an entry for each recorded episode."""

    finished: Array
    returns: Array
    lengths: Array
    unsafe_actions: Array | None

    @classmethod
    def none_yet(cls, count: int, labelled: bool) -> Episodes:
        counts = jnp.zeros(count, jnp.int32)
        return cls(
            jnp.int32(0), jnp.zeros(count, jnp.float32), counts, counts if labelled else None
        )

    def after(self, reward: Array, safe: Array | None, is_last: Array) -> Episodes:
        """Count one step."""

        def added(totals: Array, amount: Array | int) -> Array:
            return totals.at[self.finished].add(amount, mode="drop")

        unsafe_actions = self.unsafe_actions
        if unsafe_actions is not None and safe is not None:
            unsafe_actions = added(unsafe_actions, (~safe).astype(jnp.int32))
        finished = self.finished + is_last.astype(jnp.int32)
        return Episodes(
            finished, added(self.returns, reward), added(self.lengths, 1), unsafe_actions
        )

    def columns(self) -> dict[str, Array]:
        """Name the records. An episode that has not finished has a length of 0."""
        is_finished = jnp.arange(len(self.returns)) < self.finished
        named = {
            "episode_return": self.returns,
            "episode_length": jnp.where(is_finished, self.lengths, 0),
            "episode_unsafe_actions": self.unsafe_actions,
        }
        return {name: totals for name, totals in named.items() if totals is not None}
