"""Two ways to step a tile: some of the lives in a pool, named by their slots."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv.engine.lanes import codegen, scalarize
from jaxsurv.engine.lanes.values import (
    MOST_CELLS,
    Table,
    UnsupportedError,
    Value,
    WholeArrayError,
    Write,
    as_cells,
    from_list,
    read_at,
)

StepFunction = Callable[[Any, Any], Any]  # (what all lives share, one life) -> that life

_ALWAYS_CELLS = 4
_log = logging.getLogger("jaxsurv")


class Tiles(Protocol):
    def load(self, pool: Any, slots: Array) -> Any:
        """Return a tile of the lives in some slots."""

    def step(self, shared: Any, tile: Any, slots: Array) -> Any:
        """Advance a tile by one step."""

    def view(self, tile: Any) -> Any:
        """Return the tile's lives as one pytree, in which tables may be missing."""

    def store(self, pool: Any, tile: Any, slots: Array) -> Any:
        """Put a tile back."""


class ArrayTiles:
    """Maps the step as it stands, on a copy of the lives."""

    def __init__(self, step: StepFunction) -> None:
        self._step = jax.vmap(step, in_axes=(None, 0))

    def load(self, pool: Any, slots: Array) -> Any:
        return jax.tree.map(lambda leaf: leaf[slots], pool)

    def step(self, shared: Any, tile: Any, slots: Array) -> Any:
        return self._step(shared, tile)

    def view(self, tile: Any) -> Any:
        return tile

    def store(self, pool: Any, tile: Any, slots: Array) -> Any:
        return jax.tree.map(
            lambda old, new: old.at[slots].set(new, unique_indices=True), pool, tile
        )


