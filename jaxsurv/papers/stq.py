"""The study of Perotto, Nargeot and Ouahbi (OLA 2024, hal-04699264)."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from jaxsurv import plots, solvers
from jaxsurv._core import checks
from jaxsurv._core.files import StrPath, write_csv
from jaxsurv._study.simulation import simulate
from jaxsurv.agents import STQ, QLearning
from jaxsurv.analysis.statistics import summarize
from jaxsurv.envs import SurvivalGrid
from jaxsurv.plots.style import COLORS, new_figure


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


def agents(initial_value: float = 100) -> dict[str, Any]:
    """Return the paper's nine agents, by label."""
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
    """Run the nine agents from the seven budgets. `options` go to `simulate`."""
    checks.one_of("setting", setting, SETTINGS)
    env, initial_value = SETTINGS[setting]
    return simulate(env, agents(initial_value), BUDGETS, lives=lives, horizon=HORIZON, **options)


def reproduce(
    out: StrPath, setting: str = "authors", lives: int = 500, seed: int = 0, progress: bool = False
) -> str:
    """Write Figures 2 to 7 and stq.csv into a folder, and return a short summary."""
    runs = study(setting, lives, seed=seed, progress=progress)
    env, initial_value = SETTINGS[setting]
    table = summarize(runs, ["survival_time", "final_budget", "exploration"])
    described = _with_settings(table, agents(initial_value)).assign(setting=setting, seed=seed)
    write_csv(described, Path(out, "stq.csv"))

    figures = {
        "figure2_thresholds": _thresholds_figure(lives, seed),
        "figure3_world": _world_figure(env),
        "figure4_survival_time": _agents_figure(plots.measure, runs, "survival_time"),
        "figure5_exploration": _agents_figure(plots.measure, runs, "exploration"),
        "figure6_final_budget": _agents_figure(plots.measure, runs, "final_budget"),
        "figure7_budget_over_time": _agents_figure(
            plots.mean_curve, runs.sel(budget=_SHOWN_BUDGET), "budget"
        ),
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


def _agents_figure(plot: Any, runs: xr.Dataset, name: str) -> Figure:
    """Q-learners are grey and STQ's thresholds have a colour each; dashes mark epsilon."""
    labels = [label.replace("eps=", "ε = ") for label in runs["agent"].values]
    colors = ["black", "black", "0.5", *COLORS[:3], *COLORS[:3]]
    styles = {
        label: {"color": color, "marker": marker}
        | ({"linestyle": "--", "markerfacecolor": "white"} if "ε" in label else {"linestyle": "-"})
        for label, color, marker in zip(labels, colors, "ooXsD^sD^", strict=True)
    }
    figure = new_figure()
    ax = plot(runs.assign_coords(agent=labels), name, ax=figure.subplots(), styles=styles)
    if "budget" not in runs.dims:
        ax.set_title(f"From a budget of {_SHOWN_BUDGET}", fontsize="medium")
    return figure


def _thresholds_figure(lives: int, seed: int) -> Figure:
    pair = {
        f"Thresholds 100, {high}": STQ(100, high, THERMOSTAT.initial_value) for high in (100, 200)
    }
    runs = simulate(THERMOSTAT.env, pair, 200, lives=lives, horizon=2000, seed=seed)
    first = simulate(THERMOSTAT.env, pair, 200, lives=1, horizon=2000, seed=seed, curve_points=2000)
    figure = new_figure(7.2, 3.2)
    for ax, name in zip(figure.subplots(1, 2), ("budget", "exploration"), strict=True):
        for curve, color in zip(first[f"mean_{name}"], COLORS, strict=False):
            ax.plot(first["time"], curve, color=color, linewidth=0.5, alpha=0.7)
        plots.mean_curve(runs, name, ax=ax)
    figure.axes[0].get_legend().remove()  # type: ignore[union-attr]
    figure.suptitle(f"Mean of {lives:,} lives (thick), and the first life (thin)", size="medium")
    return figure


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
