"""The study of Perotto, Nargeot and Ouahbi (OLA 2024, hal-04699264)."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxsurv import plots, solvers
from jaxsurv._core import checks
from jaxsurv._core.files import StrPath, write_csv
from jaxsurv._study.simulation import simulate
from jaxsurv.agents import STQ, QLearning
from jaxsurv.analysis.statistics import summarize
from jaxsurv.envs import SurvivalGrid
from jaxsurv.plots.style import COLORS, Styles, new_figure, one_legend

__all__ = ["agents", "reproduce", "study"]


class Variant(NamedTuple):
    env: SurvivalGrid
    initial_value: float  # of the optimistic tables


SETTINGS = {
    "authors": Variant(SurvivalGrid(), 100),
    "printed": Variant(
        SurvivalGrid(start=(0, 0), spots=((24, 4, 10), (8, 1, 1), (16, 3, 2)), spread=0.2), 200
    ),
}
THERMOSTAT = Variant(SurvivalGrid(spots=((23, 3, 4), (6, 1, 2), (14, 2, 4)), spread=0.1), 100)
BUDGETS = (100, 150, 200, 250, 300, 350, 400)
THRESHOLDS = ((50, 800), (100, 200), (200, 400))
HORIZON = 5000
_SHOWN_BUDGET = 300
_EARLY_STEPS = 1000


def agents(initial_value: float = 100) -> dict[str, Any]:
    """List the paper's nine agents.


    Args:
        initial_value: Where the optimistic tables start.

    Returns:
        The agents, by label.

    >>> len(js.papers.stq.agents())
    9
    """
    return {
        "Q eps=0.1": QLearning(epsilon=0.1),
        "Q greedy": QLearning(epsilon=0),
        "Q optimistic": QLearning(initial_value, epsilon=0),
    } | {
        f"STQ {low}-{high} {name}": STQ(low, high, initial_value, epsilon)
        for name, epsilon in (("greedy", 0), ("eps=0.1", 0.1))
        for low, high in THRESHOLDS
    }


def study(setting: str = "authors", lives: int = 500, **options: Any) -> xr.Dataset:
    """Run the nine agents from the seven budgets.


    Args:
        setting: "authors" follows their script, and "printed" the text of the paper.
        lives: In each setting.
        options: For `simulate`.

    Returns:
        The result.

    >>> js.papers.stq.study(lives=10).survived.shape
    (9, 7, 10)
    """
    checks.one_of("setting", setting, SETTINGS)
    env, initial_value = SETTINGS[setting]
    return simulate(env, agents(initial_value), BUDGETS, lives=lives, horizon=HORIZON, **options)


def reproduce(
    out: StrPath, setting: str = "authors", lives: int = 500, seed: int = 0, progress: bool = False
) -> str:
    """Write the paper's Figures 2 to 7, and its numbers as stq.csv.


    Args:
        out: The folder.
        setting: "authors" follows their script, and "printed" the text of the paper.
        lives: In each setting.
        seed: Of all random streams.
        progress: Show a progress bar.

    Returns:
        A short summary, as text.

    >>> print(js.papers.stq.reproduce("results"))  # doctest: +SKIP
    """
    runs = study(setting, lives, seed=seed, progress=progress)
    env, initial_value = SETTINGS[setting]
    table = summarize(runs, ["survival_time", "final_budget", "exploration"])
    described = _with_settings(table, agents(initial_value)).assign(setting=setting, seed=seed)
    write_csv(described, Path(out, "stq.csv"))

    figures = {
        "figure2_thresholds": _thresholds_figure(lives, seed),
        "figure3_world": _world_figure(env),
        "figure4_survival_time": _survival_time_figure(runs),
        "figure5_exploration": _measure_figure(runs, "exploration"),
        "figure6_final_budget": _measure_figure(runs, "final_budget"),
        "figure7_budget_over_time": _over_time_figure(runs.sel(budget=_SHOWN_BUDGET)),
    }
    for name, figure in figures.items():
        plots.save_figure(figure, Path(out, f"stq_{name}"))
    heading = f"STQ, setting {setting!r}, from a budget of {_SHOWN_BUDGET}, {lives:,} lives each"
    return f"{heading}\n{_summary(table[table['budget'] == _SHOWN_BUDGET])}"


def _with_settings(table: pd.DataFrame, by_label: dict[str, Any]) -> pd.DataFrame:
    names = ("epsilon", "initial_value", "safety_threshold", "exploration_threshold")
    rows = [
        {"agent": label} | {name: getattr(agent, name, None) for name in names}
        for label, agent in by_label.items()
    ]
    return pd.DataFrame(rows).merge(table, on="agent")


def _summary(table: pd.DataFrame) -> str:
    interval = "{0.final_budget_low:,.0f} to {0.final_budget_high:,.0f}"
    columns = {
        "agent": table["agent"],
        "survived": table["survival_rate"].map("{:.1%}".format),
        "explored": table["exploration_mean"].map("{:.1%}".format),
        "final budget": table["final_budget_mean"].map("{:,.0f}".format),
        "95% interval": [
            "none" if pd.isna(row.final_budget_low) else interval.format(row)
            for row in table.itertuples()
        ],
    }
    return pd.DataFrame(columns).to_string(index=False)


def _styled(runs: xr.Dataset) -> tuple[xr.Dataset, Styles]:
    """Q-learners are grey and STQ's thresholds have a colour each; dashes mark epsilon."""
    labels = [label.replace("eps=", "ε = ") for label in runs["agent"].values]
    colors = ["black", "black", "0.5", *COLORS[:3], *COLORS[:3]]
    styles = {
        label: {"color": color, "marker": marker}
        | ({"linestyle": "--", "markerfacecolor": "white"} if "ε" in label else {"linestyle": "-"})
        for label, color, marker in zip(labels, colors, "ooXsD^sD^", strict=True)
    }
    return runs.assign_coords(agent=labels), styles


