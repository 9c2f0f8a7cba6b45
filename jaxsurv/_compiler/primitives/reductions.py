"""Primitives that combine the elements along an axis. They do so in order."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

from jaxsurv._compiler import arrays, functions
from jaxsurv._compiler.arrays import Array, Element, Index, flatten, fold, unflatten
from jaxsurv._compiler.decompositions import DECOMPOSITIONS
from jaxsurv._compiler.program import Kind, current, temporary
from jaxsurv._compiler.ranges import full_range
from jaxsurv._compiler.rules import Call, rule
from jaxsurv._compiler.scalars import BOOL, Scalar, apply, constant, maximum, minimum, select

Combine = Callable[[Scalar, Scalar], Scalar]

_COMBINE: dict[str, Combine] = {
    "and": operator.and_,
    "max": maximum,
    "min": minimum,
    "or": operator.or_,
    "prod": DECOMPOSITIONS["mul"],
    "sum": DECOMPOSITIONS["add"],
    "xor": operator.xor,
}


def with_axes(outer: Index, axes: Sequence[int], inner: Index) -> Index:
    """Return an index with `inner` on some axes, and `outer` on the others."""
    given, others = dict(zip(axes, inner, strict=True)), iter(outer)
    return tuple(given[i] if i in given else next(others) for i in range(len(outer) + len(inner)))


def _line(x: Array, axes: Sequence[int], at: Index) -> Callable[[Scalar], Scalar]:
    """Return the elements that one element of a reduction combines, by their number."""
    lengths = tuple(x.shape[axis] for axis in axes)
    return lambda i: x.at(with_axes(at, axes, unflatten(i, lengths)))


def _total(count: int, term: Callable[[Scalar], Scalar], combine: Combine) -> Scalar:
    return fold(count, [term(constant(0))], lambda so_far, i: [combine(so_far[0], term(i))])[0]


def is_unrolled(call: Call, count: int) -> bool:
    """Tell whether a reduction's code stays small without a loop over its result."""
    size, unrolled = math.prod(call.shape), current().unrolled
    return size <= 2 or (count <= unrolled and (size > unrolled or size * count <= 4 * unrolled))


def _reduced(call: Call, count: int, element: Element) -> Array:
    if is_unrolled(call, count):
        return call.result(element)
    buffer = temporary(call.dtype, math.prod(call.shape), Kind.PRIVATE)
    arrays.for_each(call.shape, lambda at: buffer.store(element(at[0]), flatten(at[0], call.shape)))
    return arrays.read(buffer, call.shape)


def _operand(call: Call, x: Array) -> Array:
    """Work an operand out once if all of it is needed. Of a large result, one row may be read."""
    return arrays.evaluated(x) if math.prod(call.shape) <= current().unrolled else x


@rule(*(f"reduce_{name}" for name in _COMBINE))
def reduce(call: Call, x: Array) -> Array:
    name, axes, x = call.name.removeprefix("reduce_"), call.params["axes"], _operand(call, x)
    count = math.prod(x.shape[axis] for axis in axes)
    if not count:
        low, high = (-math.inf, math.inf) if x.dtype.kind == "f" else full_range(x.dtype)
        neutral = {"and": -1, "prod": 1, "max": low, "min": high}.get(name, 0)
        return call.result(lambda at: constant(neutral, call.dtype))
    if name in ("max", "min") and x.dtype.kind == "f" and count <= current().unrolled:
        return _reduced(call, count, lambda at: _extreme(name, count, _line(x, axes, at)))
    return _reduced(call, count, lambda at: _total(count, _line(x, axes, at), _COMBINE[name]))


def _extreme(name: str, count: int, term: Callable[[Scalar], Scalar]) -> Scalar:
    """Take the greatest or least of some floats as a tree, and look for NaN beside it."""
    better = operator.gt if name == "max" else operator.lt
    values = [term(constant(i)) for i in range(count)]
    pairs = zip(values[::2], [*values[1::2], values[-1]], strict=False)
    nans = [apply("either_nan", *pair, dtype=BOOL) for pair in pairs]
    while len(values) > 1:
        values = [*values[2:], select(better(values[0], values[1]), values[0], values[1])]
    bits = values[0].view(f"i{values[0].dtype.itemsize}")  # which are a NaN if all are set
    return select(functools.reduce(operator.or_, nans), -1, bits).view(values[0].dtype)


@rule("argmax", "argmin")
def first_best(call: Call, x: Array) -> Array:
    better = operator.gt if call.name == "argmax" else operator.lt
    axes, x = call.params["axes"], _operand(call, x)

    def element(at: Index) -> Scalar:
        term = _line(x, axes, at)

        def step(so_far: list[Scalar], i: Scalar) -> list[Scalar]:
            (best, where), value = so_far, term(i)
            wins = better(value, best) | (value.ne(value) & best.eq(best))  # as does a first NaN
            return [select(wins, value, best), select(wins, i, where)]

        return fold(x.shape[axes[0]], [term(constant(0)), constant(0)], step)[1].astype(call.dtype)

    return _reduced(call, x.shape[axes[0]], element)


def _log_add_exp(x: Scalar, y: Scalar) -> Scalar:
    gap = x - y  # NaN if either is, or if both are the same infinity
    return select(gap.ne(gap), x + y, maximum(x, y) + functions.log1p(functions.exp(-abs(gap))))


@rule("cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum")
def running_total(call: Call, x: Array) -> Array:
    axis, name = call.params["axis"], call.name.removeprefix("cum")
    combine = _log_add_exp if name == "logsumexp" else _COMBINE[name]
    length, totals = x.shape[axis], arrays.buffer_for(x)

    def along(at: Index) -> None:
        def step(so_far: list[Scalar], i: Scalar) -> list[Scalar]:
            index = with_axes(at, [axis], (length - 1 - i if call.params["reverse"] else i,))
            total = functools.reduce(combine, [*so_far, x.at(index)])
            totals.store(total, flatten(index, x.shape))
            return [total]

        fold(length, step([], constant(0)), step)

    others = (*x.shape[:axis], *x.shape[axis + 1 :])
    if not arrays.is_loose(x.size):
        arrays.for_each(others, lambda group: along(*group))
    elif length:
        for at in arrays.indices(others):
            along(at)
    return arrays.read(totals, x.shape)
