"""Scalar forms of JAX's random primitives, which give the same bits as JAX's own.

JAX's lowering of Threefry is opaque to the scalar program, and too slow to leave in place.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax

from jaxsurv.engine.lanes.values import Cells, UnsupportedError, build, each
from jaxsurv.engine.streams import GENERATOR

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)


class Key(NamedTuple):
    first: Array
    second: Array


def _block(key: Key, counter: Any) -> Key:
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


def wrap(words: Cells, impl: Any) -> Cells:
    if impl.name != GENERATOR or not getattr(jax.config, "jax_threefry_partitionable", True):
        raise UnsupportedError("another random generator")
    return build(words.shape[:-1], lambda at: Key(*words[at]))


def unwrap(keys: Cells) -> Cells:
    return build((*keys.shape, 2), lambda at: keys[at[:-1]][at[-1]])


def split(keys: Cells, shape: tuple[int, ...]) -> Cells:
    counters = np.arange(np.prod(shape), dtype=np.uint32).reshape(shape)
    return build(
        keys.shape + shape, lambda at: _block(keys[at[: keys.ndim]], counters[at[keys.ndim :]])
    )


def fold_in(keys: Cells, data: Cells) -> Cells:
    return each(
        lambda key, word: _block(key, lax.convert_element_type(word, np.uint32)), keys, data
    )


def bits(keys: Cells, bit_width: int, shape: tuple[int, ...], streams: int) -> list[Cells]:
    blocks, dtype = split(keys, shape), np.dtype(f"uint{bit_width}")
    if streams == 1 and bit_width == 64:
        return [each(lambda b: b.first.astype(dtype) << 32 | b.second.astype(dtype), blocks)]
    if streams == 1:
        return [each(lambda block: lax.bitwise_xor(*block).astype(dtype), blocks)]
    if streams == 2 and bit_width == 32:
        return [each(lambda block: block.first, blocks), each(lambda block: block.second, blocks)]
    raise UnsupportedError(f"{streams} streams of {bit_width} bits")
