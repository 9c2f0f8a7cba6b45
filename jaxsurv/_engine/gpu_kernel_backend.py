"""The kernel back end on a GPU, where each life has a thread of its own."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._compiler.gpu import GpuKernel
from jaxsurv._core.integers import filled_up, power_of_two
from jaxsurv._engine.jax_backend import sums_over
from jaxsurv._engine.kernel_backend import Kernel, KernelBackend
from jaxsurv._engine.tracing import size_in_bytes
from jaxsurv._engine.work import (
    Backend,
    Block,
    BlockLimits,
    Record,
    Report,
    Work,
    room_on_gpu,
    sums_of,
)
from jaxsurv._life.life import Setting

_FEWEST_THREADS, _MOST_THREADS = 2**10, 2**18
_TRIAL_LIVES, _TRIAL_STEPS = 32, 20
_ROUNDED_APART = 0.1  # the share of the trial's lives in which a near tie may tip


class GpuKernelBackend(KernelBackend):
    """Each shape of the arguments means a compilation, so all are filled up to powers of two."""

    arrays = jnp
    _is_tried = False

    def _kernel(self) -> Kernel:
        return GpuKernel(self.program)

    def _most_threads(self, work: Work) -> int:
        recorded = size_in_bytes(self._shapes(work)) + work.sums_bytes(self.life)
        return power_of_two(
            room_on_gpu() / (self.program.private_bytes + recorded), 1, _MOST_THREADS
        )

    def limits(self, work: Work) -> BlockLimits:
        threads = self._most_threads(work)
        settings = min(
            threads // len(work.lives), room_on_gpu() // size_in_bytes(self.life.setting)
        )
        return BlockLimits(1, threads, max(1, settings))

    def run(self, work: Work, block: Block, report: Report) -> Record:
        inputs = {
            name: np.resize(x, (filled_up(len(x)), *x.shape[1:]))
            for name, x in self._inputs(work, block).items()
        }
        total = math.prod(block.shape)
        threads = max(filled_up(total), min(_FEWEST_THREADS, self._most_threads(work)))
        with jax.enable_x64():
            record = self._live(work, block, report, inputs, threads, sharing=1)
            sums = {name: _joined(record[name], block.shape) for name in sums_of(self.life)}
        return record | jax.device_get(sums)

    def fault(self, reference: Backend, setting: Setting, work: Work) -> str | None:
        if not self._is_tried:
            self._fault, self._is_tried = self._difference_from(reference, setting, work), True
        return self._fault

    def _difference_from(self, reference: Backend, setting: Setting, work: Work) -> str | None:
        """Live a few short lives on both back ends, and say what is wrong if they differ."""
        steps = min(_TRIAL_STEPS, work.horizon)
        trial = dataclasses.replace(
            work,
            settings=[setting],
            times=np.array([0, steps]),
            lives=work.lives[:_TRIAL_LIVES],
        )
        lives = min(len(trial.lives), *(x.limits(trial).lives for x in (self, reference)))
        expected = reference.run(trial, Block((0,), 0, lives), lambda steps: None)
        try:
            found = self.run(trial, Block((0,), 0, lives), lambda steps: None)
        except Exception as error:  # Mosaic GPU is experimental, and does not serve every card
            return f"an error on this device: {error}"
        for name in expected.keys() - {*sums_of(self.life), "remainder"}:
            scale = np.abs(np.nan_to_num(expected[name].astype(float))).max(initial=0)
            close = np.isclose(found[name], expected[name], 1e-3, 1e-5 * scale, equal_nan=True)
            if np.mean(~close.reshape(lives, -1).all(axis=1)) > _ROUNDED_APART:
                return f"a trial in which its {name} differed from the jax back end's"
        return None


@functools.partial(jax.jit, static_argnums=1)
def _joined(sums: Array, shape: tuple[int, int]) -> Array:
    """Add up each setting's lives. Each has sums of its own, whose shift is its value."""
    by_life = sums[: math.prod(shape)].reshape(*shape, *sums.shape[1:])
    value, alive, _, _, *others = by_life.transpose(3, 0, 2, 1)
    return sums_over(alive > 0, value, *others[::2])
