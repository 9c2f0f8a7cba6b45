"""Reads and writes of a tile's tables, as a CPU does them best: one lane after another."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxsurv._compiler.codegen import apart, stored
from jaxsurv._compiler.values import Row, read_at

_SHORTEST_ROW, _LONGEST_ROW = 3, 8  # cells that one loop over the lanes copies
_READS, _WRITES = 16, 96  # rows and scalars in one turn of a loop

_CACHE_LINE, _LARGEST_CACHED = 64, 8192  # bytes

_slice = functools.partial(lax.dynamic_slice, allow_negative_indices=False)
_update = functools.partial(lax.dynamic_update_slice, allow_negative_indices=False)

Lane = tuple[Array, np.uint32]  # a group of lanes, and a place in it


def _lane_by_lane(
    visit: Callable[[Array, Lane, Any], Array],
    targets: list[Array],
    vectors: list[Any],
    group: int,
    first: Array,
) -> list[Array]:
    """Apply `target = visit(target, lane, its vectors at that lane)`, a group of lanes a turn."""
    groups = jax.tree.map(lambda vector: vector.reshape(-1, group), vectors)

    @apart  # for each target, or XLA sees work for several threads
    def visit_group(target: Array, number: Array, groups: Any) -> Array:
        for lane in ((number, place) for place in np.arange(group, dtype=np.uint32)):
            scalars = [_slice(x, lane, (1, 1)).reshape(()) for x in jax.tree.leaves(groups)]
            target = visit(target, lane, jax.tree.unflatten(jax.tree.structure(groups), scalars))
        return target

    def turn(carry: tuple[Array, list[Array]], _: None) -> tuple[Any, None]:
        number, pairs = carry[0], zip(carry[1], groups, strict=True)
        return (number + 1, [visit_group(x, number, own) if own else x for x, own in pairs]), None

    return lax.scan(turn, (first, targets), length=len(jax.tree.leaves(groups)[0]))[0][1]


def _group(lanes: int, at_most: int) -> int:
    # At least two groups, or the loop and what it waits for are optimised away.
    return math.gcd(max(1, lanes // 2), 2 ** int(math.log2(max(1, at_most))))


def _zero_after(values: Sequence[Array]) -> Array:
    """Return a 0 that XLA cannot have before it has the values."""
    numbers = (value.ravel()[0].astype(np.uint32) for value in values)
    return functools.reduce(lax.min, numbers, stored(jnp.uint32(0)))


def fits_cache(table: Any) -> bool:
    """Tell whether a core's cache holds such a table, even if each life in a tile has one."""
    return table.size * table.dtype.itemsize <= _LARGEST_CACHED


def fetched(buffer: Array, size: int, slots: Array) -> Array:
    """Return the slots, once their tables have been brought into the cache.

    Read in order they stream in, whereas a life that comes upon them waits for each line in turn.
    """
    lines = np.arange(0, size, _CACHE_LINE // buffer.itemsize, dtype=np.uint32)
    at = slots[:, None] * np.uint32(size) + lines
    return slots + _zero_after([apart(read_at)(buffer, at.reshape(-1, 1))])


def read_row(buffer: Array, at: Array, length: int, cached: bool) -> list[Array]:
    """Return the cells that begin at an address of shape [1], for use under one `vmap`."""
    if length > _LONGEST_ROW:
        head = read_row(buffer, at, _LONGEST_ROW, cached)
        return head + read_row(buffer, at + _LONGEST_ROW, length - _LONGEST_ROW, cached)
    if length < _SHORTEST_ROW:
        return [apart(read_at)(buffer, at + cell) for cell in range(length)]
    if not cached:  # reading a cell for all lanes waits for all their misses at once
        at += _zero_after([apart(read_at)(buffer, at)])
    return _copy_row(buffer, at[0], length)


def _copy_row(buffer: Array, at: Array, length: int) -> list[Array]:
    whole = np.dtype(np.uint32) if buffer.dtype == np.float32 else buffer.dtype  # moves faster

    def cells(buffer: Array, start: Array) -> Array:
        return _slice(buffer, [start], [length]).view(whole)

    def for_all_lanes(lanes: int, _: Any, buffer: Array, starts: Array) -> tuple[Any, Any]:
        def copy(columns: Array, lane: Lane, start: list[Array]) -> Array:
            return _update(columns, cells(buffer, *start)[:, None, None], (np.uint32(0), *lane))

        group = _group(lanes, _READS)
        columns = stored(jnp.zeros(length * lanes, whole)).reshape(length, -1, group)
        (columns,) = _lane_by_lane(copy, [columns], [[stored(starts)]], group, jnp.uint32(0))
        return list(stored(columns.reshape(length, lanes))), [True] * length

    row = custom_vmap(lambda *arguments: list(cells(*arguments)))
    row.def_vmap(for_all_lanes)
    return [cell.view(buffer.dtype) for cell in row(buffer, at)]


def _put(buffer: Array, _: Lane, rows: Sequence[Row]) -> Array:
    for at, cells in rows:
        buffer = _update(buffer, lax.concatenate([cell[None] for cell in cells], 0), [at])
    return buffer


def write(
    buffers: Sequence[Array], writes: Sequence[Sequence[Row]], after: Sequence[Array] = ()
) -> list[Array]:
    """Apply each buffer's writes in place, once the values `after` have been read."""
    if not any(writes):
        return list(buffers)
    writes = jax.tree.map(stored, writes)
    first = _zero_after(after)  # XLA copies a buffer unless the writes depend on the reads
    vectors = jax.tree.leaves(writes)
    group = _group(len(vectors[0]), _WRITES // len(vectors) if after else 1)
    return _lane_by_lane(_put, list(buffers), list(writes), group, first)
