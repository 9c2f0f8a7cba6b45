"""Primitives that read or write at a computed position."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from jax import lax

from jaxsurv._compiler import arrays, walker
from jaxsurv._compiler.arrays import Array, Index, Shape, Table, flatten
from jaxsurv._compiler.program import current
from jaxsurv._compiler.ranges import full_range
from jaxsurv._compiler.rules import Call, rule
from jaxsurv._compiler.scalars import INT32, Scalar, clip, constant, select

_MOST_HELD_BACK = 48  # writes to a table. Each read is compared with them all

Change = tuple[Index, Callable[[Scalar], Scalar]]  # where, and the new value given the old


def _moved_inside(start: Scalar, room: int) -> tuple[Scalar, Scalar]:
    """Return a window's start once it fits the array, and whether it did already."""
    moved = clip(start, 0, min(room, full_range(start.dtype).high))
    return moved.astype(INT32), moved.eq(start) if moved is not start else constant(True, bool)


def _corner(shape: Shape, window: Shape, starts: Sequence[Array]) -> Index:
    rooms = map(operator.sub, shape, window, strict=True)
    return tuple(_moved_inside(x.at(), room)[0] for x, room in zip(starts, rooms, strict=True))


@rule("dynamic_slice")
def dynamic_slice(call: Call, x: Array, *starts: Array) -> Array:
    corner = _corner(x.shape, call.shape, starts)
    return call.result(lambda at: x.at(tuple(map(operator.add, corner, at, strict=True))))


@rule("dynamic_update_slice")
def dynamic_update_slice(call: Call, x: Array, new: Array, *starts: Array) -> Array:
    corner, new = _corner(x.shape, new.shape, starts), arrays.evaluated(new)

    def change(at: Index) -> Change:
        return tuple(map(operator.add, corner, at, strict=True)), lambda old: new.at(at)

    return _changed(call, x, new.shape, change)


def _locate(
    shape: Shape, starts: Array, windows: Shape, dimensions: Any, at: Index
) -> tuple[Index, Scalar]:
    """Return the place in an array for one element of a gather or a scatter, and if it fits."""
    window_axes, collapsed, indexed_axes, batch_axes, batch_axes_of_starts = dimensions
    which = tuple(i for axis, i in enumerate(at) if axis not in window_axes)
    kept = [axis for axis in range(len(shape)) if axis not in (*collapsed, *batch_axes)]
    index, sizes, fits = [constant(0)] * len(shape), [1] * len(shape), constant(True, bool)
    for axis, source in zip(kept, window_axes, strict=True):
        index[axis], sizes[axis] = at[source], windows[source]
    for axis, source in zip(batch_axes, batch_axes_of_starts, strict=True):
        index[axis] = which[source]
    for position, axis in enumerate(indexed_axes):
        start = starts.at((*which, constant(position)))
        start, inside = _moved_inside(start, shape[axis] - sizes[axis])
        index[axis], fits = start + index[axis], fits & inside
    return tuple(index), fits


@rule("gather")
def gather(call: Call, x: Array, starts: Array) -> Array:
    def element(at: Index) -> Scalar:
        index, fits = _locate(x.shape, starts, call.shape, call.params["dimension_numbers"], at)
        if call.params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
            return x.at(index)
        fill = call.params["fill_value"]
        return select(
            fits,
            x.at(index),
            fill if isinstance(fill, int | float) else walker.as_numpy(fill).item(),
        )

    return call.result(element)


@rule("scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max")
def scatter(call: Call, x: Array, starts: Array, new: Array) -> Array:
    starts, new, combine = (
        arrays.evaluated(starts),
        arrays.evaluated(new),
        call.params["update_jaxpr"],
    )

    def change(at: Index) -> Change:
        index, fits = _locate(x.shape, starts, new.shape, call.params["dimension_numbers"], at)

        def update(old: Scalar) -> Scalar:
            value = new.at(at)
            if combine is not None:
                value = walker.walk(combine, [arrays.of(old), arrays.of(value)])[0].at()
            clips = call.params["mode"] == lax.GatherScatterMode.CLIP
            return value if clips else select(fits, value, old)

        return index, update

    return _changed(call, x, new.shape, change)


def _changed(call: Call, x: Array, shape: Shape, change: Callable[[Index], Change]) -> Array:
    """Make one change for each index of `shape`, in order."""
    count, held_back = math.prod(shape), len(getattr(x, "writes", ()))
    if count > min(current().unrolled, _MOST_HELD_BACK - held_back) and not arrays.is_loose(x.size):
        buffer = arrays.taken(x, (id(call.equation), 0))

        def store(group: list[Index]) -> None:
            for index, update in map(change, group):
                position = flatten(index, x.shape)
                buffer.store(update(buffer.load(position)), position)

        arrays.for_each(shape, store)
        return arrays.read(buffer, x.shape)
    for index, update in map(change, arrays.indices(shape)):
        x = _written(x, index, update(x.at(index)))
    return x


def _written(x: Array, index: Index, value: Scalar) -> Array:
    position = flatten(index, x.shape)
    if isinstance(x, Table):
        return x.written(position, value)

    def element(at: Index) -> Scalar:
        return select(arrays.same(position, flatten(at, x.shape)), value, x.at(at))

    return arrays.computed(x.shape, x.dtype, element, [x], aligned=True)


@rule("select_n")
def select_n(call: Call, which: Array, *cases: Array) -> Array:
    """Choose between two versions of one table by masking the writes in which they differ."""
    choice = which.fill if which.shape else which.at()
    match cases:
        case Table() as off, Table() as on if off.version is on.version and choice is not None:
            common = sum(a is b for a, b in zip(off.writes, on.writes, strict=False))
            table, holds = Table(off.shape, off.version, off.writes[:common]), choice.ne(0)
            for version, mask in ((on, holds), (off, ~holds)):
                for position, value in version.writes[common:]:
                    table = table.written(position, select(mask, value, table.read(position)))
            return table
    return walker.elementwise(call, which, *cases)
