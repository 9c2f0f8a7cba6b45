"""How often the intervals across worlds cover the truth: python experiments/world_coverage.py"""

from collections.abc import Callable

import numpy as np
from scipy import stats

import jaxsurv as js
from jaxsurv.analysis.across import Scores, improvement

SAMPLES, LIVES, SEED = 1000, 50, 2027
RNG = np.random.default_rng(SEED)

Family = Callable[[int, int], np.ndarray]  # draws two agents' scores, [2, worlds, lives]


def normal(worlds: int, lives: int) -> np.ndarray:
    effects = RNG.normal(size=(2, worlds, 1)) + RNG.normal(size=(2, 1, lives))
    return effects + RNG.normal(size=(2, worlds, lives))


def lognormal(worlds: int, lives: int) -> np.ndarray:
    return RNG.lognormal(size=(2, worlds, 1)) * RNG.gamma(2, size=(2, worlds, lives))


def real() -> Family:
    """Sample from the final budgets of STQ and Q-learning on 1,000 maps."""
    maps = [js.envs.random_grid(SEED + i) for i in range(1000)]
    agents = {"STQ": js.agents.STQ(), "Q": js.agents.QLearning()}
    runs = js.simulate(maps, agents, 200, lives=1000, seed=SEED, curve_points=1)
    budgets = runs.final_budget.transpose("agent", ...).values
    return lambda *counts: budgets[:, *np.ix_(*(RNG.integers(1000, size=n) for n in counts))]


def coverage(family: Family, worlds: int) -> np.ndarray:
    truth = np.mean([true_values(*family(4000, 500)) for _ in range(30)], axis=0)
    counted, covers = np.ones((worlds, LIVES), bool), []
    for _ in range(SAMPLES):
        xs, ys = family(worlds, LIVES)
        scores, gaps = Scores(xs, counted), Scores(xs - ys, counted)
        found = (
            scores.mean(),
            scores.interquartile_mean(),
            gaps.mean(),
            improvement(xs, ys, counted),
        )
        covers.append([x.low <= true <= x.high for x, true in zip(found, truth, strict=True)])
    return np.mean(covers, axis=0)


def true_values(xs: np.ndarray, ys: np.ndarray) -> list[float]:
    wins = (np.sign(xs - np.roll(ys, 1, axis=1)).mean() + 1) / 2
    return [xs.mean(), stats.trim_mean(xs.ravel(), 0.25), (xs - ys).mean(), wins]


if __name__ == "__main__":
    print("| Scores | Worlds | Mean | Interquartile mean | Difference | Improvement |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, family in {"Normal": normal, "Lognormal": lognormal, "Random maps": real()}.items():
        for worlds in (5, 20, 50):
            cells = " | ".join(f"{x:.1%}" for x in coverage(family, worlds))
            print(f"| {name} | {worlds} | {cells} |", flush=True)
