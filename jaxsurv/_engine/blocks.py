"""Takes blocks of lives from birth to the horizon, one compiled call after another."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv._engine import pools
from jaxsurv._engine.program import Program
from jaxsurv._engine.spans import SUMS, Progress, Span, trace_columns
from jaxsurv._life.life import Ledger, Setting, Status, blank, raise_if_fault
from jaxsurv._life.streams import is_key

Record = dict[str, np.ndarray]  # "sums" is over time, and everything else over lives

_CALLS_TO_BEGIN = 4  # a step with no scalar form may have a slow birth, and Ctrl-C waits for a call


class Block(NamedTuple):
    """Some lives of one setting."""

    setting: int
    start: int
    stop: int


@dataclass(frozen=True)
class Work:
    """What the engine is asked to do."""

    settings: Sequence[Setting]
    lives: np.ndarray  # their numbers
    seed: np.ndarray
    times: np.ndarray  # of the curves: multiples of one stride, and the horizon

    @property
    def horizon(self) -> int:
        return int(self.times[-1])

    @property
    def stride(self) -> int:
        return int(self.times[1])


class Job(NamedTuple):
    """Blocks that are stepped together, in `width` pools."""

    program: Program
    blocks: list[Block]
    width: int


class Runner:
    """Runs one job. Arrays on the host have one row for each block."""

    def __init__(self, work: Work, job: Job, report: Callable[[int], None], stop: threading.Event):
        self._work, self._job, self._report, self._stop = work, job, report, stop
        self._program, self._layout = job.program, job.program.layout
        self._counts = [block.stop - block.start for block in job.blocks]
        self._used = -(-max(self._counts) // self._layout.lanes) * self._layout.lanes
        self._sums = np.zeros((len(job.blocks), len(work.times), SUMS))
        columns = trace_columns(job.program.slot.last)
        self._trace = {name: self._empty_trace(column) for name, column in columns.items()}

    def run(self, device: Any) -> list[Record]:
        settings = [self._work.settings[block.setting] for block in self._job.blocks]
        self._setting = settings[0]
        if self._program.options.wide:
            settings += settings[:1] * (self._job.width - len(settings))
            self._setting = jax.device_put(jax.tree.map(_stacked, *settings))
        self._pool = pools.take(self._program, self._job.width, device)
        self._begin()
        self._advance()
        records = self._records()
        pools.give_back(self._pool, self._program, self._job.width, device)
        return records

    def _send(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._program.options.wide else rows[0]

    def _fetch(self, array: Any) -> np.ndarray:
        return np.asarray(array) if self._program.options.wide else np.asarray(array)[None]

    def _empty_trace(self, column: Any) -> np.ndarray:
        shape = (len(self._counts), max(self._counts), self._work.horizon, *column.shape)
        return np.empty(shape, column.dtype)

    def _begin(self) -> None:
        numbers = np.full((self._job.width, self._layout.capacity), -1, np.int32)
        for row, (_, start, stop) in zip(numbers, self._job.blocks, strict=False):
            row[: stop - start] = self._work.lives[start:stop]
        tiles = self._used // self._layout.lanes
        at_once = tiles if self._program.scalar else -(-tiles // _CALLS_TO_BEGIN)
        for first in range(0, tiles, at_once):
            tile_range = np.int32(first), np.int32(min(first + at_once, tiles))
            self._pool, status = self._program.begin(
                self._pool, self._setting, self._work.seed, self._send(numbers), tile_range
            )
            if not self._program.scalar:
                self._checked(status)

    def _advance(self) -> None:
        program, pace = self._program, self._program.paces[self._job.width]
        horizon, lives = self._work.horizon, sum(self._counts)
        stride, now = 1 if program.options.trace else self._work.stride, 0
        any_alive = True
        while now < horizon and any_alive:
            length = pace.call_length(self._used // self._layout.lanes)
            stop = min(now + length, (now // stride + self._layout.points) * stride, horizon)
            span, began = Span(now, stop, stride), time.perf_counter()
            self._pool, progress = program.advance(
                self._pool, self._setting, np.int32(self._used), Span(*map(np.int32, span))
            )
            any_alive = bool((self._checked(progress.status) == Status.ALIVE).any())
            pace.note(time.perf_counter() - began, self._fetch(progress.tile_steps).max())
            self._keep(progress, span)
            self._report(lives * (stop - now))
            now = stop
        self._report(lives * (horizon - now))

    def _keep(self, progress: Progress, span: Span) -> None:
        """File what a call recorded under its times."""
        times = self._work.times
        due = slice(*np.searchsorted(times, [span.start, span.stop], side="right"))
        sums = self._fetch(progress.sums)[: len(self._sums)]
        self._sums[:, due] = sums.take(span.row_of(times[due] - 1), axis=1)
        for name, part in trace_columns(progress.trace).items():
            whole = self._trace[name]
            steps = self._fetch(part)[: len(whole), : span.stop - span.start, : whole.shape[1]]
            whole[:, :, span.start : span.stop] = steps.swapaxes(1, 2)

    def _checked(self, on_device: Any) -> np.ndarray:
        """Return the status of each slot in use, unless a life has met a fault."""
        status = self._fetch(on_device)[:, : self._used]
        if self._stop.is_set():
            raise CancelledError
        if (faults := np.argwhere(status > Status.ABSENT)).size:
            row, slot = faults[0]
            block = self._job.blocks[row]
            steps = self._fetch(self._pool.life.ledger.steps)[row, slot]
            where = f" (life {self._work.lives[block.start + slot]}, step {steps})"
            raise_if_fault(status[row, slot], self._work.settings[block.setting], where)
        return status

    def _records(self) -> list[Record]:
        ledger: Ledger = self._pool.life.ledger
        if self._program.options.wide:
            ledger = jax.device_get(ledger)  # all at once
        ledger = jax.tree.map(self._fetch, ledger)
        columns: dict[str, Any] = {
            "status": ledger.status,
            "steps": ledger.steps,
            "drawn": ledger.drawn,
            "total_reward": (ledger.balance.value.astype(float) - ledger.drawn)
            + ledger.balance.remainder,
            "pairs_tried": ledger.pairs_tried,
        }
        if ledger.unsafe_actions is not None:
            columns["unsafe_actions"] = ledger.unsafe_actions
        if self._program.report_shapes:
            reports = self._program.report(self._setting, self._pool.life)
            columns |= jax.tree.map(self._fetch, reports)
        # Not views of a pool that is used again.
        columns = {name: x[: len(self._counts), : self._used].copy() for name, x in columns.items()}
        if self._trace:
            steps = columns["steps"][:, : max(self._counts), None]
            ended = np.arange(self._work.horizon) >= steps
            for whole in self._trace.values():
                whole[ended] = blank(whole.dtype)
        return [
            {name: rows[row, :count] for name, rows in (columns | self._trace).items()}
            | {"sums": self._sums[row]}
            for row, count in enumerate(self._counts)
        ]


def _stacked(*rows: Any) -> Any:
    if is_key(rows[0]):
        return jnp.stack(rows)
    if all(row is rows[0] for row in rows):
        return np.broadcast_to(np.asarray(rows[0]), (len(rows), *rows[0].shape))
    return np.array(rows)
