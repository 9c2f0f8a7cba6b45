"""Scalar forms of the operations that read or write at a computed position."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from jaxsurv._compiler.values import (
    MOST_CELLS,
    Cells,
    Index,
    Table,
    UnsupportedError,
    Value,
    WholeArrayError,
    as_cells,
    build,
    choose,
    each,
)

Position = tuple[int, ...]
_CHECKED = lax.GatherScatterMode.FILL_OR_DROP


@dataclass(frozen=True)
class Window:
    """A block of an array whose corner is known only at run time."""

    shape: Position
    corner: Array  # flat index, moved in to keep the block inside the array
    room: list[int]  # how far the corner can move along each axis
    inside: Array | None  # whether it needed no moving, where that matters

    @classmethod
    def at(
        cls, shape: Position, sizes: Sequence[int], starts: dict[int, Any], checked: bool = False
    ) -> "Window":
        corner: Any = np.uint32(0)
        inside = None
        room = [shape[axis] - sizes[axis] if axis in starts else 0 for axis in range(len(shape))]
        for axis, start in starts.items():
            dtype = start.dtype if start.dtype.itemsize >= 4 else np.dtype(np.int32)
            start = lax.convert_element_type(start, dtype)
            moved = lax.clamp(dtype.type(0), start, dtype.type(room[axis]))
            if room[axis]:
                stride = np.uint32(np.prod(shape[axis + 1 :]))
                corner = lax.add(
                    corner, lax.mul(lax.convert_element_type(moved, np.uint32), stride)
                )
            if checked:
                fits = lax.eq(moved, start)
                inside = fits if inside is None else lax.bitwise_and(inside, fits)
        return cls(shape, corner, room, inside)

    def read(self, value: Value, offset: Position) -> Array:
        shift = _flat(offset, self.shape)
        if isinstance(value, Table):
            return value.read(Index(self.corner, shift))
        result = value.flat[shift]
        for corner in self._corners()[1:]:
            result = choose(self._is_at(corner), value.flat[corner + shift], result)
        return result

    def update(self, value: Value, offset: Position, change: Callable[[Array], Array]) -> Value:
        def guarded(old: Array) -> Array:
            return choose(self.inside, change(old), old)

        shift = _flat(offset, self.shape)
        if isinstance(value, Table):
            return value.update(Index(self.corner, shift), guarded)
        cells = value.flatten()
        for corner in self._corners():
            old = cells[corner + shift]
            cells[corner + shift] = choose(self._is_at(corner), guarded(old), old)
        return cells.reshape(self.shape)

    def _corners(self) -> list[int]:
        """Return every value that the corner can take, to select among loose cells."""
        if np.prod(self.shape) > MOST_CELLS:
            raise UnsupportedError(f"indexing a computed array of shape {self.shape}")
        return [_flat(at, self.shape) for at in np.ndindex(*(free + 1 for free in self.room))]

    def _is_at(self, corner: int) -> Array:
        return lax.eq(self.corner, np.uint32(corner))


def _flat(position: Position, shape: Position) -> int:
    return int(np.ravel_multi_index(position, shape)) if shape else 0


def _window_at(shape: Position, sizes: Position, starts: Sequence[Value]) -> Window:
    return Window.at(shape, sizes, {axis: as_cells(x).item() for axis, x in enumerate(starts)})


def dynamic_slice(operand: Value, *starts: Value, slice_sizes: Position) -> Cells:
    window = _window_at(operand.shape, slice_sizes, starts)
    return build(slice_sizes, functools.partial(window.read, operand))


def dynamic_update_slice(operand: Value, update: Value, *starts: Value) -> Value:
    window = _window_at(operand.shape, update.shape, starts)
    for offset, new in np.ndenumerate(as_cells(update)):
        operand = window.update(operand, offset, lambda _, new=new: new)  # type: ignore[misc]
    return operand


def _blocks(
    shape: Position, indices: Value, blocks_shape: Position, dimensions: Any, mode: Any
) -> Iterator[tuple[Position, Window, Position]]:
    """For each cell that a gather reads or a scatter writes, yield its window and its offset."""
    block_axes, collapsed, indexed_axes, batch_axes, _ = dimensions
    if batch_axes or np.prod(blocks_shape) > MOST_CELLS:
        raise UnsupportedError("batched or large indexing")
    kept = [axis for axis in range(len(shape)) if axis not in collapsed]

    def in_operand(along_block: Position, default: int) -> Position:
        values = dict(zip(kept, (along_block[axis] for axis in block_axes), strict=True))
        return tuple(values.get(axis, default) for axis in range(len(shape)))

    @functools.cache
    def window(which: Position) -> Window:
        starts = dict(zip(indexed_axes, as_cells(indices)[which], strict=True))
        return Window.at(shape, in_operand(blocks_shape, 1), starts, checked=mode == _CHECKED)

    for position in np.ndindex(blocks_shape):
        which = tuple(i for axis, i in enumerate(position) if axis not in block_axes)
        yield position, window(which), in_operand(position, 0)


def gather(operand: Value, indices: Value, out: Any, params: dict[str, Any]) -> Cells:
    cells = {}
    blocks = _blocks(operand.shape, indices, out.shape, params["dimension_numbers"], params["mode"])
    for position, window, offset in blocks:
        cells[position] = window.read(operand, offset)
        if window.inside is not None:
            fill: Any = np.array(params["fill_value"], out.dtype)
            cells[position] = choose(window.inside, cells[position], fill)
    return build(out.shape, cells.__getitem__)


def scatter(
    combine: Callable[[Array, Array], Array],
    operand: Value,
    indices: Value,
    updates: Value,
    params: dict[str, Any],
) -> Value:
    new = as_cells(updates)
    mode = params["mode"] if params["mode"] == lax.GatherScatterMode.CLIP else _CHECKED  # as in XLA
    blocks = _blocks(operand.shape, indices, new.shape, params["dimension_numbers"], mode)
    for position, window, offset in blocks:
        operand = window.update(operand, offset, functools.partial(combine, new[position]))
    return operand


def select(condition: Value, *cases: Value) -> Value:
    """Select cell by cell, or between two versions of a table on a single condition."""
    if len(cases) == 2 and isinstance(cases[0], Table) and isinstance(cases[1], Table):
        if any(as_cells(condition).strides):  # not one scalar, broadcast
            raise WholeArrayError(cases[0].source)
        holds = lax.convert_element_type(as_cells(condition).flat[0], bool)
        return cases[1].where(holds, cases[0])

    def pick(which: Array, *options: Array) -> Array:
        same = all(option is options[0] for option in options)
        return (
            options[0] if same else jax.tree.map(functools.partial(lax.select_n, which), *options)
        )

    return each(pick, *map(as_cells, (condition, *cases)))
