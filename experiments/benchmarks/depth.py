"""jaxsurv, a tuned Numba loop and plain JAX, side by side on the main job.

python -m experiments.benchmarks.depth [--numba-only] [--avx2]

With --avx2, both jaxsurv's kernel and Numba leave AVX-512 unused.
"""

import os
import sys
from typing import Any

import jax
import numpy as np

import jaxsurv as js
from experiments.benchmarks import plain_jax
from experiments.benchmarks.cases import STQ, SWEEP
from experiments.benchmarks.timing import machine, rates, report
from jaxsurv._compiler import cpu
from jaxsurv._study.study import Study
from jaxsurv.papers import stq


def race(title: str, with_plain: bool, turns: int, *arguments: Any, **options: Any) -> None:
    """Race on what `simulate` does with these arguments."""
    from experiments.benchmarks import numba_loop  # after Numba's features have been chosen

    study = Study(*arguments, **options)
    world, model = numba_loop.world_of(study.env), study.env.prepare()
    cells = [numba_loop.cell_of(agent, budget) for _, agent, budget in study.choices[0]]

    def ours() -> float:
        return js.simulate(*arguments, **options).survival_time.values.sum()

    def compiled() -> float:
        return numba_loop.survival_times(world, cells, study.lives, study.horizon).sum()

    def plain() -> float:
        steps, _, _ = plain_jax.stq(model, np.float32(cells), study.lives, study.horizon)
        return np.asarray(steps).sum()

    report(title, rates({"jaxsurv": ours, "Numba": compiled}, turns))
    if with_plain:
        report("", rates({"jaxsurv": ours, "plain JAX": plain}, repeats=3))


def leave_out_avx512() -> None:
    host = cpu.host()
    features = host.features.replace("+avx512", "-avx512").replace("+avx10", "-avx10")
    os.environ["NUMBA_CPU_FEATURES"] = features
    cpu.host = lambda: host._replace(features=features)


def main(with_plain: bool) -> None:
    print(machine())
    grid = js.envs.SurvivalGrid()
    race("One setting, 8,000 lives", with_plain, 15, grid, STQ, 400, lives=8000)
    race("One setting, 500 lives", with_plain, 61, grid, STQ, 400)
    race("The whole study", with_plain, 15, grid, stq.agents(), stq.BUDGETS)
    for width, height in ((12, 9), (40, 20)):
        other = js.envs.random_grid(2027, width=width, height=height)
        race(
            f"A random map of {width} x {height}, 8,000 lives",
            False,
            9,
            other,
            STQ,
            400,
            lives=8000,
        )
    if jax.default_backend() != "cpu":
        race("A sweep of 1,000 settings", with_plain, 3, grid, STQ, 400, over=SWEEP)


if __name__ == "__main__":
    if "--avx2" in sys.argv:
        leave_out_avx512()
    main(with_plain="--numba-only" not in sys.argv)
