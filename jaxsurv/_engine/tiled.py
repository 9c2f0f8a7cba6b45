"""The loop that takes a block of lives through a span of time, one tile after another."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._compiler import Tiles, codegen
from jaxsurv._engine.layout import Layout
from jaxsurv._engine.spans import SUMS, Leg, Progress, Sample, Slot, Span, in_legs
from jaxsurv._life.life import Setting, Step

_Records = tuple[Array, Step | None]  # sums and a trace
_State = tuple[Slot, _Records, Array]  # a pool, its records, and the steps of tiles so far

# What it costs to gather the living, in steps of one life: for each of them, mostly because its
# tables leave the cache, and once for all.
_GATHERING_EACH, _GATHERING_ALL = 25, 4000
_STRETCH = 16  # the most steps between two counts of the living


class _Stretch(NamedTuple):
    """Where a tile stands in its leg."""

    tile: Any
    records: _Records
    time: Array
    stop: Array
    wasted: Array  # steps taken by lives that had ended


@dataclass(frozen=True)
class TiledLoop:
    tiles: Tiles
    layout: Layout
    one_kernel: bool
    gathers: bool  # or else lives keep their places

    def advance(
        self, pool: Slot, setting: Setting, used: Array, span: Span
    ) -> tuple[Slot, Progress]:
        """Take the lives in the first `used` slots through a span of time."""
        lanes, capacity, points = self.layout.lanes, self.layout.capacity, self.layout.points
        with jax.enable_x64():
            sums = jnp.zeros((points, SUMS), jnp.float64)
        trace = jax.tree.map(lambda leaf: jnp.zeros((points, *leaf.shape), leaf.dtype), pool.last)
        run_tiles = codegen.as_one_kernel(self._run_tiles) if self.one_kernel else self._run_tiles

        def alive_in(state: _State) -> Array:
            return state[0].life.ledger.alive & (jnp.arange(capacity) < used)

        def run(state: _State, leg: Leg) -> tuple[_State, Array]:
            tiles = -(-leg.living // lanes)
            pool, records, stop = run_tiles(*state[:2], setting, tiles, leg, span)
            return (pool, records, state[2] + tiles * (stop - leg.start)), stop

        state = pool, (sums, trace), jnp.int32(0)
        if self.gathers:
            state, _ = in_legs(run, state, alive_in, span)
        else:
            state, _ = run(state, Leg(jnp.arange(capacity, dtype=jnp.uint32), used, *span[:2]))
        pool, (sums, trace), tile_steps = state
        return pool, Progress(pool.life.ledger.status, sums, trace, tile_steps)

    def _run_tiles(
        self, pool: Slot, records: _Records, setting: Setting, tiles: Array, leg: Leg, span: Span
    ) -> tuple[Slot, _Records, Array]:
        """Run a leg. The first tile stops it for all once gathering would have paid for itself."""
        lanes = self.layout.lanes
        put = codegen.apart(_put) if self.one_kernel else _put

        def run_tile(index: Array, carry: tuple[Slot, _Records, Array]) -> Any:
            pool, records, stop = carry
            own = lax.dynamic_slice_in_dim(leg.slots, index * lanes, lanes)

            def step(time: Array, tile: Any) -> Any:
                return self.tiles.step((setting, time), tile, own)

            def run_stretch(was: _Stretch) -> _Stretch:
                due = span.point_after(was.time)
                time = jnp.minimum(jnp.minimum(due, was.stop), was.time + _STRETCH)
                tile = lax.fori_loop(was.time, time, step, was.tile)
                life, last = self.tiles.view(tile)
                (sums, trace), row = was.records, span.row_of(was.time)
                trace = jax.tree.map(functools.partial(put, row, index * lanes), trace, last)
                sums = _add(sums, row, Sample.of(life.ledger, time == due))
                now = was._replace(tile=tile, records=(sums, trace), time=time)
                if not self.gathers:
                    return now
                living = life.ledger.alive.sum(dtype=jnp.int32)
                wasted = was.wasted + (jnp.minimum(leg.living, lanes) - living) * (time - was.time)
                pays = wasted > _GATHERING_EACH * living + _GATHERING_ALL // tiles
                stops = (living == 0) | ((index == 0) & pays)
                return now._replace(stop=jnp.where(stops, time, was.stop), wasted=wasted)

            first = _Stretch(self.tiles.load(pool, own), records, leg.start, stop, jnp.int32(0))
            last = lax.while_loop(lambda now: now.time < now.stop, run_stretch, first)
            stop = jnp.where(index == 0, last.stop, stop)
            return self.tiles.store(pool, last.tile, own), last.records, stop

        return lax.fori_loop(jnp.int32(0), tiles, run_tile, (pool, records, leg.stop))


def _put(row: Array, column: Array, into: Array, values: Array) -> Array:
    corner = (row, column, *[jnp.int32(0)] * (values.ndim - 1))
    return lax.dynamic_update_slice(into, values[None], corner)


def _sum(terms: Array) -> Array:
    """Add a power of two of terms by halves, which unlike a running total is vectorised."""
    while len(terms) > 8:
        terms = terms[: len(terms) // 2] + terms[len(terms) // 2 :]
    return terms.sum()


def _add(sums: Array, point: Array, sample: Sample) -> Array:
    """Add a tile to the sums at a point. The first tile with a living life sets their shift."""

    def read(column: int) -> Array:
        return lax.dynamic_slice(sums, (point, np.int32(column)), (1, 1))

    with jax.enable_x64():
        shift = jnp.where(read(1) > 0, read(0), sample.amount[0])
        terms = sample.terms(shift[0, 0])
        totals = [shift, *(read(column) + _sum(term) for column, term in enumerate(terms, 1))]
        return lax.dynamic_update_slice(sums, jnp.concatenate(totals, 1), (point, np.int32(0)))
