"""jaxsurv, a tuned Numba loop and plain JAX, side by side on the main job.

python -m experiments.benchmarks.depth [--numba-only]
"""

import sys
from typing import Any

import jax
import numpy as np

import jaxsurv as js
from experiments.benchmarks import numba_loop, plain_jax
from experiments.benchmarks.cases import STQ, SWEEP
from experiments.benchmarks.timing import machine, rates, report
from jaxsurv._study.study import Study
from jaxsurv.papers import stq


def race(title: str, with_plain: bool, turns: int, *arguments: Any, **options: Any) -> None:
    """Race on what `simulate` does with these arguments."""
    env = js.envs.SurvivalGrid()
    study = Study(env, *arguments, **options)
    world, model = numba_loop.world_of(env), env.prepare()
    cells = [numba_loop.cell_of(agent, budget) for _, agent, budget in study.cells()]

    def ours() -> float:
        runs = js.simulate(env, *arguments, **options)
        return runs.survival_time.values.sum()

    def compiled() -> float:
        return numba_loop.survival_times(world, cells, study.lives, study.horizon).sum()

    def plain() -> float:
        return np.asarray(
            plain_jax.stq(model, np.float32(cells), study.lives, study.horizon)[0]
        ).sum()

    report(title, rates({"jaxsurv": ours, "Numba": compiled}, turns))
    if with_plain:
        report("", rates({"jaxsurv": ours, "plain JAX": plain}, repeats=3))


def main(with_plain: bool) -> None:
    print(machine())
    race("One setting, 8,000 lives", with_plain, 15, STQ, 400, lives=8000)
    race("One setting, 500 lives", with_plain, 61, STQ, 400)
    race("The whole study", with_plain, 15, stq.agents(), stq.BUDGETS)
    if jax.default_backend() != "cpu":
        race("A sweep of 1,000 settings", with_plain, 3, STQ, 400, over=SWEEP)


if __name__ == "__main__":
    main(with_plain="--numba-only" not in sys.argv)
