"""Draw the study in thresholds.toml for docs/stq.md.

python experiments/thresholds.py [STEM]
"""

import sys
from pathlib import Path

import jaxsurv as js
from jaxsurv._study.execution import run
from jaxsurv.cli.experiment import read_experiment
from jaxsurv.plots.style import new_figure


def main(stem: str = "results/thresholds") -> None:
    study = read_experiment(Path(__file__).with_suffix(".toml"))
    runs = run(study, progress=True)
    baseline = js.simulate(study.env, js.agents.QLearning(), study.budget, lives=10_000)
    figure = new_figure(7.2, 5.6)
    for ax, name in zip(figure.subplots(2), ("final_budget", "survived"), strict=True):
        js.plots.heat_map(runs, name, x="agent.initial_value", ax=ax).set_ylabel("Thresholds")
        mean = baseline[name].mean().item()
        shown = f"{mean:,.0f}" if mean > 1 else f"{mean:.2f}"
        ax.set_title(f"Q-learning with ε = 0.1 reaches {shown}", fontsize="medium")
    js.plots.save_figure(figure, stem)


if __name__ == "__main__":
    main(*sys.argv[1:])
