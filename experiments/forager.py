"""Forager, the paper's best agents and the exact limits, on the paper's map.

python experiments/forager.py [STEM [LIVES]]
"""

import sys

import jaxsurv as js
from jaxsurv.plots.style import new_figure

BUDGETS = (25, 50, 100, 200, 300, 400)
HORIZON = 5000


def main(stem: str = "results/forager", lives: str = "1000") -> None:
    env = js.envs.SurvivalGrid()
    agents = {
        "Forager (ours)": js.agents.Forager(),
        "STQ 50-800": js.agents.STQ(50, 800, epsilon=0),
        "Q-learning": js.agents.QLearning(),
    }
    runs = js.simulate(env, agents, BUDGETS, lives=int(lives), seed=2027, progress=True)
    table = js.summarize(runs, ["final_budget"])
    print(table.round(3).to_string(index=False))
    figure = new_figure(7.6, 3.1)
    for ax, name in zip(figure.subplots(1, 2), ("survived", "final_budget"), strict=True):
        js.plots.measure(runs, name, ax=ax)
        js.plots.limit(env, BUDGETS, HORIZON, name, ax=ax)
    figure.axes[1].legend().remove()
    js.plots.save_figure(figure, stem)


if __name__ == "__main__":
    main(*sys.argv[1:])
