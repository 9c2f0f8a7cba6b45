"""Arrays in the scalar form. Each is a function from an index to a scalar.

A small array has all its elements worked out. A large one is lazy, and runs in a loop only where it
is reduced or stored. A table lies in memory, and holds its last few writes back, so that its old
and new versions can both be read without a copy.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxsurv._compiler.program import Buffer, Kind, RebuildError, Region, current, repeat, temporary
from jaxsurv._compiler.ranges import Range
from jaxsurv._compiler.scalars import Operand, Scalar, constant, select, split_offset

Shape = tuple[int, ...]
Index = tuple[Scalar, ...]
Element = Callable[[Index], Scalar]

_LOOSE = 8  # elements up to which choosing among scalars is faster than an address in each lane
_SHORT = 6  # lazy operations in a chain, up to which a loop's turn takes several elements
_DEEPEST = 40  # lazy operations in a chain, which Python follows by recursion


class Array:
    """A lazy array.

    Attributes:
        depth: The longest chain of lazy operations behind it; 0 if it is cheap to read.
        fill: The scalar that it holds everywhere, if it is known to have one.
        reads: The buffers that its elements load, each with whether only at their own position.
    """

    def __init__(self, shape: Shape, dtype: np.dtype, element: Element, depth: int = 0) -> None:
        self.shape, self.dtype, self.size, self.depth = shape, dtype, math.prod(shape), depth
        self.fill: Scalar | None = None
        self.reads: dict[Buffer, bool] = {}
        self.element, self.region = element, current().region
        self._known: dict[tuple[Region, Index], Scalar] = {}

    def at(self, index: Index = ()) -> Scalar:
        if not self.depth:
            return self.element(index)
        key = current().region, index
        if key not in self._known:
            self._known[key] = self.element(index)
        return self._known[key]

    def elements(self) -> list[Scalar]:
        return [self.at(index) for index in indices(self.shape)]


@dataclass(eq=False)
class Version:
    """What a buffer holds until it is next written, and the loop that may do so."""

    buffer: Buffer
    row: Scalar | None
    owner: Region | None


class Write(NamedTuple):
    position: Scalar  # in the flat array
    value: Scalar


class Table(Array):
    """An array in memory, with writes that the memory has not yet received."""

    def __init__(self, shape: Shape, version: Version, writes: tuple[Write, ...] = ()) -> None:
        super().__init__(shape, version.buffer.dtype, lambda at: self.read(flatten(at, shape)))
        self.version, self.writes, self.buffer = version, writes, version.buffer
        self.reads = {self.buffer: True}

    def check_current(self) -> None:
        """If an update in place has destroyed this version, start again and copy it there."""
        if place := current().overwritten.get(self.version):
            assert place not in current().copied
            current().copied.add(place)
            raise RebuildError

    def read(self, position: Scalar) -> Scalar:
        self.check_current()
        value = self.buffer.load(position, self.version.row)
        for write in self.writes:
            value = select(same(write.position, position), write.value, value)
        return value

    def written(self, position: Scalar, value: Scalar) -> Table:
        return Table(self.shape, self.version, (*self.writes, Write(position, value)))


def same(first: Scalar, second: Scalar) -> Scalar:
    """Compare two positions, at once if they differ by a constant."""
    (x, dx), (y, dy) = split_offset(first), split_offset(second)
    return constant(dx == dy, bool) if x is y else first.eq(second)


def indices(shape: Shape) -> Iterator[Index]:
    return itertools.product(*([constant(i) for i in range(length)] for length in shape))


def flatten(index: Index, shape: Shape) -> Scalar:
    base, offset = constant(0), 0
    for axis, (part, shift) in enumerate(map(split_offset, index)):
        stride = math.prod(shape[axis + 1 :])
        base, offset = base + part * stride, offset + shift * stride
    return base + offset


def unflatten(position: Scalar, shape: Shape) -> Index:
    if position.value is not None:
        return tuple(constant(int(i)) for i in np.unravel_index(int(position.value), shape))
    return tuple(position // math.prod(shape[axis + 1 :]) % n for axis, n in enumerate(shape))


def loose(scalars: Sequence[Scalar], shape: Shape, dtype: np.dtype) -> Array:
    """Return an array of these elements. An index that is not a constant selects among them."""

    def element(index: Index, axis: int = 0, start: int = 0) -> Scalar:
        if axis == len(shape):
            return scalars[start]
        low, high = (min(max(int(end), 0), shape[axis] - 1) for end in index[axis].range)
        value = element(index, axis + 1, start * shape[axis] + low)
        for i in range(low + 1, high + 1):
            value = select(
                index[axis].eq(i), element(index, axis + 1, start * shape[axis] + i), value
            )
        return value

    return Array(shape, dtype, element if scalars else lambda _: constant(0, dtype))


def of(scalar: Scalar) -> Array:
    return Array((), scalar.dtype, lambda _: scalar)


def computed(
    shape: Shape, dtype: np.dtype, element: Element, sources: Sequence[Array], aligned: bool = False
) -> Array:
    """Return an array whose elements are worked out now if they are few, and else when read.

    It is `aligned` if an element reads the sources of the same shape only at its own index.
    """
    if math.prod(shape) <= current().unrolled:
        return loose([element(index) for index in indices(shape)], shape, dtype)
    array = Array(shape, dtype, element, 1 + max((x.depth for x in sources), default=0))
    for source in sources:
        for buffer, in_place in source.reads.items():
            in_place = in_place and aligned and source.shape == shape
            array.reads[buffer] = array.reads.get(buffer, True) and in_place
    return copied(array) if array.depth > _DEEPEST else array


def is_loose(size: int) -> bool:
    return size <= min(_LOOSE, current().unrolled)


def innermost_loop() -> Region | None:
    region: Region | None = current().region
    while region and region.kind != "loop":
        region = region.parent
    return region


def read(buffer: Buffer, shape: Shape, row: Scalar | None = None) -> Array:
    """Return what a buffer holds now. A private one may then be updated in place."""
    owner = innermost_loop() if buffer.kind == Kind.PRIVATE else None
    table = Table(shape, Version(buffer, row, owner))
    return loose(table.elements(), shape, buffer.dtype) if is_loose(table.size) else table


def from_numpy(values: np.ndarray) -> Array:
    if is_loose(values.size):
        scalars = [constant(x, values.dtype) for x in values.ravel().tolist()]
        return loose(scalars, values.shape, values.dtype)
    limits = Range(int(values.min()), int(values.max())) if values.dtype.kind in "iu" else None
    name = f"constant {len(current().constants)}"
    buffer = Buffer(name, Kind.INPUT, values.dtype, values.size, limits)
    current().constants[name] = np.ascontiguousarray(values)
    return read(buffer, values.shape)


def for_each(shape: Shape, body: Callable[[list[Index]], None], together: int = 1) -> None:
    """Call `body` on all indices in order, in loops, with up to `together` of them in each turn."""
    if math.prod(shape) <= together:
        return body(list(indices(shape)))
    length, rest = shape[0], shape[1:]
    step = max(1, together // math.prod(rest))

    def turn(first: Scalar, count: int) -> None:
        starts = [first + i for i in range(count)]
        for_each(rest, lambda ends: body([(i, *end) for i in starts for end in ends]), together)

    if length == 1:
        return turn(constant(0), 1)
    with repeat(length // step) as counter:
        turn(counter * step, step)
    if length % step:
        turn(constant(length - length % step), length % step)


def fill(buffer: Buffer, array: Array, row: Scalar | None = None, start: Operand = 0) -> None:
    """Store an array that does not read the buffer."""
    _fill_together({buffer: array}, row, start)


def _fill_together(
    arrays: dict[Buffer, Array], row: Scalar | None = None, start: Operand = 0
) -> None:
    """Store arrays of one shape in one loop. Each position is read in all before it is written."""
    shape, depth = max((array.shape, array.depth) for array in arrays.values())

    def move(group: list[Index]) -> None:
        values = [(buffer, at, array.at(at)) for buffer, array in arrays.items() for at in group]
        for buffer, index, value in values:
            base, offset = split_offset(flatten(index, shape))
            buffer.store(value, base + start + offset, row)

    is_short = depth <= _SHORT and current().unrolled > _LOOSE
    together = _LOOSE if depth <= 1 or is_loose(math.prod(shape)) else 4 if is_short else 1
    for_each(shape, move, together)


def buffer_for(array: Array) -> Buffer:
    return temporary(
        array.dtype, array.size, Kind.REGISTERS if is_loose(array.size) else Kind.PRIVATE
    )


def copied(array: Array) -> Array:
    buffer = buffer_for(array)
    fill(buffer, array)
    return read(buffer, array.shape)


def evaluated(array: Array) -> Array:
    """Work a lazy array out once, for this use and, where they can reach it, for later ones."""
    if not array.depth:
        return array
    result = copied(array)
    if array.region is current().region and isinstance(result, Table):
        result.version.owner = None
        array.element, array.depth, array.reads = result.element, 0, result.reads
    return result


def can_overwrite(array: Array, place: Hashable) -> bool:
    """Tell whether an array may be updated in place. One from outside the loop is needed again."""
    owner = array.version.owner if isinstance(array, Table) else None
    return owner is not None and owner is innermost_loop() and place not in current().copied


def taken(array: Array, place: Hashable) -> Buffer:
    """Return a buffer that holds an array and may be written: its own if possible, else a copy."""
    if isinstance(array, Table) and can_overwrite(array, place):
        assign([array.buffer], [array])
        current().overwritten[array.version] = place
        return array.buffer
    buffer = buffer_for(array)
    fill(buffer, array)
    return buffer


def assign(buffers: Sequence[Buffer], arrays: Sequence[Array]) -> None:
    """Store arrays as if all at once. They may read the buffers that they replace."""
    writes: list[tuple[Buffer, Scalar | int, Scalar]] = []
    by_shape: dict[Shape, dict[Buffer, Array]] = defaultdict(dict)
    shapes = {buffer: array.shape for buffer, array in zip(buffers, arrays, strict=True)}
    for buffer, array in zip(buffers, arrays, strict=True):
        if isinstance(array, Table) and array.buffer is buffer:
            array.check_current()
            writes += [(buffer, *write) for write in array.writes]
        elif is_loose(array.size):
            writes += [(buffer, *element) for element in enumerate(array.elements())]
        else:
            clashes = [x for x in array.reads if x in shapes]
            is_safe = all(array.reads[x] and shapes[x] == array.shape for x in clashes)
            by_shape[array.shape][buffer] = array if is_safe else copied(array)
    for group in by_shape.values():
        _fill_together(group)
    for buffer, position, value in writes:
        buffer.store(value, position)


def fold(
    count: int, first: Sequence[Scalar], step: Callable[[list[Scalar], Scalar], list[Scalar]]
) -> list[Scalar]:
    """Return `values = step(values, i)` after each `i` from 1 to `count - 1`, in order."""
    if count <= current().unrolled:
        return functools.reduce(step, map(constant, range(1, count)), list(first))
    variables = [taken(of(value), None) for value in first]
    with repeat(count - 1) as counter:
        assign(variables, [of(x) for x in step([x.load() for x in variables], counter + 1)])
    return [variable.load() for variable in variables]
