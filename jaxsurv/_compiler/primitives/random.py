"""JAX's random primitives, for its default generator. A key is one scalar of 64 bits."""

import functools
import sys
from collections.abc import Callable

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr

from jaxsurv._compiler import arrays, walker
from jaxsurv._compiler.arrays import Array, Index, flatten
from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._compiler.rules import KEY, Call, rule
from jaxsurv._compiler.scalars import Scalar, constant
from jaxsurv._core import threefry

_WORD = np.dtype(np.uint32)


def _key(first: Scalar, second: Scalar) -> Scalar:
    key = first.astype(KEY) << 32 | second.astype(KEY)
    if key.value is None:
        key.source = first, second  # so that a key that is never stored is never built
    return key


def _words(key: Scalar) -> tuple[Scalar, Scalar]:
    is_joined = key.operation == "or" and isinstance(key.source, tuple)
    return key.source if is_joined else ((key >> 32).astype(_WORD), key.astype(_WORD))  # type: ignore[return-value]


@functools.cache
def _traced_block() -> ClosedJaxpr:
    word = np.uint32(0)
    return jax.make_jaxpr(threefry.block)(threefry.Key(word, word), word)  # type: ignore[arg-type]


def _block(key: Scalar, counter: Scalar) -> list[Scalar]:
    if not jax.config.jax_threefry_partitionable:
        raise UnsupportedError("jax_threefry_partitionable=False")
    arguments = [arrays.of(word) for word in (*_words(key), counter.astype(_WORD))]
    return [word.at() for word in walker.walk(_traced_block(), arguments)]


def _counted(keys: Array, shape: tuple[int, ...], at: Index) -> list[Scalar]:
    """Return the block for one element of an array that is drawn from each key."""
    return _block(keys.at(at[: len(keys.shape)]), flatten(at[len(keys.shape) :], shape))


@rule("random_wrap")
def wrap(call: Call, words: Array) -> Array:
    return call.result(lambda at: _key(*(words.at((*at, constant(i))) for i in range(2))))


@rule("random_unwrap")
def unwrap(call: Call, keys: Array) -> Array:
    return call.result(lambda at: arrays.loose(_words(keys.at(at[:-1])), (2,), _WORD).at(at[-1:]))


@rule("random_seed")
def from_seed(call: Call, seeds: Array) -> Array:
    return walker.mapped(call, lambda seed: seed.view(f"u{seed.dtype.itemsize}").astype(KEY), seeds)


@rule("random_split")
def split(call: Call, keys: Array) -> Array:
    return call.result(lambda at: _key(*_counted(keys, call.params["shape"], at)))


@rule("random_fold_in")
def fold_in(call: Call, keys: Array, data: Array) -> Array:
    return walker.mapped(call, lambda key, word: _key(*_block(key, word)), keys, data)


@rule("random_bits")
def bits(call: Call, keys: Array) -> list[Array]:
    streams, width = len(call.results), call.params["bit_width"]
    if call.params.get("order") is not None or (
        (streams, width) > (1, 64) and (streams, width) != (2, 32)
    ):
        raise UnsupportedError(f"{streams} streams of {width} random bits")

    def element(stream: int, at: Index) -> Scalar:
        first, second = words = _counted(keys, call.params["shape"], at)
        if streams == 2:
            return words[stream]
        return _key(first, second) if width == 64 else (first ^ second).astype(call.dtype)

    return [call.result(functools.partial(element, stream)) for stream in range(streams)]


def _private(call: Call, *names: str) -> Callable[..., jax.Array]:
    """Find JAX's own definition of a sampler, which is a loop, and has no public name."""
    known = vars(sys.modules.get("jax._src.random.core", sys))
    for name in filter(known.__contains__, names):
        return known[name]
    raise UnsupportedError(f"the operation {call.name} in this version of JAX")


@rule("random_gamma")
def gamma(call: Call, *operands: Array) -> list[Array]:
    definition = _private(call, "_gamma_impl_local", "_gamma_impl")
    return walker.expand(
        call, functools.partial(definition, log_space=call.params["log_space"]), operands
    )


@rule("random_poisson")
def poisson(call: Call, keys: Array, rates: Array) -> list[Array]:
    shape, dtype = rates.shape[len(keys.shape) :], call.params["dtype"]
    definition = _private(call, "_poisson_one_key")
    definition = functools.partial(definition, shape=shape, dtype=dtype)
    for _ in keys.shape:
        definition = jax.vmap(definition)
    return walker.expand(call, definition, [keys, rates])
