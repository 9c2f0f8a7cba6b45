"""Two ways to step a tile: some of the lives in a pool, named by their slots."""

import functools
import logging
from collections.abc import Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._compiler import codegen, memory, stages
from jaxsurv._compiler.step import ScalarStep, StepFunction
from jaxsurv._compiler.values import Row, UnsupportedError, read_at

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

    def __init__(self, form: ScalarStep, one_kernel: bool) -> None:
        self.form, self._one_kernel = form, one_kernel
        small = [i for i in sorted(form.tables) if memory.fits_cache(form.leaves[i])]
        self._cached = small if one_kernel else []

    def _tuned_step(self, inputs: list[Any], slot: Array) -> tuple[list[list[Any]], list[Array]]:
        if not self._one_kernel:
            return self.form(inputs, slot), []
        program, shape = jax.make_jaxpr(self.form, return_shape=True)(inputs, slot)
        cached = [inputs[i] for i in self._cached]
        results, reads = stages.run_storing(program, jax.tree.leaves((inputs, slot)), cached)
        return jax.tree.unflatten(jax.tree.structure(shape), results), reads

    def _write(self, buffers: Any, writes: Any, after: Sequence[Array] = ()) -> list[Array]:
        if self._one_kernel:
            return memory.write(buffers, writes, after)
        return [
            functools.reduce(_scatter, buffer_writes, buffer)
            for buffer, buffer_writes in zip(buffers, writes, strict=True)
        ]

    def load(self, pool: Any, slots: Array) -> list[Any]:
        buffers = [leaf.reshape(-1) for leaf in jax.tree.leaves(pool)]
        read = codegen.apart(read_at) if self._one_kernel else read_at
        for i, (buffer, leaf) in enumerate(zip(buffers, self.form.life, strict=True)):
            if i in self._cached:
                slots = memory.fetched(buffer, leaf.size, slots)
        return [
            buffer
            if i in self.form.tables
            else [read(buffer, at[:, None]) for at in self.form.addresses(i, slots)]
            for i, buffer in enumerate(buffers)
        ]

    def step(self, shared: Any, tile: list[Any], slots: Array) -> list[Any]:
        flat = [leaf.reshape(-1) for leaf in jax.tree.leaves(shared)]
        whole = self.form.tables
        inputs = tile + [x if i in whole else list(x) for i, x in enumerate(flat, len(tile))]
        axes = [0 if i < len(tile) and i not in whole else None for i in range(len(inputs))]
        results, reads = jax.vmap(self._tuned_step, in_axes=(axes, 0))(inputs, slots)
        tables = [i for i in range(len(tile)) if i in whole]
        if not self._one_kernel:  # finish reading before writing, or XLA copies the tables
            tile, results = jax.lax.optimization_barrier((tile, results))
        written = self._write([tile[i] for i in tables], [results[i] for i in tables], reads)
        buffers = dict(zip(tables, written, strict=True))
        return [buffers.get(i, cells) for i, cells in enumerate(results)]

    def view(self, tile: list[Any]) -> Any:
        return self.form.structure.unflatten(
            None if i in self.form.tables else jnp.stack(cells, axis=-1).reshape(-1, *leaf.shape)
            for i, (leaf, cells) in enumerate(zip(self.form.life, tile, strict=True))
        )

    def store(self, pool: Any, tile: list[Any], slots: Array) -> Any:
        leaves = jax.tree.leaves(pool)
        loose = [i for i in range(len(tile)) if i not in self.form.tables]
        writes = [[Row.in_slot(slots, tile[i])] for i in loose]
        written = self._write([leaves[i].reshape(-1) for i in loose], writes)
        buffers = dict(zip(loose, written, strict=True))
        return self.form.structure.unflatten(
            buffers.get(i, tile[i]).reshape(leaf.shape) for i, leaf in enumerate(leaves)
        )


def _scatter(buffer: Array, row: Row) -> Array:
    for at, value in row.one_by_one():
        buffer = buffer.at[at].set(value, mode="promise_in_bounds", unique_indices=True)
    return buffer


def tiles_for(step: StepFunction, shared: Any, life: Any, one_kernel: bool) -> Tiles:
    """Return the fastest way to run a step, given the shapes of its arguments."""
    try:
        return ScalarTiles(ScalarStep(step, shared, life), one_kernel)
    except UnsupportedError as reason:
        _log.info("this step runs on whole arrays, because of: %s", reason)
        return ArrayTiles(step)
