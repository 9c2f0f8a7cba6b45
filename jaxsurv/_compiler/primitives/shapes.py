"""Primitives that move elements about, or change their dtype."""

import itertools
import math

from jaxsurv._compiler import walker
from jaxsurv._compiler.arrays import Array, Index, Table, flatten, unflatten
from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._compiler.rules import Call, rule
from jaxsurv._compiler.scalars import Scalar, clip, constant, select


def replaced(index: Index, axis: int, *parts: Scalar) -> Index:
    return (*index[:axis], *parts, *index[axis + 1 :])


@rule("copy", "name", "optimization_barrier", "random_clone", "stop_gradient")
def identity(call: Call, *operands: Array) -> list[Array]:
    return list(operands)


@rule("convert_element_type")
def convert(call: Call, x: Array) -> Array:
    return x if x.dtype == call.dtype else walker.mapped(call, lambda v: v.astype(call.dtype), x)


@rule("bitcast_convert_type")
def bitcast(call: Call, x: Array) -> Array:
    if x.shape != call.shape:
        raise UnsupportedError("a bitcast between widths")
    return walker.mapped(call, lambda value: value.view(call.dtype), x)


@rule("empty", "empty2")
def empty(call: Call) -> Array:
    return call.result(lambda at: constant(0, call.dtype))


@rule("iota")
def iota(call: Call) -> Array:
    return call.result(lambda at: at[call.params["dimension"]].astype(call.dtype))


@rule("broadcast_in_dim")
def broadcast(call: Call, x: Array) -> Array:
    axes = list(zip(call.params["broadcast_dimensions"], x.shape, strict=True))
    result = call.result(lambda at: x.at(tuple(at[i] if n > 1 else constant(0) for i, n in axes)))
    result.fill = x.elements()[0] if x.size == 1 else x.fill
    return result


@rule("reshape", "squeeze")
def reshape(call: Call, x: Array) -> Array:
    if call.name == "reshape" and call.params["dimensions"] is not None:
        raise UnsupportedError("a reshape that also transposes")
    if isinstance(x, Table):
        return Table(call.shape, x.version, x.writes)
    if [n for n in x.shape if n != 1] != [n for n in call.shape if n != 1]:
        return call.result(lambda at: x.at(unflatten(flatten(at, call.shape), x.shape)))

    def element(index: Index) -> Scalar:
        kept = (i for i, length in zip(index, call.shape, strict=True) if length != 1)
        return x.at(tuple(constant(0) if length == 1 else next(kept) for length in x.shape))

    return call.result(element)


@rule("transpose")
def transpose(call: Call, x: Array) -> Array:
    order = list(call.params["permutation"])
    return call.result(lambda at: x.at(tuple(at[order.index(axis)] for axis in range(len(at)))))


@rule("rev")
def reverse(call: Call, x: Array) -> Array:
    def flipped(axis: int, i: Scalar) -> Scalar:
        return x.shape[axis] - 1 - i if axis in call.params["dimensions"] else i

    return call.result(lambda at: x.at(tuple(itertools.starmap(flipped, enumerate(at)))))


@rule("slice")
def static_slice(call: Call, x: Array) -> Array:
    starts, strides = call.params["start_indices"], call.params["strides"] or [1] * len(x.shape)
    return call.result(
        lambda at: x.at(tuple(i * a + b for i, a, b in zip(at, strides, starts, strict=True)))
    )


@rule("tile")
def tile(call: Call, x: Array) -> Array:
    return call.result(lambda at: x.at(tuple(i % n for i, n in zip(at, x.shape, strict=True))))


@rule("split", "unstack")
def split(call: Call, x: Array) -> list[Array]:
    axis = call.params["axis"]

    def part(start: int, shape: tuple[int, ...]) -> Array:
        if call.name == "unstack":
            return call.result(lambda at: x.at((*at[:axis], constant(start), *at[axis:])))
        return call.result(lambda at: x.at(replaced(at, axis, at[axis] + start)), shape)

    starts = itertools.accumulate(call.params.get("sizes", itertools.repeat(1)), initial=0)
    return [part(start, result.shape) for result, start in zip(call.results, starts, strict=False)]


@rule("concatenate", "stack")
def join(call: Call, *parts: Array) -> Array:
    stacks = call.name == "stack"
    axis = call.params["axis" if stacks else "dimension"]
    ends = itertools.accumulate((1 if stacks else part.shape[axis] for part in parts), initial=0)
    spans = list(zip(parts, itertools.pairwise(ends), strict=True))

    def element(index: Index) -> Scalar:
        value, i = None, index[axis]
        for part, (start, stop) in spans:
            if max(start, i.range.low) <= min(stop - 1, i.range.high):
                inner = [] if stacks else [clip(i + -start, 0, stop - start - 1)]
                own = part.at(replaced(index, axis, *inner))
                value = own if value is None else select(i >= start, own, value)
        return constant(0, call.dtype) if value is None else value

    return call.result(element)


@rule("pad")
def pad(call: Call, x: Array, padding: Array) -> Array:
    def element(index: Index) -> Scalar:
        inside, inner = constant(math.prod(x.shape) > 0, bool), []
        for i, length, (before, _, gap) in zip(
            index, x.shape, call.params["padding_config"], strict=True
        ):
            moved = clip(i + -before, 0, (length - 1) * (gap + 1))
            inner.append(moved // (gap + 1))
            inside &= (inner[-1] * (gap + 1) + before).eq(i)
        return select(inside, x.at(tuple(inner)), padding.at())

    return call.result(element)
