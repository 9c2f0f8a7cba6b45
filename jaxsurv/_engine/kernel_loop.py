"""The kernel's main loop, written in the scalar form. A CPU and a GPU run the same one.

A group of lanes is a thread's vectors on a CPU, and one thread on a GPU. In each round it attends
to its lanes one by one, and then steps them all through a chunk of time. A lane whose life has
ended takes the next, so lanes differ in their time and their setting.
"""

import contextlib
import operator
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array as Leaf
from jax.tree_util import keystr

from jaxsurv._compiler import arrays
from jaxsurv._compiler.arrays import Array
from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._compiler.program import Address, Buffer, Kind, Region, current, loop, repeat, when
from jaxsurv._compiler.ranges import Range
from jaxsurv._compiler.rules import storage_dtype
from jaxsurv._compiler.scalars import BOOL, INT32, Scalar, clip, constant, minimum, select
from jaxsurv._compiler.walker import walk, without_dead_code
from jaxsurv._engine.tracing import TracedLife, ledger_columns
from jaxsurv._engine.work import curve_terms, sums_of
from jaxsurv._life.life import Setting, Status

INT64, FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)
_CHUNK = 16  # the most steps in a round
_MAY_LOOP = {"while", "cond", "random_gamma", "random_poisson", "call_hi_primitive"}


class Given[Number](NamedTuple):
    """The entries of the argument "given", as integers on the host and as scalars inside."""

    rounds: Number  # the most in this call
    groups: Number
    total: Number  # lives in the block
    lives: Number  # of each setting
    sharing: Number  # lives that add to the same row of sums
    horizon: Number
    stride: Number
    times: Number
    lockstep: Number  # whether lanes take new lives only all together


class Count(IntEnum):
    """What each group keeps in the argument "counts"."""

    STARTED = 0  # lives
    BUSY = 1  # lanes
    DONE = 2  # steps, with those that ended lives will not take
    CHUNK = 3


class Facts(NamedTuple):
    """What the compiler may assume of each leaf of a setting."""

    limits: tuple[Range | None, ...]
    is_shared: tuple[bool, ...]  # by all settings, so that it has only one row


def _buffer(name: str, kind: Kind, leaf: Leaf, limits: Range | None = None) -> Buffer:
    try:
        return Buffer(name, kind, storage_dtype(leaf.dtype), leaf.size, limits)
    except UnsupportedError as error:
        raise UnsupportedError(f"{error} in {name}") from None


def states_of(setting: Setting) -> Range | None:
    return Range(0, setting.env.n_states - 1) if setting.env.n_states else None


def _buffers(name: str, kind: Kind, tree: object, limits: Sequence[Range | None]) -> list[Buffer]:
    leaves = enumerate(zip(jax.tree.leaves_with_path(tree), limits, strict=True))
    return [_buffer(f"{name}{keystr(path)} ({i})", kind, x, own) for i, ((path, x), own) in leaves]


