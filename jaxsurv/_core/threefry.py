"""JAX's default generator, written without a loop.

It gives the same bits as JAX's own lowering, whose loop is several times slower on a CPU.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax

GENERATOR = "threefry2x32"  # named, so that the user's choice of default changes no result

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


class Key(NamedTuple):
    first: Array
    second: Array


@functools.partial(jax.jit, inline=True)  # to trace its 120 operations only once
def block(key: Key, counter: Any) -> Key:
    """Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011)."""
    schedule = (*key, lax.bitwise_xor(lax.bitwise_xor(*key), _PARITY))
    x, y = key.first, lax.add(key.second, counter)
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            x = lax.add(x, y)
            left = lax.shift_left(y, np.uint32(distance))
            right = lax.shift_right_logical(y, np.uint32(32 - distance))
            y = lax.bitwise_xor(lax.bitwise_or(left, right), x)
        x = lax.add(x, schedule[group % 3])
        y = lax.add(y, lax.add(schedule[(group + 1) % 3], np.uint32(group)))
    return Key(x, y)
