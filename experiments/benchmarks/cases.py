"""The cases of width.py. With a name, times that one; without, lists them."""

import functools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxsurv as js
from experiments.benchmarks.timing import machine, timed
from experiments.benchmarks.user_agent import ExpectedSarsa, stochastic_world

GRID, STQ = js.envs.SurvivalGrid(), js.agents.STQ(200, 400)


def simulation(env: Any = GRID, agent: Any = STQ, budget: Any = 400, **options: Any) -> Callable:
    options.setdefault("lives", 4000)
    return lambda: js.simulate(env() if callable(env) else env, agent, budget, **options)


def world(*sizes: int) -> Callable:
    return functools.cache(functools.partial(stochastic_world, *sizes))


@functools.cache
def study() -> Any:
    return js.papers.stq.study()


@jax.jit
def own_vmap(keys: jax.Array) -> jax.Array:
    return jax.vmap(lambda key: js.live(key, GRID, STQ, 400).survival_time)(keys)


def draw() -> None:
    figure = js.plots.style.new_figure()
    js.plots.measure(study(), ax=figure.subplots())
    js.plots.save_figure(figure, "figure")


AGENTS = {"agent.epsilon": np.linspace(0, 0.2, 100), "agent.discount": np.linspace(0.9, 0.96, 100)}
WORLDS = {"env.slip": np.linspace(0, 0.2, 100), "env.spread": np.linspace(0.2, 0.3, 100)}
SWEEP = {"agent.epsilon": np.linspace(0, 0.2, 40), "agent.initial_value": np.linspace(50, 100, 25)}
CASES = {
    "1 life, 100 steps": simulation(lives=1, horizon=100),
    "500 lives": simulation(lives=500),
    "10,000 lives": simulation(lives=10_000),
    "100,000 lives": simulation(lives=100_000),
    "horizon 100, 100,000 lives": simulation(lives=100_000, horizon=100),
    "horizon 100,000, 128 lives": simulation(lives=128, horizon=100_000),
    "horizon 1,000,000, 128 lives": simulation(lives=128, horizon=1_000_000),
    "95% ruined early, 40,000 lives": simulation(budget=62, lives=40_000),
    "10 states, stochastic": simulation(world(10, 4)),
    "1,000 states, stochastic": simulation(world(1000, 4)),
    "100,000 states, stochastic, 128 lives x 50,000": simulation(
        world(100_000, 4), lives=128, horizon=50_000
    ),
    "10,000 states, grid, 512 lives x 50,000": simulation(
        js.envs.SurvivalGrid(100, 100), budget=None, lives=512, horizon=50_000
    ),
    "2 actions": simulation(world(100, 2)),
    "20 actions": simulation(world(100, 20)),
    "user's agent": simulation(world(100, 4), ExpectedSarsa()),
    "sweep, 1,000 settings x 500 lives": simulation(lives=500, over=SWEEP),
    "sweep, 10,000 agents x 10 lives": simulation(lives=10, over=AGENTS),
    "sweep, 10,000 worlds x 10 lives": simulation(lives=10, over=WORLDS),
    "the jax back end": simulation(backend="jax"),
    "traces and tables, 500 lives": simulation(lives=500, trace=True, tables=True),
    "live under the user's vmap, 500 lives": lambda: own_vmap(
        jax.random.split(jax.random.key(0), 500)
    ),
    "Forager, 512 lives": simulation(agent=js.agents.Forager(), lives=512),
    **{
        f"{name}, 256 lives x 50": simulation(
            js.envs.HazardGrid(), getattr(js.agents, name)(), None, lives=256, horizon=50
        )
        for name in ("Unsafe", "Linear", "Instantaneous", "LoBiSaRL", "Shield")
    },
    "LoBiSaRL, 2,560 lives x 1": simulation(
        js.envs.HazardGrid(), js.agents.LoBiSaRL(), None, lives=2560, horizon=1
    ),
    "solvers: q_values and best_return": lambda: (
        js.solvers.q_values(GRID),
        js.solvers.best_return(GRID, 5000),
    ),
    "solvers: best_survival": lambda: js.solvers.best_survival(GRID, [5, 10], 5000),
    "the study: summarize": lambda: js.summarize(study()),
    "the study: kaplan_meier": lambda: js.kaplan_meier(study()),
    "the study: save and load": lambda: (js.save(study(), "runs.nc"), js.load("runs.nc")),
    "the study: plot": draw,
}


def main(name: str) -> None:
    result = jax.block_until_ready(CASES[name]())
    first_done, seconds = time.time(), []
    steps = result.sum() if isinstance(result, jax.Array) else 0
    if "survival_time" in getattr(result, "data_vars", ()):
        steps = result.survival_time.sum()
    del result
    while sum(seconds) < 1.5:
        seconds.append(timed(CASES[name])[0])
    print(first_done, statistics.median(seconds), int(steps))


if __name__ == "__main__":
    main(sys.argv[1]) if sys.argv[1:] else print(machine(), *CASES, sep="\n")
