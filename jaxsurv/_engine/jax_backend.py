"""The reference back end: `vmap` over lives, and `lax.scan` over chunks of time."""

import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core.integers import filled_up, power_of_two
from jaxsurv._engine import batch_size
from jaxsurv._engine.tracing import TracedLife, born, ledger_columns, size_in_bytes, trace_columns
from jaxsurv._engine.work import (
    CALL_SECONDS,
    Block,
    BlockLimits,
    Record,
    Report,
    Work,
    curve_terms,
    room_on_gpu,
    sums_of,
)
from jaxsurv._life.life import Life, Setting, Status, advance, blank, curves, reports

# XLA would skip rounding to bfloat16 wherever it fuses, so results would depend on the batching.
_jit = functools.partial(jax.jit, compiler_options={"xla_allow_excess_precision": False})
_MOST_ON_GPU = 2**17  # lives in a batch
_CHUNKS, _TRACE_BYTES = 64, 2**25  # the most in one call


class Batch(NamedTuple):
    lives: Life
    recorded: dict[str, Array]  # measures and tables, as they were when each life ended
    row: dict[str, Array]  # the last step, if there is a trace


def sums_over(alive: Array, value: Array, *others: Array) -> Array:
    """Return the sums over the last axis, which is the lives'. Call it with float64 enabled."""
    value, *rest = (x.astype(jnp.float64) for x in (value, *others))
    highest = jnp.where(alive, value, -jnp.inf).max(axis=-1, keepdims=True)
    shift = jnp.where(alive.any(axis=-1, keepdims=True), highest, 0)
    terms = alive, *curve_terms(*(jnp.where(alive, x, 0) for x in (value - shift, *rest)))
    return jnp.stack([shift[..., 0], *(x.sum(axis=-1, dtype=jnp.float64) for x in terms)], axis=-1)


