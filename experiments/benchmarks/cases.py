"""The cases of width.py. With a name, times that one; without, lists them."""

import dataclasses
import functools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy

import jaxsurv as js
from experiments.benchmarks.timing import machine, timed
from experiments.benchmarks.user_agent import ExpectedSarsa, stochastic_world

GRID, STQ = js.envs.SurvivalGrid(), js.agents.STQ(200, 400)
FIELD = js.envs.SurvivalField()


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


@functools.cache
def across_maps() -> Any:
    return js.simulate(MAPS, js.papers.stq.agents(), 200)


@functools.cache
def sparse_ring() -> Any:
    ahead = scipy.sparse.eye_array(100_000, k=1) + scipy.sparse.eye_array(100_000, k=-99_999)
    moves = [0.9 * x + 0.1 * x.T for x in (ahead, ahead.T)]
    return js.envs.Tabular.by_action(moves, np.linspace(0, 1, 100_000))


@functools.cache
def lacking_actions() -> Any:
    available = (np.arange(100)[:, None] + np.arange(4)) % 3 > 0
    return dataclasses.replace(stochastic_world(100, 4), available_actions=available)


@functools.cache
def terrain() -> Any:
    rng = np.random.default_rng(0)
    features = rng.normal(size=(30, 30, 40)).cumsum(axis=1) / 5
    return js.envs.Terrain(rng.random((30, 30)), features, rng.normal(size=40), 10, offset=60)


def combined() -> None:
    runs = js.combine([study().isel(agent=[i]) for i in range(9)], "agent")
    js.replay(runs.isel(agent=0, budget=0), 0)


@js.pytree
class Watched(js.agents.STQ):
    def curves(self, state: Any) -> dict[str, jax.Array]:
        return {"surviving": self.mode(state)}


MAPS = [js.envs.random_grid(seed) for seed in range(12)]
LEDGE = js.envs.grid_from_text(
    ["X" * 9, *["." * 9] * 6, "S...9...."], terminal="9", deadly="X", restart=True
)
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
    "1 map, 500 lives": simulation(MAPS[:1], lives=500),
    "12 maps of different sizes, 500 lives": simulation(MAPS, lives=500),
    "the same, user's agent": simulation(MAPS, ExpectedSarsa(), lives=500),
    "a warm start": simulation(agent=js.agents.STQ(200, 400, np.full((125, 4), 100))),
    "a learning rate of 1/n": simulation(agent=js.agents.STQ(200, 400, learning_rate="1/n")),
    "a given policy": simulation(agent=js.agents.Policy(np.full((125, 4), 0.25)), budget=None),
    "deadly and terminal cells": simulation(LEDGE),
    "the same, with 500 episodes recorded": simulation(LEDGE, episodes=500),
    "actions that states lack": simulation(lacking_actions),
    "100,000 states from scipy.sparse, 128 lives x 50,000": simulation(
        sparse_ring, lives=128, horizon=50_000
    ),
    "regret over time": simulation(regret=True),
    "a user's curve": simulation(agent=Watched(200, 400)),
    "the jax back end": simulation(backend="jax"),
    "traces and tables, 500 lives": simulation(lives=500, trace=True, tables=True),
    "live under the user's vmap, 500 lives": lambda: own_vmap(
        jax.random.split(jax.random.key(0), 500)
    ),
    "Forager, 512 lives": simulation(agent=js.agents.Forager(), lives=512),
    "Forager in 1,000 stochastic states, 64 lives": simulation(
        world(1000, 4), js.agents.Forager(), None, lives=64
    ),
    **{
        f"baseline {name}, 256 lives": simulation(
            agent=getattr(js.agents, name)(), budget=None, lives=256
        )
        for name in ("SARSA", "DynaQ", "RMax", "PosteriorSampling", "UCB1")
    },
    "field: STQ on bins": simulation(js.envs.Binned(FIELD, (25, 5))),
    "field: DQN, 64 lives": simulation(FIELD, js.agents.DQN(), None, lives=64),
    "field: DeepSTQ, 64 lives": simulation(FIELD, js.agents.DeepSTQ(), lives=64),
    **{
        f"{name}, 256 lives x 50": simulation(
            js.envs.HazardGrid(), getattr(js.agents, name)(), None, lives=256, horizon=50
        )
        for name in ("Unsafe", "Linear", "Instantaneous", "LoBiSaRL", "Shield")
    },
    "Shield with four moves, 256 lives x 50": simulation(
        js.envs.HazardGrid(stay=False), js.agents.Shield(), None, lives=256, horizon=50
    ),
    "Shield on a terrain of 30 x 30 with 40 features, 32 lives x 50": simulation(
        terrain, js.agents.Shield(), None, lives=32, horizon=50
    ),
    "Scout, 32 lives x 100 episodes": simulation(
        js.envs.HazardGrid(initial_samples=10), js.agents.Scout(), None, lives=32
    ),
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
    "the study: combine and replay": combined,
    "the study: format_table": lambda: js.format_table(js.summarize(study())),
    "12 maps x 9 agents: summarize across": lambda: js.summarize(across_maps(), across="env"),
    "12 maps: compare across": lambda: js.compare(
        across_maps(), "Q greedy", "Q eps=0.1", across="env"
    ),
    "12 maps x 9 agents: performance_profile": lambda: js.plots.performance_profile(
        across_maps(), ax=js.plots.style.new_figure().subplots()
    ),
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
