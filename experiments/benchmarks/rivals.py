"""Other features against what a user would otherwise write, and against a plain batch of STQ.

python -m experiments.benchmarks.rivals
"""

import multiprocessing
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxsurv as js
from experiments.benchmarks import plain_jax, scipy_lobisarl
from experiments.benchmarks.cases import STQ
from experiments.benchmarks.timing import machine, rates, report
from experiments.benchmarks.user_agent import ExpectedSarsa, stochastic_world
from jaxsurv._engine import scheduler


def steps_of(env: Any, agent: Any, lives: int, budget: float = 400) -> Callable[[], float]:
    return lambda: js.simulate(env, agent, budget, lives=lives).survival_time.values.sum()


def main() -> None:
    print(machine())
    world = stochastic_world(100, 4)
    contenders = {
        "jaxsurv": steps_of(world, ExpectedSarsa(), 2000),
        "plain JAX": lambda: plain_jax.expected_sarsa(world.prepare(), 2000, 5000)[0].sum(),
    }
    report("A user's agent in a stochastic world", rates(contenders, 3))

    grid = js.envs.SurvivalGrid()
    contenders = {
        "STQ": steps_of(grid, js.agents.STQ(), 8000),
        "Forager": steps_of(grid, js.agents.Forager(), 256),
    }
    report("The cost of a Forager step", rates(contenders, 5))

    contenders = {
        "none": steps_of(grid, STQ, 8000),
        "95%": steps_of(grid, STQ, 40_000, budget=62),
    }
    report("The cost of a live step, by the share of lives ruined early", rates(contenders, 25))

    hazard, cores = js.envs.HazardGrid(), len(scheduler.workers_on(jax.devices("cpu")))
    worlds = [jax.device_get(hazard.reset(jax.random.key(i))) for i in range(8 * cores)]
    jobs = [(x, start.knowledge, np.random.default_rng(i)) for i, (x, start) in enumerate(worlds)]
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        contenders = {
            "jaxsurv": lambda: (
                js.simulate(hazard, js.agents.LoBiSaRL(), lives=256, horizon=50).lives
            ),
            "SciPy": lambda: len(pool.starmap(scipy_lobisarl.live, jobs)),
        }
        report("LoBiSaRL, with a SciPy process on each core", rates(contenders, 3), "lives")


if __name__ == "__main__":
    main()
