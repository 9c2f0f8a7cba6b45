"""Experience replay."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxsurv import sampling
from jaxsurv._core import checks

MOST_ITEMS = 2**24  # which a float32 draw can tell apart


class ReplayBuffer(NamedTuple):
    """The latest items of one life. An item is any pytree of arrays, such as a `Transition`.

    Args:
        items: Each array has an extra first axis, which is filled in a circle.
        added: How many have ever been added.

    >>> buffer = js.networks.ReplayBuffer.empty(0.0, capacity=2)
    >>> buffer = buffer.plus(1.0).plus(2.0).plus(3.0)
    >>> sorted(set(buffer.sample(jax.random.key(0), 50).tolist()))
    [2.0, 3.0]
    """

    items: Any
    added: Array

    @classmethod
    def empty(cls, example: Any, capacity: int) -> ReplayBuffer:
        """Make room for items with the shapes and dtypes of an example."""
        capacity = checks.integer("capacity", capacity, 1, MOST_ITEMS)
        shapes = jax.eval_shape(lambda x: x, example)
        items = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), shapes)
        return cls(items, jnp.int32(0))

    @property
    def capacity(self) -> int:
        return len(jax.tree.leaves(self.items)[0])

    def plus(self, item: Any, applies: ArrayLike = True) -> ReplayBuffer:
        """Add an item, if `applies`. In a full buffer it replaces the oldest."""
        place = jnp.where(applies, self.added % self.capacity, self.capacity)
        items = jax.tree.map(lambda old, x: old.at[place].set(x, mode="drop"), self.items, item)
        return ReplayBuffer(items, self.added + jnp.int32(applies))

    def sample(self, key: Array, count: int, with_latest: bool = False) -> Any:
        """Draw items uniformly, with replacement. `with_latest` makes the first the newest."""
        draws = sampling.uniform(sampling.bits(key, (count,)))
        places = sampling.below(draws, jnp.clip(self.added, 1, self.capacity))
        if with_latest:
            places = jnp.where(jnp.arange(count) == 0, (self.added - 1) % self.capacity, places)
        return jax.tree.map(lambda x: x.at[places].get(mode="clip"), self.items)
