"""The two forms that an array takes in a scalar program: loose cells, or a table in memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

MOST_CELLS = 160

Cells = np.ndarray  # of objects, each a traced scalar


class UnsupportedError(Exception):
    """The function does something that has no scalar form here."""


class WholeArrayError(UnsupportedError):
    """The function uses all of an input that was taken for a table."""

    def __init__(self, source: int) -> None:
        super().__init__(f"input {source} is used whole")
        self.source = source


def build(shape: tuple[int, ...], cell_at: Callable[[tuple[int, ...]], Any]) -> Cells:
    """Return the cells of an array, given each one's value."""
    if np.prod(shape) > MOST_CELLS:
        raise UnsupportedError(f"an array of shape {shape} is too large to take apart")
    cells = np.empty(shape, object)
    for position in np.ndindex(shape):
        cells[position] = cell_at(position)
    return cells


def each(function: Callable[..., Any], *operands: Cells) -> Cells:
    """Apply a scalar function cell by cell, with broadcasting."""
    spread = np.broadcast_arrays(*operands)
    return build(spread[0].shape, lambda at: function(*(cells[at] for cells in spread)))


def literal(atom: Any) -> np.ndarray:
    """Return a constant of a traced function, in the dtype that it had there."""
    return np.asarray(atom.val, atom.aval.dtype)


def from_list(scalars: Any, shape: tuple[int, ...]) -> Cells:
    remaining = iter(scalars)
    return build(shape, lambda _: next(remaining))


def choose(condition: Array | None, chosen: Array, otherwise: Array) -> Array:
    """Select between scalars, or keys. A condition of None always holds."""
    if condition is None or chosen is otherwise:
        return chosen
    return jax.tree.map(lambda *both: lax.select(condition, *both), chosen, otherwise)


def read_at(buffer: Array, addresses: Array) -> Array:
    """Read a flat buffer at addresses of shape [..., 1], with no handling of negative ones."""
    elements = lax.GatherDimensionNumbers((), (0,), (0,))
    return lax.gather(buffer, addresses, elements, (1,), mode="promise_in_bounds")


class Row(NamedTuple):
    """Values for cells that follow each other in a flat buffer."""

    at: Array
    cells: list[Array]

    @classmethod
    def in_slot(cls, slot: Array, cells: list[Array]) -> "Row":
        """Place the cells of one array in a buffer that holds many such."""
        return cls(slot * np.uint32(len(cells)), cells)

    def one_by_one(self) -> list[tuple[Array, Array]]:
        return [(self.at + np.uint32(i), cell) for i, cell in enumerate(self.cells)]


def written(buffer: Array, rows: Iterable[Row]) -> Array:
    """Write rows into a flat buffer, one scalar after another."""
    for at, value in (pair for row in rows for pair in row.one_by_one()):
        update = lax.expand_dims(value, [0])
        buffer = lax.dynamic_update_slice(buffer, update, [at], allow_negative_indices=False)
    return buffer


class Index(NamedTuple):
    """A position in a table. Those that share a corner are known to be neighbours."""

    corner: Array
    shift: int

    def flat(self) -> Array:
        return lax.add(self.corner, np.uint32(self.shift))


class Write(NamedTuple):
    at: Index
    value: Array


@dataclass(frozen=True, eq=False)
class Table:
    """One life's stretch of a flat buffer, and the writes that it has not yet received.

    Holding the writes back until the step ends means that the buffer is never needed in two
    versions, so it is never copied.
    """

    source: int  # which input this is; -1 for a constant
    shape: tuple[int, ...]
    buffer: Any
    base: Array | None  # where this life's stretch begins; None if all lives share it
    writes: tuple[Write, ...] = ()

    def address(self, index: Index) -> Array:
        return index.flat() if self.base is None else lax.add(self.base, index.flat())

    def read(self, index: Index) -> Array:
        value = read_at(self.buffer, lax.expand_dims(self.address(index), [0]))
        for write in self.writes:
            if write.at.corner is not index.corner:
                value = choose(lax.eq(write.at.flat(), index.flat()), write.value, value)
            elif write.at.shift == index.shift:
                value = write.value
        return value

    def update(self, index: Index, change: Callable[[Array], Array]) -> "Table":
        return replace(self, writes=(*self.writes, Write(index, change(self.read(index)))))

    def rows(self) -> list[Row]:
        """Return the writes, with each run of neighbours as one row."""
        rows: list[Row] = []
        last = None
        for at, value in self.writes:
            if not (last and last.corner is at.corner and last.shift + 1 == at.shift):
                rows.append(Row(self.address(at), []))
            rows[-1].cells.append(value)
            last = at
        return rows

    def where(self, condition: Array, otherwise: "Table") -> "Table":
        """Select between two versions of a table, by masking the writes in which they differ."""
        if otherwise.buffer is not self.buffer:
            raise WholeArrayError(self.source)
        pairs = zip(self.writes, otherwise.writes, strict=False)
        common = sum(ours is theirs for ours, theirs in pairs)
        table = replace(self, writes=self.writes[:common])
        for version, holds in ((self, condition), (otherwise, jnp.logical_not(condition))):
            for index, value in version.writes[common:]:
                masked = Write(index, choose(holds, value, table.read(index)))
                table = replace(table, writes=(*table.writes, masked))
        return table


Value = Cells | Table


def as_cells(value: Value) -> Cells:
    if isinstance(value, Table):
        raise WholeArrayError(value.source)
    return value
