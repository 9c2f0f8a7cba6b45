"""The compiled functions that start, advance and read a block of lives."""

import functools
import hashlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv.engine import life as one
from jaxsurv.engine.lanes import ScalarTiles, codegen, tiles_for
from jaxsurv.engine.layout import layout_for, size_in_bytes
from jaxsurv.engine.life import Ledger, Life, Setting, Status, Step
from jaxsurv.engine.streams import life_key


class Options(NamedTuple):
    trace: bool = False
    tables: bool = False
    wide: bool = False  # step many blocks at once, as suits a GPU


class Slot(NamedTuple):
    life: Life
    last: Step | None  # kept only for a trace


class Span(NamedTuple):
    """A stretch of time, recorded at each multiple of `stride` and at its end."""

    start: Any
    stop: Any
    stride: Any


class Progress(NamedTuple):
    status: Array  # [capacity]
    sums: Array  # [points, 4]: budget, pairs tried, and their squares, over the living
    trace: Step | None  # [points, capacity]
    tile_steps: Array  # the work done


_State = tuple[Slot, Array, Step | None]  # a pool, sums lane by lane, and a trace
_FIRST_LEG = 48


class _Leg(NamedTuple):
    """The part of a span between two refills of the tiles."""

    state: _State
    start: Array
    length: Array
    tile_steps: Array


