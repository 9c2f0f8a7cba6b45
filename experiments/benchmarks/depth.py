"""jaxsurv, a tuned Numba loop and plain JAX, side by side on the main job.

python -m experiments.benchmarks.depth [--numba-only]
"""

import sys

import numpy as np

import jaxsurv as js
from experiments.benchmarks import numba_loop, plain_jax
from experiments.benchmarks.timing import machine, rates, report
from jaxsurv.papers import stq


def race(title: str, agents: dict, budgets: tuple, lives: int, with_plain: bool) -> None:
    env = js.envs.SurvivalGrid()
    world, model = numba_loop.world_of(env), env.prepare()
    cells = [numba_loop.cell_of(agent, budget) for agent in agents.values() for budget in budgets]

    def ours() -> float:
        runs = js.simulate(env, agents, budgets, lives=lives, horizon=stq.HORIZON)
        return runs.survival_time.values.sum()

    def compiled() -> float:
        return numba_loop.survival_times(world, cells, lives, stq.HORIZON).sum()

    def plain() -> float:
        return sum(plain_jax.stq(model, np.float32(x), lives, stq.HORIZON)[0].sum() for x in cells)

    report(title, rates({"jaxsurv": ours, "Numba": compiled}, repeats=15))
    if with_plain:
        report("", rates({"jaxsurv": ours, "plain JAX": plain}, repeats=3))


def main(with_plain: bool) -> None:
    print(machine())
    one = {"STQ": js.agents.STQ(200, 400)}
    race("One setting, 8,000 lives", one, (400,), 8000, with_plain)
    race("One setting, 500 lives", one, (400,), 500, with_plain)
    race("The whole study", stq.agents(), stq.BUDGETS, 500, with_plain)


if __name__ == "__main__":
    main(with_plain="--numba-only" not in sys.argv)
