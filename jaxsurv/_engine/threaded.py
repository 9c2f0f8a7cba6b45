"""The loop that takes many blocks through a span of time, with a GPU thread for each life."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._compiler import ScalarStep, mosaic
from jaxsurv._compiler.values import Row, read_at, written
from jaxsurv._engine.layout import Layout
from jaxsurv._engine.spans import Leg, Progress, Sample, Slot, Span, in_legs
from jaxsurv._life.life import Setting

_State = tuple[Slot, Any]  # the pools, and the samples and trace of each life at each point

_FIRST_LEG = 64


@dataclass(frozen=True)
class ThreadedLoop:
    step: ScalarStep
    layout: Layout

    def advance(self, pools: Slot, settings: Setting, span: Span) -> tuple[Slot, Progress]:
        """Take the lives of all blocks through a span. Arrays have one row for each block."""
        blocks, capacity = pools.life.ledger.status.shape

        def at_each_point(leaf: Array) -> Array:
            return jnp.zeros((blocks, self.layout.points, *leaf.shape[1:]), leaf.dtype)

        def run(state: _State, leg: Leg) -> tuple[_State, Array]:
            length = jnp.maximum(leg.start, _FIRST_LEG)  # so each doubles the time lived
            leg = leg._replace(stop=jnp.minimum(leg.start + length, leg.stop))
            given, buffers = jax.tree.map(jnp.ravel, (settings, state))
            launch = functools.partial(mosaic.for_each_thread, self._live, blocks * capacity)
            buffers = launch((given, leg, span), buffers)
            return jax.tree.map(lambda old, new: new.reshape(old.shape), state, buffers), leg.stop

        def alive_in(state: _State) -> Array:
            return state[0].life.ledger.alive.ravel()

        state = pools, jax.tree.map(at_each_point, (Sample.of(pools.life.ledger), pools.last))
        (pools, (samples, trace)), reached = in_legs(run, state, alive_in, span)
        with jax.enable_x64():
            living = jnp.where(samples.alive, samples.amount, -jnp.inf)
            shift = jnp.nan_to_num(living.max(axis=-1, keepdims=True), neginf=0)
            totals = [terms.sum(axis=-1, keepdims=True) for terms in samples.terms(shift)]
            sums = jnp.concatenate([shift, *totals], axis=-1)
        steps = jnp.full(blocks, reached - span.start)
        return pools, Progress(pools.life.ledger.status, sums, trace, steps)

    def _live(self, thread: Array, given: tuple[Setting, Leg, Span], state: _State) -> _State:
        """Take one life through a leg, or to its end. All arrays are flat."""
        settings, leg, span = given
        step, capacity = self.step, np.uint32(self.layout.capacity)
        slot = read_at(leg.slots, thread[None])
        block, pool = slot // capacity, jax.tree.leaves(state[0])
        shared = [
            step.load(i, x, block) for i, x in enumerate(jax.tree.leaves(settings), len(pool))
        ]

        def as_slot(life: list[Any]) -> Slot:
            return step.structure.unflatten(
                cells if leaf.shape else cells[0]
                for leaf, cells in zip(step.life, life, strict=True)
            )

        def goes_on(until: Array, carry: Any) -> Array:
            return (carry[0] < until) & as_slot(carry[1]).life.ledger.alive

        def take_step(carry: tuple[Array, list[Any]]) -> tuple[Array, list[Any]]:
            time, life = carry
            return time + 1, step.in_place(life, [*shared, [time]], slot, block)

        def run_to_point(carry: tuple[Array, list[Any], Any]) -> Any:
            time, life, records = carry
            row = block * np.uint32(self.layout.points) + span.row_of(time).astype(np.uint32)
            due = jnp.minimum(span.point_after(time), leg.stop)
            time, life = lax.while_loop(functools.partial(goes_on, due), take_step, (time, life))

            def record(buffer: Array, cells: Any) -> Array:
                place = row * capacity + slot % capacity
                return written(buffer, [Row.in_slot(place, jax.tree.leaves(cells))])

            now = as_slot(life)
            return time, life, jax.tree.map(record, records, (Sample.of(now.life.ledger), now.last))

        first = leg.start, [step.load(i, buffer, slot) for i, buffer in enumerate(pool)], state[1]
        _, life, records = lax.while_loop(functools.partial(goes_on, leg.stop), run_to_point, first)
        pool = [step.store(i, pool[i], slot, x) for i, x in enumerate(life)]
        return step.structure.unflatten(pool), records
