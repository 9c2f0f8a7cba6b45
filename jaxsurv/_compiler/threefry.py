"""Scalar forms of JAX's random primitives."""

from typing import Any

import jax
import numpy as np
from jax import lax

from jaxsurv._compiler.values import Cells, UnsupportedError, build, each
from jaxsurv._core.threefry import GENERATOR, Key, block


def wrap(words: Cells, impl: Any) -> Cells:
    if impl.name != GENERATOR or not getattr(jax.config, "jax_threefry_partitionable", True):
        raise UnsupportedError("another random generator")
    return build(words.shape[:-1], lambda at: Key(*words[at]))


def unwrap(keys: Cells) -> Cells:
    return build((*keys.shape, 2), lambda at: keys[at[:-1]][at[-1]])


def split(keys: Cells, shape: tuple[int, ...]) -> Cells:
    counters = np.arange(np.prod(shape), dtype=np.uint32).reshape(shape)
    return build(
        keys.shape + shape, lambda at: block(keys[at[: keys.ndim]], counters[at[keys.ndim :]])
    )


def fold_in(keys: Cells, data: Cells) -> Cells:
    return each(lambda key, word: block(key, lax.convert_element_type(word, np.uint32)), keys, data)


def bits(keys: Cells, bit_width: int, shape: tuple[int, ...], streams: int) -> list[Cells]:
    blocks, dtype = split(keys, shape), np.dtype(f"uint{bit_width}")
    if streams == 1 and bit_width == 64:
        return [each(lambda b: b.first.astype(dtype) << 32 | b.second.astype(dtype), blocks)]
    if streams == 1:
        return [each(lambda pair: lax.bitwise_xor(*pair).astype(dtype), blocks)]
    if streams == 2 and bit_width == 32:
        return [each(lambda pair: pair.first, blocks), each(lambda pair: pair.second, blocks)]
    raise UnsupportedError(f"{streams} streams of {bit_width} bits")