class KernelLoop:
    """Declares the kernel's buffers, and writes its program."""

    def __init__(self, life: TracedLife, facts: Facts, trace: bool) -> None:
        self.traced, self.branches_on_time = life, False
        parts = life.birth, life.step, life.report, life.curves
        self._birth, self._step, self._report, self._curves = (
            without_dead_code(part.jaxpr) for part in parts
        )
        self.settings = _buffers("setting", Kind.INPUT, life.setting, facts.limits)
        self._is_shared = facts.is_shared
        guesses = tuple(
            states_of(life.setting) if _may_be_state(*leaf) else None
            for leaf in jax.tree.leaves_with_path(life.state)
        )
        self._state = _buffers("life", Kind.PRIVATE, life.state, guesses)
        self.columns = ledger_columns(life.state.ledger) | life.recorded
        self._results = {
            name: _buffer(name, Kind.OUTPUT, x) for name, x in (self.columns | life.row).items()
        }
        self._row = {
            name: _buffer(f"last {name}", Kind.PRIVATE, x) for name, x in life.row.items() if trace
        }
        self._rows = Buffer(
            "rows", Kind.INPUT, INT32, len(self.settings)
        )  # of each setting's leaves
        self._sums, *self._own_sums = (
            Buffer(name, Kind.OUTPUT, FLOAT64, count) for name, count in sums_of(life).items()
        )
        self._counts = Buffer("counts", Kind.OUTPUT, INT64, len(Count))
        self._busy = Buffer("busy", Kind.PRIVATE, BOOL)
        self._time, self._due = (Buffer(name, Kind.PRIVATE, INT32) for name in ("time", "due"))
        self._index, self._point = (
            Buffer(name, Kind.PRIVATE, INT64) for name in ("index", "point")
        )

    def write(self) -> None:
        # A lane has a copy of each small leaf of its setting, and the row of each large one.
        self._own = [
            Buffer(f"own {x.name}", Kind.PRIVATE, x.dtype, x.size, x.limits)
            if arrays.is_loose(x.size)
            else Buffer(f"own {x.name}", Kind.PRIVATE, INT32)
            for x in self.settings
        ]
        builder, count = current(), len(Given._fields)
        self._given = Given(*map(Buffer("given", Kind.INPUT, INT32, count).load, range(count)))
        with loop() as rounds:
            self._set(Count.CHUNK, _CHUNK)
            may_start = self._given.lockstep.eq(0) | self._count(Count.BUSY).eq(0)
            with builder.inside("each_lane"):
                self._attend(may_start)
            busy, chunk = self._count(Count.BUSY), self._count(Count.CHUNK)
            self._set(Count.DONE, self._count(Count.DONE) + busy * chunk)
            with when(busy > 0), builder.inside("all_lanes"):
                self._take_steps(clip(chunk.astype(INT32), 1, _CHUNK))
            assert rounds.counter is not None
            has_work = (busy > 0) | (self._next_life() < self._given.total.astype(INT64))
            rounds.condition = has_work & (rounds.counter + 1 < self._given.rounds)

    def _count(self, which: Count) -> Scalar:
        return self._counts.load(which, current().group)

    def _set(self, which: Count, value: Scalar | int) -> None:
        self._counts.store(value, which, current().group)

    def _next_life(self) -> Scalar:
        groups = self._given.groups.astype(INT64)
        return self._count(Count.STARTED) * groups + current().group.astype(INT64)

    def _setting(self) -> list[Array]:
        setting = []
        for i, leaf in enumerate(jax.tree.leaves(self.traced.setting)):
            if arrays.is_loose(leaf.size):
                setting.append(arrays.read(self._own[i], leaf.shape))
            else:
                row = None if self._is_shared[i] else self._own[i].load()
                setting.append(arrays.read(self.settings[i], leaf.shape, row))
        return setting

    def _life(self) -> Any:
        """Return the lane's `Life`, with arrays of the scalar form as its leaves."""
        buffers = iter(self._state)
        return jax.tree.map(lambda leaf: arrays.read(next(buffers), leaf.shape), self.traced.state)

    def _is_alive(self) -> Scalar:
        return self._life().ledger.status.at().eq(Status.ALIVE)

    def _attend(self, may_start: Scalar) -> None:
        """Record what is due in one lane, and give it a new life if it has none."""
        horizon, time = self._given.horizon, self._time.load()
        with when(self._busy.load()):
            if self._row:
                self._record_step(time)
            with when(time.eq(self._due.load()) & self._is_alive()):
                self._add_to_curves(time)
            with when(time.eq(horizon) | ~self._is_alive()):
                self._finish()
                self._set(Count.DONE, self._count(Count.DONE) + (horizon - time).astype(INT64))
        with (
            when(~self._busy.load()),
            when(may_start & (self._next_life() < self._given.total.astype(INT64))),
        ):
            self._start(self._next_life())
        left = constant(1) if self._row else self._due.load() - self._time.load()
        left = select(self._busy.load(), left, _CHUNK).astype(INT64)
        self._set(Count.CHUNK, minimum(self._count(Count.CHUNK), left))

    def _start(self, index: Scalar) -> None:
        given = Given(*(x.astype(INT64) for x in self._given))
        for leaf, (source, own) in enumerate(zip(self.settings, self._own, strict=True)):
            row = self._rows.load(leaf, index // given.lives)
            is_copied = arrays.is_loose(source.size)
            arrays.fill(
                own, arrays.read(source, (source.size,), row) if is_copied else arrays.of(row)
            )
        seed = arrays.read(Buffer("seed", Kind.INPUT, np.dtype(np.uint32), 2), (2,))
        number = Buffer("numbers", Kind.INPUT, INT32).load(0, index % given.lives)
        newborn = walk(self._birth, [*self._setting(), seed, arrays.of(number)])
        for buffer, value in zip(self._state, newborn, strict=True):
            arrays.fill(buffer, value)
        self._index.store(index)
        first_point = index // given.sharing * given.times
        self._add_to_own_curves(first_point)
        self._point.store(first_point + 1)
        self._time.store(0)
        self._due.store(self._given.stride)
        self._busy.store(True)
        self._set(Count.STARTED, self._count(Count.STARTED) + 1)
        self._set(Count.BUSY, self._count(Count.BUSY) + 1)

    def _take_steps(self, count: Scalar) -> None:
        setting, start, before = self._setting(), self._time.load(), jax.tree.leaves(self._life())
        inputs, outputs = self._step.jaxpr.invars[len(setting) :], self._step.jaxpr.outvars
        changing = [i for i in range(len(before)) if inputs[i] is not outputs[i]]
        # An ended life steps on unseen, which is cheapest, unless it will be read or could loop.
        is_masked = bool(self.traced.recorded or self.traced.primitives & _MAY_LOOP)
        with repeat(count, restarts=start.eq(0)) as turn, self._while_alive(is_masked):
            now = jax.tree.leaves(self._life())
            life = [now[i] if i in changing else x for i, x in enumerate(before)]
            results = walk(self._step, [*setting, *life, arrays.of(start + turn)])
            for buffer, value in zip(self._row.values(), results[len(life) :], strict=False):
                arrays.fill(buffer, value)
            arrays.assign([self._state[i] for i in changing], [results[i] for i in changing])
        self._time.store(start + count)
        self.branches_on_time = any(
            self._depends_on_time_alone(x.condition)
            for x, _ in current().region.walk()
            if isinstance(x, Region) and x.kind == "when" and x.condition is not None
        )

    def _while_alive(self, is_masked: bool) -> contextlib.AbstractContextManager[object]:
        if not is_masked:
            return contextlib.nullcontext()
        return current().inside("usually", self._busy.load() & self._is_alive())

    def _depends_on_time_alone(self, condition: Scalar) -> bool:
        seen, waiting = {condition}, [condition]
        while waiting:
            waiting += (new := set(waiting.pop().operands) - seen)
            seen |= new
        read = {x.source.buffer for x in seen if isinstance(x.source, Address)}
        return self._time in read and all(
            x.kind == Kind.INPUT or x in (self._time, *self._own) for x in read
        )

    def _record_step(self, time: Scalar) -> None:
        with when((time > 0) & self._life().ledger.steps.at().eq(time)):
            horizon = self._given.horizon.astype(INT64)
            row = self._index.load() * horizon + (time - 1).astype(INT64)
            for name, last in self._row.items():
                arrays.fill(self._results[name], arrays.read(last, (last.size,)), row)

    def _add_to_curves(self, time: Scalar) -> None:
        ledger = jax.tree.map(lambda x: x.at().astype(FLOAT64), self._life().ledger)
        point = self._point.load()
        balance = ledger.balance.value + ledger.balance.remainder
        _add_to_sums(self._sums, point, balance, ledger.pairs_tried)
        self._add_to_own_curves(point)
        self._point.store(point + 1)
        self._due.store(minimum(time + self._given.stride, self._given.horizon))

    def _add_to_own_curves(self, point: Scalar) -> None:
        values = walk(self._curves, [*self._setting(), *jax.tree.leaves(self._life())])
        for sums, value in zip(self._own_sums, values, strict=True):
            _add_to_sums(sums, point, value.at().astype(FLOAT64))

    def _finish(self) -> None:
        life = self._life()
        reported = walk(self._report, [*self._setting(), *jax.tree.leaves(life)])
        columns: dict[str, Any] = ledger_columns(life.ledger)
        columns.update(zip(sorted(self.traced.recorded), reported, strict=True))
        for name, value in columns.items():
            arrays.fill(self._results[name], value, self._index.load())
        self._busy.store(False)
        self._set(Count.BUSY, self._count(Count.BUSY) - 1)


def _add_to_sums(buffer: Buffer, point: Scalar, value: Scalar, *others: Scalar) -> None:
    shift, *sums = (buffer.load(i, point) for i in range(buffer.size))
    shift = select(sums[0] > 0, shift, value)  # the first life sets it
    terms = 1, *curve_terms(value - shift, *others)
    for i, total in enumerate([shift, *map(operator.add, sums, terms, strict=True)]):
        buffer.store(total, i, point)


def _may_be_state(path: tuple[object, ...], leaf: Leaf) -> bool:
    is_number = leaf.shape == () and leaf.dtype == INT32
    return is_number and str(path[0]) in (".world", ".observation")
