"""What tabular learners count: mean rewards, and where each action has led."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsurv import sampling
from jaxsurv.protocols import Briefing, Transition

Index = Array | tuple[Array, ...]


MOST_OUTCOMES = 1000


def table_shape(briefing: Briefing) -> tuple[int, int]:
    if not briefing.n_states:
        raise ValueError("a tabular agent needs a world with numbered states, but n_states is 0")
    return briefing.n_states, briefing.n_actions


class Means(NamedTuple):
    """A table of running means. Each is 0 until it has a sample."""

    count: Array  # type: ignore[assignment]
    mean: Array

    @classmethod
    def empty(cls, *shape: int) -> Means:
        return cls(jnp.zeros(shape, jnp.int32), jnp.zeros(shape, jnp.float32))

    def at(self, index: Index) -> Means:
        """Return some entries, with their counts as floats."""
        return Means(self.count[index].astype(jnp.float32), self.mean[index])

    def plus(self, index: Index, sample: Array) -> Means:
        count, mean = self.at(index)
        return Means(
            self.count.at[index].add(1, mode="clip"),
            self.mean.at[index].set(mean + (sample - mean) / (count + 1), mode="clip"),
        )

    def posterior(
        self, prior: ArrayLike, strength: ArrayLike, noise_variance: ArrayLike
    ) -> tuple[Array, Array]:
        """Return the mean and variance under a normal prior that is worth `strength` samples."""
        weight = 1 / (self.count + strength)
        return self.count * weight * (self.mean - prior) + prior, weight * noise_variance


class Successors(NamedTuple):
    """Up to K successors of each state and action, and how often each has followed.

    A further one takes over the count of the rarest with a chance of one in that count, which keeps
    all counts unbiased: Ting (2018), *Data sketches for disaggregated subset sum and frequent item
    estimation*.
    """

    states: Array  # [S, K, A]
    counts: Array  # [S, K, A]
    width: Array  # the most that any action has shown

    @classmethod
    def empty(cls, states: int, actions: int, outcomes: int) -> Successors:
        zeros = jnp.zeros((states, min(outcomes, states + 1), actions), jnp.int32)
        return cls(zeros, zeros, jnp.int32(0))

    def after(self, step: Transition) -> Array:
        """Return a step's successor. That of a terminal one is an extra state, after the last."""
        return jnp.where(step.terminal, len(self.states), step.next_observation)

    def slot_for(self, state: Array, action: Array, after: Array) -> tuple[Array, Array]:
        """Return where a successor is counted, and whether it is there already."""
        counts = self.counts[state, :, action]
        matches = (self.states[state, :, action] == after) & (counts > 0)
        return jnp.where(matches, -1, counts).argmin().astype(jnp.int32), matches.any()

    def plus(self, key: Array, state: Array, action: Array, after: Array) -> Successors:
        slot, _ = self.slot_for(state, action, after)
        at = state, slot, action
        count = self.counts[at] + 1
        takes_over = sampling.uniform(sampling.bits(key)) * count < 1
        return Successors(
            self.states.at[at].set(jnp.where(takes_over, after, self.states[at]), mode="clip"),
            self.counts.at[at].set(count, mode="clip"),
            jnp.maximum(self.width, slot + 1),
        )

    def total[Tree](self, state: Array, value_of: Callable[[Array], Tree]) -> Tree:
        """Add up some values over all the arrivals from each action."""

        def term(slot: ArrayLike) -> Tree:
            counts = self.counts[state, slot].astype(jnp.float32)
            return jax.tree.map(lambda x: counts * x, value_of(self.states[state, slot]))

        def add(slot: Array, total: Tree) -> Tree:
            return jax.tree.map(jnp.add, total, term(slot))

        return lax.fori_loop(1, self.width, add, term(0))
