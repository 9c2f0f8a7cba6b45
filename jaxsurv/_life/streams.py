"""Random streams: every key is a function of the seed, the life, the purpose and the time."""

from enum import IntEnum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsurv import sampling
from jaxsurv._core import checks
from jaxsurv._core.threefry import GENERATOR


class Stream(IntEnum):
    BUDGET = 0
    RESET = 1
    INIT = 2
    WORLD = 3
    ACT = 4
    LEARN = 5


def seed_words(seed: int) -> np.ndarray:
    """Split a seed into two words. `jax.random.key` would drop the upper one."""
    return np.array(divmod(checks.integer("seed", seed, 0, 2**64 - 1), 2**32), np.uint32)


def life_key(seed: int | Array, life: ArrayLike) -> Array:
    """Return the key with which `live` repeats a life of `simulate`.


    Args:
        seed: The seed of the study.
        life: The number of the life.

    Returns:
        A random key.

    >>> keys = jax.vmap(lambda life: js.life_key(0, life))(jnp.arange(3))
    """
    words = seed if np.shape(seed) == (2,) else seed_words(seed)  # type: ignore[arg-type]
    return jax.random.fold_in(jax.random.wrap_key_data(jnp.asarray(words), impl=GENERATOR), life)


def is_key(array: Any) -> bool:
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def life_words(key: Array) -> Array:
    """Return the 64 bits from which all the keys of one life are counted."""
    return sampling.bits(key, (2,))


def stream_key(words: Array, stream: Stream, time: ArrayLike = 0) -> Array:
    """Count a key off. Threefry is a cipher, so neighbouring keys give unrelated bits."""
    offsets = jnp.stack([jnp.uint32(stream.value), jnp.asarray(time).astype(jnp.uint32)])
    return jax.random.wrap_key_data(words + offsets, impl=GENERATOR)