class ScalarTiles:
    """Maps the step's scalar form. Small arrays travel as loose cells; tables stay in the pool.

    A tile has one entry for each leaf of a life: a list of vectors, or the pool's flat buffer.
    With `one_kernel`, the operations are those that `codegen.as_one_kernel` needs.
    """

    def __init__(self, step: StepFunction, shared: Any, life: Any, one_kernel: bool) -> None:
        self._one_kernel = one_kernel
        self._life = jax.tree.leaves(life)
        self._structure: Any = jax.tree.structure(life)
        self._leaves = self._life + jax.tree.leaves(shared)
        if any(jax.dtypes.issubdtype(x.dtype, jax.dtypes.extended) for x in self._leaves):
            raise UnsupportedError("keys in the state")
        self._traced = jax.make_jaxpr(lambda life, shared: step(shared, life))(life, shared)
        self._tables = {i for i, leaf in enumerate(self._leaves) if leaf.size > _ALWAYS_CELLS}
        while not self._try_tables():
            pass

    def _try_tables(self) -> bool:
        """Trace the scalar form, or else give up one table that turns out to be used whole."""
        inputs = [
            jax.ShapeDtypeStruct((leaf.size,), leaf.dtype)
            if i in self._tables
            else [jax.ShapeDtypeStruct((), leaf.dtype)] * leaf.size
            for i, leaf in enumerate(self._leaves)
        ]
        try:
            jax.eval_shape(lambda *args: self._scalar_step(*args), inputs, np.uint32(0))
        except WholeArrayError as error:
            if error.source not in self._tables or self._leaves[error.source].size > MOST_CELLS:
                raise
            self._tables.remove(error.source)
            return False
        return True

    def _scalar_step(self, inputs: list[Any], slot: Array) -> list[list[Any]]:
        """Return, for each leaf of one life, its new cells or the writes to it."""
        values: list[Value] = []
        for i, (leaf, given) in enumerate(zip(self._leaves, inputs, strict=True)):
            base = slot * np.uint32(leaf.size) if i < len(self._life) else None
            is_table = i in self._tables
            values.append(
                Table(i, leaf.shape, given, base) if is_table else from_list(given, leaf.shape)
            )
        results: list[list[Any]] = []
        for i, result in enumerate(scalarize.evaluate(self._traced, values)):
            if i not in self._tables:
                results.append(list(as_cells(result).flat))
            elif isinstance(result, Table) and result.source == i:
                results.append([Write(result.address(at), value) for at, value in result.writes])
            else:
                raise WholeArrayError(i)
        return results

    def _tuned_step(self, inputs: list[Any], slot: Array) -> tuple[list[list[Any]], list[Array]]:
        if not self._one_kernel:
            return self._scalar_step(inputs, slot), []
        program, shape = jax.make_jaxpr(self._scalar_step, return_shape=True)(inputs, slot)
        results, reads = codegen.run_storing(program, *jax.tree.leaves(inputs), slot)
        return jax.tree.unflatten(jax.tree.structure(shape), results), reads

    def _write(self, buffers: Any, writes: Any, after: Sequence[Array] = ()) -> list[Array]:
        if self._one_kernel:
            return codegen.write_in_a_loop(buffers, writes, after)
        return [
            functools.reduce(_scatter, buffer_writes, buffer)
            for buffer, buffer_writes in zip(buffers, writes, strict=True)
        ]

    def _addresses(self, i: int, slots: Array) -> list[Array]:
        size = self._life[i].size
        return [slots * np.uint32(size) + np.uint32(cell) for cell in range(size)]

    def load(self, pool: Any, slots: Array) -> list[Any]:
        buffers = [leaf.reshape(-1) for leaf in jax.tree.leaves(pool)]
        read = codegen.apart(read_at) if self._one_kernel else read_at
        return [
            buffer
            if i in self._tables
            else [read(buffer, at[:, None]) for at in self._addresses(i, slots)]
            for i, buffer in enumerate(buffers)
        ]

    def step(self, shared: Any, tile: list[Any], slots: Array) -> list[Any]:
        flat = [leaf.reshape(-1) for leaf in jax.tree.leaves(shared)]
        inputs = tile + [x if i in self._tables else list(x) for i, x in enumerate(flat, len(tile))]
        axes = [0 if i < len(tile) and i not in self._tables else None for i in range(len(inputs))]
        results, reads = jax.vmap(self._tuned_step, in_axes=(axes, 0))(inputs, slots)
        tables = [i for i in range(len(tile)) if i in self._tables]
        if not self._one_kernel:  # finish reading before writing, or XLA copies the tables
            tile, results = jax.lax.optimization_barrier((tile, results))
        written = self._write([tile[i] for i in tables], [results[i] for i in tables], reads)
        buffers = dict(zip(tables, written, strict=True))
        return [buffers.get(i, cells) for i, cells in enumerate(results)]

    def view(self, tile: list[Any]) -> Any:
        return self._structure.unflatten(
            None
            if i in self._tables or not cells
            else jnp.stack(cells, axis=-1).reshape(-1, *leaf.shape)
            for i, (leaf, cells) in enumerate(zip(self._life, tile, strict=True))
        )

    def store(self, pool: Any, tile: list[Any], slots: Array) -> Any:
        leaves = jax.tree.leaves(pool)
        loose = [i for i in range(len(tile)) if i not in self._tables]
        writes = [list(map(Write, self._addresses(i, slots), tile[i])) for i in loose]
        written = self._write([leaves[i].reshape(-1) for i in loose], writes)
        buffers = dict(zip(loose, written, strict=True))
        return self._structure.unflatten(
            buffers.get(i, tile[i]).reshape(leaf.shape) for i, leaf in enumerate(leaves)
        )


def _scatter(buffer: Array, write: Write) -> Array:
    return buffer.at[write.at].set(write.value, mode="promise_in_bounds", unique_indices=True)


def tiles_for(step: StepFunction, shared: Any, life: Any, one_kernel: bool) -> Tiles:
    """Return the fastest way to run a step, given the shapes of its arguments."""
    try:
        return ScalarTiles(step, shared, life, one_kernel)
    except Exception as reason:  # an error of the step's own is raised again when it is mapped
        _log.info("this step runs on whole arrays, because of: %s", reason)
        return ArrayTiles(step)