def _measure_figure(runs: xr.Dataset, name: str) -> Figure:
    figure, (runs, styles) = new_figure(), _styled(runs)
    plots.measure(runs, name, ax=figure.subplots(), styles=styles)
    return figure


def _survival_time_figure(runs: xr.Dataset) -> Figure:
    """Several agents have nearly the same curve, so each kind gets a panel."""
    figure, (runs, styles) = new_figure(7.2, 3.6), _styled(runs)
    panels = figure.subplots(1, 3, sharey=True)
    for ax, first, title in zip(
        panels, (0, 3, 6), ("Q-learning", "STQ, greedy", "STQ, ε = 0.1"), strict=True
    ):
        plots.measure(
            runs.isel(agent=slice(first, first + 3)), "survival_time", ax=ax, styles=styles
        )
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), frameon=False, fontsize="small")
        _letter(ax, title)
        ax.label_outer()
    return figure


def _over_time_figure(runs: xr.Dataset) -> Figure:
    figure, (runs, styles) = new_figure(7.2, 4.2), _styled(runs)
    whole, start = figure.subplots(1, 2)
    plots.mean_curve(runs, ax=whole, styles=styles)
    plots.mean_curve(runs, ax=start, styles=styles)
    early = runs["mean_budget"].sel(time=slice(_EARLY_STEPS))
    start.set(xlim=(0, _EARLY_STEPS), ylim=(0, 1.05 * float(early.max())), ylabel="")
    _letter(whole, f"From a budget of {_SHOWN_BUDGET}")
    _letter(start, f"The first {_EARLY_STEPS:,} steps")
    one_legend(figure, columns=3)
    return figure


def _thresholds_figure(lives: int, seed: int) -> Figure:
    pair = {
        f"Thresholds 100, {high}": STQ(100, high, THERMOSTAT.initial_value) for high in (100, 200)
    }
    runs = simulate(THERMOSTAT.env, pair, 200, lives=lives, horizon=2000, seed=seed)
    first = simulate(THERMOSTAT.env, pair, 200, lives=1, horizon=2000, seed=seed, curve_points=2000)
    figure = new_figure(7.2, 3.4)
    for ax, name in zip(figure.subplots(1, 2), ("budget", "exploration"), strict=True):
        for curve, color in zip(first[f"mean_{name}"], COLORS, strict=False):
            ax.plot(first["time"], curve, color=color, linewidth=0.5, alpha=0.7)
        plots.mean_curve(runs, name, ax=ax)
        _letter(ax, name.capitalize())
    for height, dashes, name in ((100, ":", "Safety"), (200, "-.", "Higher exploration")):
        figure.axes[0].axhline(height, linestyle=dashes, c="0.3", lw=0.8, label=f"{name} threshold")
    figure.suptitle(f"Mean of {lives:,} lives (thick), and the first life (thin)", size="medium")
    one_legend(figure, columns=2)
    return figure


def _letter(ax: Axes, title: str) -> None:
    ax.set_title(f"({'abc'[ax.figure.axes.index(ax)]}) {title}", loc="left", fontsize="medium")


def _world_figure(env: SurvivalGrid) -> Figure:
    figure = new_figure(7.2, 4.8)
    rows = figure.add_gridspec(2, height_ratios=(3, 2))
    top: Any = figure.add_subplot(rows[0], projection="3d")
    plots.relief(env, jax.jit(SurvivalGrid.mean_rewards)(env), "Mean reward", ax=top)
    top.view_init(elev=22, azim=-76)
    top.set_box_aspect((25, 6, 7), zoom=1.85)
    top.xaxis.labelpad, top.yaxis.labelpad, top.zaxis.labelpad = 10, -10, -9
    top.tick_params(pad=-3)
    for artist in top.collections:
        artist.set_clip_on(False)
    q = solvers.q_values(env, discount=0.95)
    bottom = plots.q_map(env, q, "True Q-value", ax=figure.add_subplot(rows[1]))
    plots.policy_map(env, q, ax=bottom)
    bottom.plot(*env.start, "o", color="white", markeredgecolor="black")
    return figure