class JaxBackend:
    """A block is one batch. On a CPU only the code decides its size, so that a life's rounding does
    not depend on its company. On a GPU it is as large as fits, and also has an axis of settings.
    """

    name = "jax"

    def __init__(self, life: TracedLife, on_cpu: bool, trace: bool, debugging: bool) -> None:
        self.life, self._on_cpu, self._debugging = life, on_cpu, debugging
        self._row = life.row if trace else {}
        self.lanes = batch_size.lanes_for(life, self._on_cpu)
        row_bytes = self.lanes * size_in_bytes(self._row)
        self._chunks = power_of_two(_TRACE_BYTES / (1 + row_bytes), 2, 4 if debugging else _CHUNKS)
        self._steps_a_call = 1
        self.begin, self.advance = _jit(self._begin), _jit(self._advance, donate_argnums=1)

    def _mapped(self, function: Callable[[Setting, Any], Any]) -> Callable[[Setting, Any], Any]:
        over_lives = jax.vmap(function, in_axes=(None, 0))
        return over_lives if self._on_cpu else jax.vmap(over_lives)

    def _begin(self, setting: Setting, seed: Array, numbers: Array) -> Batch:
        """Return newborn lives. A number of -1 only fills the batch."""
        lives = self._mapped(lambda setting, number: born(setting, seed, number))(setting, numbers)
        status = jnp.where(numbers < 0, jnp.int32(Status.ABSENT.value), lives.ledger.status)
        empty = jax.tree.map(
            lambda x: jnp.zeros(numbers.shape + x.shape, x.dtype), (self.life.recorded, self._row)
        )
        return Batch(lives._replace(ledger=lives.ledger._replace(status=status)), *empty)

    def _step(self, setting: Setting, horizon: Array, time: Array, batch: Batch) -> Batch:
        # The time is not mapped, so a `cond` on it stays a branch.
        step = functools.partial(advance, time=time, freeze=self._debugging)
        lives, row = self._mapped(step)(setting, batch.lives)
        ends = batch.lives.ledger.alive & (~lives.ledger.alive | (time + 1 == horizon))

        def record() -> dict[str, Array]:
            now = self._mapped(functools.partial(reports, tables=self.life.tables))(setting, lives)
            return jax.tree.map(
                lambda new, old: jnp.where(ends.T, new.T, old.T).T, now, batch.recorded
            )

        recorded = batch.recorded and lax.cond(ends.any(), record, lambda: batch.recorded)
        return Batch(lives, recorded, self._row and trace_columns(row))

    def _advance(
        self, setting: Setting, batch: Batch, times: Array, horizon: Array
    ) -> tuple[Batch, tuple[dict[str, Array], dict[str, Array]]]:
        """Go from each time to the next, and return the sums and the last step at each."""

        def chunk(batch: Batch, ends: tuple[Array, Array]) -> tuple[Batch, Any]:
            batch = lax.fori_loop(*ends, functools.partial(self._step, setting, horizon), batch)
            return batch, (self._sums(setting, batch.lives), batch.row)

        return lax.scan(chunk, batch, (times[:-1], times[1:]))

    def _sums(self, setting: Setting, lives: Life) -> dict[str, Array]:
        ledger, own = lives.ledger, jax.tree.leaves(self._mapped(curves)(setting, lives))
        with jax.enable_x64():
            balance = ledger.balance.value.astype(jnp.float64) + ledger.balance.remainder
            summed = [(balance, ledger.pairs_tried), *([x] for x in own)]
            named = zip(sums_of(self.life), summed, strict=True)
            return {name: sums_over(ledger.alive, *values) for name, values in named}

    def limits(self, work: Work) -> BlockLimits:
        if self._on_cpu:
            return BlockLimits(self.lanes, self.lanes, 1)
        size = size_in_bytes((self.life.state, self.life.recorded))
        size += self._chunks * size_in_bytes(self._row)
        lives = power_of_two(room_on_gpu() / size, self.lanes, _MOST_ON_GPU)
        filled = max(self.lanes, filled_up(len(work.lives)))
        fitting = min(lives / filled, room_on_gpu() / size_in_bytes(self.life.setting))
        return BlockLimits(self.lanes, lives, power_of_two(fitting, 1, _MOST_ON_GPU))

    def run(self, work: Work, block: Block, report: Report) -> Record:
        (count, lives), horizon, now = block.shape, work.horizon, 0
        setting, numbers = self._arguments(work, block)

        def fetched(array: Array, leading: int = 0) -> np.ndarray:
            on_host = np.expand_dims(array, leading) if self._on_cpu else np.asarray(array)
            return np.moveaxis(on_host, range(leading), range(2, 2 + leading))[:count, :lives]

        batch = self.begin(setting, work.seed, numbers)
        sums = {
            name: np.zeros((count, len(work.times), n)) for name, n in sums_of(self.life).items()
        }
        trace = {
            name: np.empty((count, lives, horizon, *x.shape), x.dtype)
            for name, x in self._row.items()
        }
        while True:
            status, steps = fetched(batch.lives.ledger.status), fetched(batch.lives.ledger.steps)
            work.check_for_faults(block, status, steps)
            if now == horizon or not (status == Status.ALIVE).any():
                break
            times, began = self._times_from(now, work), time.perf_counter()
            batch, (at_times, rows) = self.advance(setting, batch, times, np.int32(horizon))
            at_times, stop = jax.device_get(at_times), int(times[-1])
            self._note_pace(stop - now, time.perf_counter() - began)
            _, points, chunks = np.intersect1d(work.times, times[1:], return_indices=True)
            for name, found in at_times.items():
                by_setting = found.reshape(self._chunks, -1, found.shape[-1]).swapaxes(0, 1)
                sums[name][:, points] = by_setting[:count, chunks]
            for name, column in trace.items():
                column[:, :, now:stop] = fetched(rows[name], leading=1)[:, :, np.diff(times) > 0]
            report(count * lives * (stop - now))
            now = stop
        report(count * lives * (horizon - now))
        for column in trace.values():
            column[np.arange(horizon) >= steps[..., None]] = blank(column.dtype)
        columns = ledger_columns(batch.lives.ledger) | batch.recorded
        return {name: fetched(x) for name, x in columns.items()} | trace | sums

    def _arguments(self, work: Work, block: Block) -> tuple[Setting, np.ndarray]:
        """Return a batch's settings and the numbers of its lives, filled up to a compiled size."""
        settings = [work.settings[i] for i in block.settings]
        shape = filled_up(len(settings)), max(self.lanes, filled_up(block.shape[1]))
        numbers = np.full(shape, -1, np.int32)
        numbers[: len(settings), : block.shape[1]] = work.lives[block.start : block.stop]
        if self._on_cpu:
            return jax.device_put(settings[0]), numbers[0]
        settings += settings[:1] * (len(numbers) - len(settings))
        return jax.device_put(jax.tree.map(_stacked, *settings)), numbers

    def _times_from(self, now: int, work: Work) -> np.ndarray:
        """Return the ends of one call's chunks: the times of the curves, or all for a trace."""
        stride, stop = 1 if self._row else work.stride, min(now + self._steps_a_call, work.horizon)
        multiples = (now // stride + np.arange(self._chunks + 1)) * stride
        if not now:  # an empty chunk gives the sums at birth
            multiples = np.append(0, multiples[:-1])
        return multiples.clip(now, stop).astype(np.int32)

    def _note_pace(self, steps: int, seconds: float) -> None:
        fitting = max(1, int(steps * CALL_SECONDS / seconds))
        if (
            fitting > self._steps_a_call or seconds > CALL_SECONDS
        ):  # a short call is mostly overhead
            self._steps_a_call = fitting


def _stacked(*leaves: Array) -> Array | np.ndarray:
    return np.array(leaves) if isinstance(leaves[0].dtype, np.dtype) else jnp.stack(leaves)