class Program:
    """Serves every setting that has the same structure and shapes, at any horizon and size."""

    def __init__(self, setting: Setting, options: Options) -> None:
        self.options = options
        self._setting = setting
        self.slot = jax.eval_shape(self._newborn, setting, np.zeros(2, np.uint32), np.int32(0))
        self.report_shapes = jax.eval_shape(self._reports, setting, self.slot.life)
        shared = (setting, jax.ShapeDtypeStruct((), np.int32))
        self._tiles = tiles_for(self._step, shared, self.slot, one_kernel=not options.wide)
        self.scalar = isinstance(self._tiles, ScalarTiles)
        self.life_bytes = size_in_bytes(self.slot)
        self.layout = layout_for(self.life_bytes, self.scalar, options.wide, options.trace)
        records = self.layout.points * (32 + size_in_bytes(self.slot.last))
        self.block_bytes = self.layout.capacity * (self.life_bytes + records) + size_in_bytes(
            setting
        )

        self.pace = math.inf  # seconds for one step of one tile, as last measured
        self._one_kernel = self.scalar and not options.wide
        self.empty = jax.jit(self._empty, static_argnums=0)
        self.begin = self._compile(self._begin, in_axes=(0, 0, None, 0, None), donate_argnums=0)
        self.advance = self._compile(self._advance, in_axes=(0, 0, None, None), donate_argnums=0)
        self.report = self._compile(jax.vmap(self._reports, (None, 0)), in_axes=0)

    @functools.cached_property
    def digest(self) -> str:
        """A hash of what the program computes, users' functions included."""

        def first_step(setting: Setting, seed: Array, number: Array) -> Any:
            slot = self._step((setting, number), self._newborn(setting, seed, number))
            return slot, self._reports(setting, slot.life)

        code = jax.jit(first_step).lower(self._setting, np.zeros(2, np.uint32), np.int32(0))
        return hashlib.sha256(code.as_text().encode()).hexdigest()

    def _compile(self, function: Callable[..., Any], in_axes: Any, **options: Any) -> Any:
        if self.options.wide:
            return jax.jit(jax.vmap(function, in_axes), **options)
        tuning = codegen.compiler_options(self._one_kernel and function == self._advance)
        return jax.jit(function, compiler_options=tuning, **options)

    def _newborn(self, setting: Setting, seed: Array, number: Array) -> Slot:
        life = one.begin(setting, life_key(seed, number))
        status = jnp.where(number < 0, jnp.int32(Status.ABSENT.value), life.ledger.status)
        life = life._replace(ledger=life.ledger._replace(status=status))
        if not self.options.trace:
            return Slot(life, None)
        row = jax.eval_shape(one.advance, setting, life, np.int32(0))[1]
        return Slot(life, jax.tree.map(lambda column: jnp.zeros(column.shape, column.dtype), row))

    def _step(self, shared: tuple[Setting, Array], slot: Slot) -> Slot:
        life, row = one.advance(shared[0], slot.life, shared[1], freeze=bool(self.report_shapes))
        return Slot(life, row if self.options.trace else None)

    def _reports(self, setting: Setting, life: Life) -> dict[str, Array]:
        return one.reports(setting, life, self.options.tables)

    def _empty(self, leading: tuple[int, ...]) -> Slot:
        return jax.tree.map(lambda leaf: jnp.zeros(leading + leaf.shape, leaf.dtype), self.slot)

    def _begin(
        self, pool: Slot, setting: Setting, seed: Array, numbers: Array, tiles: tuple[Any, Any]
    ) -> tuple[Slot, Array]:
        """Fill a range of tiles with the lives of these numbers; -1 stands for none."""
        lanes = self.layout.lanes

        def fill(tile: Array, pool: Slot) -> Slot:
            own = lax.dynamic_slice_in_dim(numbers, tile * lanes, lanes)
            born = jax.vmap(self._newborn, (None, None, 0))(setting, seed, own)
            put = functools.partial(
                lax.dynamic_update_slice_in_dim, start_index=tile * lanes, axis=0
            )
            return jax.tree.map(put, pool, born)

        pool = lax.fori_loop(*tiles, fill, pool)
        return pool, pool.life.ledger.status

    def _advance(
        self, pool: Slot, setting: Setting, used: Array, span: Span
    ) -> tuple[Slot, Progress]:
        """Take the lives in the first `used` slots through a span of time."""
        lanes, points = self.layout.lanes, self.layout.points
        with jax.enable_x64():
            sums = jnp.zeros((points, 4, lanes), jnp.float64)
        trace = jax.tree.map(lambda leaf: jnp.zeros((points, *leaf.shape), leaf.dtype), pool.last)
        state = pool, sums, trace
        run = codegen.as_one_kernel(self._run_tiles) if self._one_kernel else self._run_tiles

        def alive_in(pool: Slot) -> Array:
            status = pool.life.ledger.status
            return (status == Status.ALIVE.value) & (jnp.arange(len(status)) < used)

        def refill_and_run(leg: _Leg) -> _Leg:
            slots, before = _living_first(alive_in(leg.state[0]))
            tiles, stop = -(-before // lanes), jnp.minimum(leg.start + leg.length, span.stop)
            state = run(leg.state, setting, slots, tiles, span, (leg.start, stop))
            after = alive_in(state[0]).sum(dtype=jnp.int32)
            length = _until_refill(stop - leg.start, before, after)
            tile_steps = leg.tile_steps + tiles * (stop - leg.start)
            return _Leg(state, jnp.where(after > 0, stop, span.stop), length, tile_steps)

        if self.options.wide or self.options.trace:  # lives keep their places
            slots, tiles = jnp.arange(self.layout.capacity, dtype=jnp.uint32), used // lanes
            state = run(state, setting, slots, tiles, span, (span.start, span.stop))
            tile_steps = tiles * (span.stop - span.start)
        else:
            first = _Leg(state, span.start, jnp.int32(_FIRST_LEG), jnp.int32(0))
            last = lax.while_loop(lambda leg: leg.start < span.stop, refill_and_run, first)
            state, tile_steps = last.state, last.tile_steps
        pool, sums, trace = state
        with jax.enable_x64():
            return pool, Progress(pool.life.ledger.status, sums.sum(axis=-1), trace, tile_steps)

    def _run_tiles(
        self, state: _State, setting: Setting, slots: Array, tiles: Array, span: Span, leg: Any
    ) -> _State:
        """Run one tile after another, from the start of a leg to its stop."""
        lanes, (start, stop) = self.layout.lanes, leg
        put = codegen.apart(_put) if self._one_kernel else _put

        def run_tile(index: Array, carry: _State) -> _State:
            pool, *records = carry
            own = lax.dynamic_slice_in_dim(slots, index * lanes, lanes)

            def step(time: Array, tile: Any) -> Any:
                return self._tiles.step((setting, time), tile, own)

            def run_to_point(point: Array, carry: tuple[Any, Array, Any]) -> Any:
                tile, sums, trace = carry
                since = jnp.maximum(point * span.stride, start)
                due = jnp.minimum((point + 1) * span.stride, span.stop)
                tile = lax.fori_loop(since, jnp.minimum(due, stop), step, tile)
                life, last = self._tiles.view(tile)
                row = point - span.start // span.stride
                trace = jax.tree.map(functools.partial(put, row, index * lanes), trace, last)
                return tile, _add_moments(sums, row, life.ledger, due <= stop), trace

            points = start // span.stride, (stop - 1) // span.stride + 1
            loaded = self._tiles.load(pool, own), *records
            tile, sums, trace = lax.fori_loop(*points, run_to_point, loaded)
            return self._tiles.store(pool, tile, own), sums, trace

        return lax.fori_loop(jnp.int32(0), tiles, run_tile, state)


def _living_first(alive: Array) -> tuple[Array, Array]:
    """Return the slots in order, those of the living first, and how many those are."""
    slots, count = jnp.arange(len(alive), dtype=jnp.int32), jnp.cumsum(alive, dtype=jnp.int32)
    places = jnp.where(alive, count - 1, count[-1] + slots - count)
    return slots.at[places].set(slots, unique_indices=True).astype(jnp.uint32), count[-1]


def _until_refill(length: Array, before: Array, after: Array) -> Array:
    """Balance the steps spent on ended lives against the cost of a refill, in steps."""
    cost = 8 + 4000 / (after + 1)
    ending_rate = (before - after + 0.1) / (before + 1) / length
    best = jnp.clip(jnp.sqrt(2 * cost / ending_rate), 1, 4.0 * jnp.maximum(length, _FIRST_LEG))
    return best.astype(jnp.int32)


def _put(row: Array, column: Array, into: Array, values: Array) -> Array:
    corner = (row, column, *[jnp.int32(0)] * (values.ndim - 1))
    return lax.dynamic_update_slice(into, values[None], corner)


def _add_moments(sums: Array, point: Array, ledger: Ledger, is_due: Array) -> Array:
    """Add in float64, so that the curves do not show in which order the lives were run."""
    alive = is_due & (ledger.status == Status.ALIVE.value)
    budget, tried = (jnp.where(alive, x, 0) for x in (ledger.balance.value, ledger.pairs_tried))
    with jax.enable_x64():
        budget, tried = budget.astype(jnp.float64), tried.astype(jnp.float64)
        for row, moment in enumerate([budget, tried, budget * budget, tried * tried]):
            corner = (point, np.int32(row), np.int32(0))
            total = lax.dynamic_slice(sums, corner, (1, 1, len(moment))) + moment
            sums = lax.dynamic_update_slice(sums, total, corner)
    return sums


def program_for(setting: Setting, options: Options) -> Program:
    """Return the program for a setting, built once."""
    leaves, structure = jax.tree.flatten(setting)
    shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    return _cached_program(structure, shapes, options, jax.enable_x64.value)


@functools.lru_cache(maxsize=64)
def _cached_program(structure: Any, shapes: Any, options: Options, x64: bool) -> Program:
    return Program(structure.unflatten(jax.ShapeDtypeStruct(*leaf) for leaf in shapes), options)
