"""Compare every row of both reference tables with a fresh simulation, by z-score.

python experiments/check_reference.py [SEED]
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import jaxsurv as js

TABLES = Path(__file__).parents[1] / "tests" / "reference"
LIMIT = 4.5  # by chance, one in 150,000 scores passes this


def z_scores(row: Any, lives: int, seed: int) -> dict[str, float]:
    """Simulate one row, and score each of its measures against the table."""
    settings = js.papers.stq.SETTINGS | {"thermostat": js.papers.stq.THERMOSTAT}
    env = settings[getattr(row, "setting", "authors")].env
    env = replace(env, spread=getattr(row, "spread", env.spread))
    learning = {"initial_value": row.initial_value, "epsilon": row.epsilon}
    agent = js.agents.QLearning(**learning)
    if row.agent == "stq":
        agent = js.agents.STQ(row.safety_threshold, row.exploration_threshold, **learning)
    runs = js.simulate(env, agent, row.budget, lives=lives, horizon=row.horizon, seed=seed)

    # Where few survive, the mean final budget hangs on a handful of lives and is far from normal.
    names = ["survival_time", "exploration"] + ["final_budget"] * (row.survival_rate >= 0.05)
    scores = {}
    for name in names:
        ours, mean, sd = runs[name].values, getattr(row, f"{name}_mean"), getattr(row, f"{name}_sd")
        # Both samples estimate one variance, and a small one can miss the tail: pool them.
        pooled = (ours.var() * lives + sd**2 * row.lives) / (lives + row.lives)
        scores[name] = (ours.mean() - mean) / np.sqrt(pooled * (1 / lives + 1 / row.lives))
    survivors = np.array([runs.survived.sum().item(), round(row.survival_rate * row.lives)])
    counts = np.array([lives, row.lives])
    chance = stats.fisher_exact([survivors, counts - survivors]).pvalue
    scores["survival_rate"] = stats.norm.isf(chance / 2) * np.sign(-np.diff(survivors / counts))[0]
    return scores


def main(seed: int = 0) -> None:
    worst = 0.0
    for path in sorted(TABLES.glob("*.csv")):
        table = pd.read_csv(path)
        scores = pd.DataFrame(
            z_scores(row, 10_000, seed * 1000 + row.Index) for row in table.itertuples()
        )
        print(f"{path.name}: {len(table)} rows")
        summary = {"scores": scores.count(), "rms z": (scores**2).mean() ** 0.5}
        print(pd.DataFrame(summary | {"largest |z|": scores.abs().max()}).round(2), end="\n\n")
        worst = max(worst, scores.abs().max().max())
    sys.exit(f"a score passed {LIMIT}" if worst > LIMIT else 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
