"""Forager against the best of the paper's nine agents, on worlds that it was not developed on.

python experiments/forager_maps.py [FIRST_SEED [MAPS [LIVES]]]
"""

import sys

import gymnasium
import numpy as np
import pandas as pd

import jaxsurv as js

# Around the paper's 25 x 5. They are few, since each takes a compilation.
SIZES = ((18, 6), (22, 8), (24, 4), (29, 6), (34, 5))
RIVALS = js.papers.stq.agents()


def contest(env: js.Environment, budgets: list[float], lives: int, seed: int) -> pd.DataFrame:
    """The rival is whichever agent is best in hindsight, for each measure on its own."""
    runs = js.simulate(
        env, RIVALS | {"Forager": js.agents.Forager()}, budgets, lives=lives, seed=seed
    )
    final, ruin = runs.final_budget.mean("life"), 1 - runs.survived.mean("life")
    columns = {
        "final": final.sel(agent="Forager"),
        "rival's final": final.sel(agent=[*RIVALS]).max("agent"),
        "ceiling": np.add(budgets, js.solvers.best_return(env, 5000)),
        "ruin": ruin.sel(agent="Forager"),
        "rival's ruin": ruin.sel(agent=[*RIVALS]).min("agent"),
    }
    return pd.DataFrame(columns, pd.Index(budgets, name="budget"))


def main(first_seed: int = 1000, maps: int = 30, lives: int = 256) -> None:
    tables = {}
    for number in range(maps):
        seed, (width, height) = first_seed + number, SIZES[number * len(SIZES) // maps]
        slip = round(np.random.default_rng(seed).uniform(0.1, 0.2), 2) if number % 3 == 2 else 0
        env = js.envs.random_grid(seed, width=width, height=height, slip=slip)
        tables[seed, f"{width}x{height}", slip] = contest(env, [100, 300], lives, seed)
    table = pd.concat(tables, names=["seed", "size", "slip"])
    print(table.unstack("budget").round(2).to_string())
    for budget, rows in table.groupby("budget"):
        # A mean below the initial budget counts as that, or a rival near 0 would decide the ratio.
        ratios = rows["final"].clip(budget) / rows["rival's final"].clip(budget)
        room = rows["ceiling"] / rows["rival's final"].clip(budget)
        ruins = rows[["ruin", "rival's ruin"]].mean()
        print(
            f"\nFrom {budget}: final budget x {np.exp(np.log(ratios).mean()):.2f} in geometric mean"
        )
        print(f"(an agent that knew the map would reach x {np.exp(np.log(room).mean()):.2f})")
        print(f"ruined {ruins.iloc[0]:.1%} against {ruins.iloc[1]:.1%}; loses on:")
        losses = (rows["final"] < rows["rival's final"]) | (rows["ruin"] > rows["rival's ruin"])
        print(rows[losses].round(3).to_string())

    others = {
        "bandit": (js.envs.Tabular.bandit([-0.5, -0.2, -0.1, 0.1, 0.3]), 10),
        "FrozenLake": (js.envs.from_gymnasium(gymnasium.make("FrozenLake-v1"), restart=True), 10),
        "Taxi": (js.envs.from_gymnasium(gymnasium.make("Taxi-v4"), restart=True), 20_000),
    }
    rows = {name: contest(env, [x], lives, first_seed) for name, (env, x) in others.items()}
    print("", pd.concat(rows).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
