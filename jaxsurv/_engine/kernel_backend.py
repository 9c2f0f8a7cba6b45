"""The back end that runs whole lives inside one compiled kernel."""

import math
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxsurv._compiler.build import build
from jaxsurv._compiler.cpu import CpuKernel
from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._compiler.ranges import Range
from jaxsurv._compiler.walker import as_numpy
from jaxsurv._engine.kernel_loop import Count, Facts, Given, KernelLoop, states_of
from jaxsurv._engine.tracing import TracedLife, size_in_bytes
from jaxsurv._engine.work import CALL_SECONDS, SUMS, Block, BlockLimits, Record, Report, Work
from jaxsurv._life.life import Setting, blank

_MULTIPLE = 32  # lives, which fill the lanes of any CPU
_MOST_LIVES = 4096  # of one setting in a block
_MOST_STEPS = 2**25  # in a block of several settings, so that checkpoints stay frequent
_MOST_BYTES = 2**26  # of a block's settings, and of its record


def facts_about(settings: Sequence[Setting]) -> Facts:
    """Look at all the settings that a kernel will be given.

    An array that holds only numbers of states needs no clamping when it is used as an index. A
    world's number that is 0, such as the chance of a slip, may leave code unused.
    """
    states, in_worlds = states_of(settings[0]), len(jax.tree.leaves(settings[0].env))
    limits: list[Range | None] = []
    is_shared = []
    for position, leaves in enumerate(zip(*map(jax.tree.leaves, settings), strict=True)):
        first, distinct = leaves[0], {id(leaf): leaf for leaf in leaves}.values()
        values, holds = map(np.asarray, distinct), None
        if first.ndim and first.size and first.dtype == np.int32 and states:
            holds = states if all(Range(x.min(), x.max()).within(states) for x in values) else None
        elif position < in_worlds and not first.ndim and first.dtype == np.float32:
            holds = None if any(values) else Range(0, 0)
        limits.append(holds)
        is_shared.append(first.ndim > 0 and len(distinct) == 1)
    return Facts(tuple(limits), tuple(is_shared))


class KernelBackend:
    """Raises `UnsupportedError` if the life has no scalar form."""

    name = "kernel"

    def __init__(self, life: TracedLife, facts: Facts, device: Any, trace: bool) -> None:
        self.life, self._device, self._loop = life, device, KernelLoop(life, facts, trace)
        if any(buffer.size >= 2**31 for buffer in self._loop.settings):
            raise UnsupportedError("an array of 2^31 numbers or more")
        self.program = build(self._loop.write)
        self.kernel = self._kernel()

    def _kernel(self) -> CpuKernel:
        return CpuKernel(self.program)

    def _bytes_a_life(self, work: Work) -> int:
        return size_in_bytes(self._loop.columns) + work.trace * work.horizon * size_in_bytes(
            self.life.row
        )

    def limits(self, work: Work) -> BlockLimits:
        lives, life_bytes = len(work.lives), self._bytes_a_life(work)
        setting_bytes = (
            size_in_bytes(self.life.setting) + 8 * SUMS * len(work.times) + lives * life_bytes
        )
        settings = min(_MOST_STEPS // (lives * work.horizon), _MOST_BYTES // setting_bytes)
        most = min(_MOST_LIVES, max(_MULTIPLE, _MOST_BYTES // life_bytes))
        return BlockLimits(_MULTIPLE, most, max(1, settings))

    def run(self, work: Work, block: Block, report: Report) -> Record:
        memory = self._live(work, block, report, groups=1, sharing=block.shape[1])
        return self._record(work, block, memory) | {"sums": memory["sums"]}

    def _live(
        self, work: Work, block: Block, report: Report, groups: int, sharing: int
    ) -> dict[str, np.ndarray]:
        """Call the kernel until the block is done, and return its memory."""
        total = math.prod(block.shape)
        given = np.zeros(len(Given), np.int32)
        given[[Given.GROUPS, Given.TOTAL, Given.LIVES, Given.SHARING]] = (
            groups,
            total,
            block.shape[1],
            sharing,
        )
        given[[Given.HORIZON, Given.STRIDE, Given.TIMES]] = (
            work.horizon,
            work.stride,
            len(work.times),
        )
        given[Given.LOCKSTEP] = self._loop.branches_on_time
        memory = self.kernel.start(
            self._inputs(work, block) | self._outputs(work, total, groups, sharing), groups
        )
        rounds, done, busy = 4, 0, True
        while busy or done < total * work.horizon:
            given[Given.ROUNDS], began = rounds, time.perf_counter()
            memory = self.kernel(memory | {"given": given.copy()})
            counts = np.asarray(memory["counts"]).reshape(-1, len(Count)).sum(axis=0)
            rounds = max(1, int(rounds * min(64, CALL_SECONDS / (time.perf_counter() - began))))
            status, steps = (
                np.asarray(memory[name]).ravel()[:total].reshape(block.shape)
                for name in ("status", "steps")
            )
            work.check_for_faults(block, status, steps)
            report(int(counts[Count.DONE]) - done)
            done, busy = int(counts[Count.DONE]), bool(counts[Count.BUSY])
        return memory

    def _inputs(self, work: Work, block: Block) -> dict[str, np.ndarray]:
        """Stack the distinct values of each leaf, and say which row each setting has."""
        inputs = {
            "seed": work.seed,
            "numbers": work.lives[block.start : block.stop].astype(np.int32),
        }
        by_leaf = zip(*(jax.tree.leaves(work.settings[i]) for i in block.settings), strict=True)
        rows = []
        for buffer, leaves in zip(self._loop.settings, by_leaf, strict=True):
            distinct = {id(leaf): leaf for leaf in leaves}
            row_of = {key: row for row, key in enumerate(distinct)}
            rows.append([row_of[id(leaf)] for leaf in leaves])
            inputs[buffer.name] = np.array(
                [as_numpy(leaf) for leaf in distinct.values()], order="C"
            )
        return inputs | {"rows": np.array(rows, np.int32).T.copy()}

    def _outputs(self, work: Work, total: int, groups: int, sharing: int) -> dict[str, np.ndarray]:
        rows = max(total, groups)
        steps = (rows, work.horizon) if work.trace else (1, 1)
        return {
            **{name: np.zeros((rows, *x.shape), x.dtype) for name, x in self._loop.columns.items()},
            **{name: np.full(steps + x.shape, blank(x.dtype)) for name, x in self.life.row.items()},
            "sums": np.zeros((rows // sharing, len(work.times), SUMS)),
            "counts": np.zeros((groups, len(Count)), np.int64),
        }

    def _record(self, work: Work, block: Block, memory: dict[str, np.ndarray]) -> Record:
        shapes = {name: x.shape for name, x in self._loop.columns.items()}
        if work.trace:
            shapes |= {name: (work.horizon, *x.shape) for name, x in self.life.row.items()}
        shapes = {name: block.shape + shape for name, shape in shapes.items()}
        return {
            name: np.asarray(memory[name]).ravel()[: math.prod(x)].reshape(x)
            for name, x in shapes.items()
        }
