"""The back end that runs whole lives inside one compiled kernel."""

import math
import time
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Protocol

import jax
import numpy as np

from jaxsurv._compiler.build import build
from jaxsurv._compiler.cpu import CpuKernel
from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._compiler.ranges import Range
from jaxsurv._compiler.walker import as_numpy
from jaxsurv._engine.kernel_loop import Count, Facts, Given, KernelLoop, states_of
from jaxsurv._engine.tracing import TracedLife, size_in_bytes
from jaxsurv._engine.work import (
    CALL_SECONDS,
    Backend,
    Block,
    BlockLimits,
    Record,
    Report,
    Work,
    sums_of,
)
from jaxsurv._life.life import Setting, blank

_MULTIPLE = 32  # lives, which fill the lanes of any CPU
_MOST_LIVES = 4096  # of one setting in a block
_MOST_STEPS = 2**25  # in a block of several settings, so that checkpoints stay frequent
_MOST_BYTES = 2**26  # of a block's settings, and of its record


class Kernel(Protocol):
    """A compiled program. Its memory has NumPy's arrays on a CPU, and JAX's on a GPU."""

    def start(self, arguments: dict[str, Any], groups: int) -> dict[str, Any]: ...

    def __call__(self, memory: dict[str, Any], groups: int) -> dict[str, Any]: ...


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
    """The CPU's, whose thread is one group of lanes. Raises `UnsupportedError` if it has to."""

    name = "kernel"
    arrays: ModuleType = np  # in which the kernel's outputs are made

    def __init__(self, life: TracedLife, facts: Facts, trace: bool) -> None:
        self.life, self._loop = life, KernelLoop(life, facts, trace)
        if any(buffer.size >= 2**31 for buffer in self._loop.settings):
            raise UnsupportedError("an array of 2^31 numbers or more")
        self.program = build(self._loop.write)
        self.kernel = self._kernel()

    def _kernel(self) -> Kernel:
        return CpuKernel(self.program)

    def fault(self, reference: Backend, setting: Setting, work: Work) -> str | None:
        """Say why this kernel cannot be trusted. A CPU's can, as the tests run it."""
        return None

    def _shapes(self, work: Work) -> dict[str, jax.Array | jax.ShapeDtypeStruct]:
        """Return what is recorded of one life."""
        trace = self.life.row if work.trace else {}
        steps = {
            name: jax.ShapeDtypeStruct((work.horizon, *x.shape), x.dtype)
            for name, x in trace.items()
        }
        return self._loop.columns | steps

    def limits(self, work: Work) -> BlockLimits:
        lives, life_bytes = len(work.lives), size_in_bytes(self._shapes(work))
        size = size_in_bytes(self.life.setting) + work.sums_bytes(self.life) + lives * life_bytes
        settings = min(_MOST_STEPS // (lives * work.horizon), _MOST_BYTES // size)
        most = min(_MOST_LIVES, max(_MULTIPLE, _MOST_BYTES // life_bytes))
        return BlockLimits(_MULTIPLE, most, max(1, settings))

    def run(self, work: Work, block: Block, report: Report) -> Record:
        return self._live(work, block, report, self._inputs(work, block), 1, block.shape[1])

    def _inputs(self, work: Work, block: Block) -> dict[str, np.ndarray]:
        """Stack the distinct values of each leaf, and say which row each setting has."""
        numbers = work.lives[block.start : block.stop].astype(np.int32)
        inputs, rows = {"seed": work.seed, "numbers": numbers}, []
        by_leaf = zip(*(jax.tree.leaves(work.settings[i]) for i in block.settings), strict=True)
        for buffer, leaves in zip(self._loop.settings, by_leaf, strict=True):
            distinct = {id(leaf): leaf for leaf in leaves}
            row_of = {key: row for row, key in enumerate(distinct)}
            rows.append([row_of[id(leaf)] for leaf in leaves])
            inputs[buffer.name] = np.array([as_numpy(x) for x in distinct.values()], order="C")
        return inputs | {"rows": np.array(rows, np.int32).T.copy()}

    def _live(
        self, work: Work, block: Block, report: Report, inputs: Record, groups: int, sharing: int
    ) -> Record:
        """Call the kernel until a block is done. So many lives are `sharing` each row of sums."""
        total, shapes = math.prod(block.shape), self._shapes(work)
        rows, given = (
            max(total, groups),
            Given(
                rounds=4,
                groups=groups,
                total=total,
                lives=block.shape[1],
                sharing=sharing,
                horizon=work.horizon,
                stride=work.stride,
                times=len(work.times),
                lockstep=self._loop.branches_on_time,
            ),
        )
        outputs = {
            name: self.arrays.full(
                (rows, *x.shape), blank(x.dtype) if name in self.life.row else 0, x.dtype
            )
            for name, x in shapes.items()
        }
        for name, count in sums_of(self.life).items():
            outputs[name] = self.arrays.zeros((rows // sharing, len(work.times), count), np.float64)
        outputs["counts"] = self.arrays.zeros((groups, len(Count)), np.int64)
        memory, done, busy = self.kernel.start(inputs | outputs, groups), 0, True

        def column(name: str) -> np.ndarray:
            return np.asarray(memory[name])[:total].reshape(block.shape + shapes[name].shape)

        while busy or done < total * work.horizon:
            began = time.perf_counter()
            memory = self.kernel(memory | {"given": np.array(given, np.int32)}, groups)
            counts = np.asarray(memory["counts"]).sum(axis=0).tolist()
            growth = min(64, CALL_SECONDS / (time.perf_counter() - began))
            given = given._replace(rounds=max(1, int(given.rounds * growth)))
            work.check_for_faults(block, column("status"), column("steps"))
            report(counts[Count.DONE] - done)
            done, busy = counts[Count.DONE], counts[Count.BUSY]
        sums = {name: memory[name] for name in sums_of(self.life)}
        return {name: column(name) for name in shapes} | sums
