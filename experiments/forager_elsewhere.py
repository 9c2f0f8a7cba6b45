"""Forager in worlds unlike the suite's, against the best of some untuned baselines.

python experiments/forager_elsewhere.py [LIVES]
"""

import sys
from dataclasses import replace

import gymnasium
import numpy as np

import jaxsurv as js

RIVALS = {
    "greedy Q": js.agents.QLearning(epsilon=0, learning_rate=0.2),
    "STQ": js.agents.STQ(),
    "Dyna-Q": js.agents.DynaQ(),
    "R-max": js.agents.RMax(),
}


def combination_lock(length: int) -> js.envs.Tabular:
    """One of three actions leads on, and the others back to the start. Only the end pays."""
    successors, states = np.zeros((length, 3, 1), int), np.arange(length)
    successors[states, states % 3, 0] = np.minimum(states + 1, length - 1)
    rewards = np.where(successors[..., 0] == length - 1, 1, -0.1)
    return js.envs.Tabular(np.ones(successors.shape), rewards, 0, successors, reward_variance=0.05)


def toy_text(name: str, cost: float = 0) -> js.envs.Tabular:
    world = js.envs.from_gymnasium(gymnasium.make(name), restart=True)
    return replace(world, rewards=world.rewards - cost)


def main(lives: str = "128") -> None:
    worlds = {
        "FrozenLake, cost 0.002": (toy_text("FrozenLake-v1", 0.002), 10),
        "Taxi": (toy_text("Taxi-v4"), 20_000),
        "combination lock of 12": (combination_lock(12), 30),
        "grid of 40 x 25": (js.envs.random_grid(1, width=40, height=25), 300),
        "paper's map, 3 deadly cells": (
            js.envs.SurvivalGrid(deadly=[(9, 0), (12, 4), (19, 0)]),
            300,
        ),
    }
    for name, (world, budget) in worlds.items():
        runs = js.simulate(
            world, {"Forager": js.agents.Forager()} | RIVALS, budget, lives=int(lives)
        )
        means = runs[["survived", "final_budget"]].mean("life").to_pandas()
        print(f"{name}, from {budget}", means.round(2).T.to_string(), sep="\n", end="\n\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
