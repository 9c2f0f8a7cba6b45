"""The suite's figure, and the folder that its command writes."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxsurv._core import checks
from jaxsurv._core.files import replacing
from jaxsurv.analysis.estimates import estimate_across
from jaxsurv.analysis.statistics import summarize
from jaxsurv.analysis.storage import export_csv, save
from jaxsurv.analysis.tables import format_table
from jaxsurv.plots import style
from jaxsurv.suite.scores import against_best, checked_runs, leaderboard

_TITLES = {"survived": "Survival rate", "share": "Final budget / limit"}


def figure(runs: xr.Dataset) -> Figure:
    """Draw each family's survival and final budget, at both initial budgets.

    Args:
        runs: From `run`.

    Returns:
        A figure, in which agents have 95% intervals across worlds, and each baseline is a tick.

    >>> agents = {"Sum": js.agents.EmpiricalSum()}
    >>> runs = js.suite.run(agents, "Gaussian bandits", worlds=2, with_baselines=False)
    >>> js.plots.save_figure(js.suite.figure(runs), "suite")
    """
    checks.one_of("dimension", "family", map(str, checked_runs(runs).dims))
    drawn = style.new_figure(9.2, 1.2 + 0.26 * runs.sizes["family"])
    panels = [(budget, name) for budget in runs.budget.values for name in _TITLES]
    for ax, (budget, name) in zip(drawn.subplots(1, len(panels), sharey=True), panels, strict=True):
        _panel(ax, runs.sel(budget=budget), name)
        ax.set_title(style.plain(f"{budget} budget".capitalize()), fontsize="medium")
    drawn.axes[0].set_yticks(range(runs.sizes["family"]), map(style.plain, runs.family.values))
    drawn.axes[0].set_ylim(runs.sizes["family"] - 0.5, -0.5)
    style.one_legend(drawn, 4)
    return drawn


def _panel(ax: Axes, runs: xr.Dataset, name: str) -> None:
    rows, is_baseline = np.arange(runs.sizes["family"]), runs.is_baseline.values
    entrants = runs.agent.values[~is_baseline]
    for number, label in enumerate(entrants):
        mean, low, high = estimate_across(runs.sel(agent=label), name, "env").values()
        places = rows + 0.5 * (number - (len(entrants) - 1) / 2) / len(entrants)
        color = style.COLORS[number % len(style.COLORS)]
        ax.hlines(places, low, high, color=color, linewidth=1.2)
        ax.plot(mean, places, "o", color=color, markersize=5, label=style.plain(label))
    if is_baseline.any():
        means = runs[name].sel(agent=is_baseline).mean(["env", "life"]).transpose("family", "agent")
        *others, best = np.sort(means.values).T
        tick: dict[str, Any] = {"marker": "|", "linestyle": "", "zorder": 1.5}
        label = "best baseline, tuned for the family"
        ax.plot(best, rows, color="k", markersize=11, markeredgewidth=1.6, label=label, **tick)
        places = np.tile(rows, len(others))
        ax.plot(np.ravel(others), places, color="0.65", label="other baselines", **tick)
    ax.set_xlim(-0.04, 1.04)
    style.finish(ax, _TITLES[name], "")


def write(runs: xr.Dataset, out: Path, agent: str) -> str:
    """Write the data, the tables and the figure, and return the leaderboard."""
    save(runs, out / "suite.nc")
    board, gaps = leaderboard(runs), against_best(runs, agent)
    export_csv(board, out / "suite_leaderboard.csv")
    export_csv(gaps, out / "suite_against_best.csv")
    export_csv(summarize(runs, ["final_budget", "share"], across="env"), out / "suite_summary.csv")
    text = format_table(board, "markdown")
    with replacing(out / "suite_leaderboard.md") as scratch:
        scratch.write_text(f"{text}\n\n{format_table(gaps.round(3), 'markdown')}\n", "utf-8")
    style.save_figure(figure(runs), out / "suite")
    return text
