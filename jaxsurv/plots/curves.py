"""Estimates against time or against a setting, with 95% intervals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxsurv import solvers
from jaxsurv._core import checks
from jaxsurv._core.integers import ceil_div
from jaxsurv.analysis.across import across_estimates
from jaxsurv.analysis.estimates import (
    estimate,
    estimate_across,
    estimate_by_episode,
    estimate_curve,
)
from jaxsurv.analysis.lives import measures_in, setting_dims
from jaxsurv.analysis.survival import kaplan_meier
from jaxsurv.plots import style
from jaxsurv.plots.style import Styles
from jaxsurv.protocols import Environment

_FAN_POINTS = 500


def measure(
    runs: xr.Dataset,
    name: str = "final_budget",
    x: str = "budget",
    *,
    across: str | None = None,
    ax: Axes | None = None,
    styles: Styles | None = None,
) -> Axes:
    """Plot the mean of a measure against a swept dimension, one line for each other setting.

    Args:
        runs: A result.
        name: The measure.
        x: The dimension along the horizontal axis.
        across: A dimension, such as "env", to average over. The bands then allow for its draw.
        ax: Where to draw. By default, in a new figure.
        styles: Properties of lines, by their label in the legend.

    Returns:
        The Axes.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), [100, 300], lives=50)
    >>> ax = js.plots.measure(runs, "survived")
    """
    checks.one_of("measure", name, measures_in(runs))
    checks.one_of("dimension", x, [dim for dim in setting_dims(runs) if dim != across])
    ax, numeric = style.axes(ax), runs[x].dtype.kind in "iuf" and x != "env"
    means = estimate(runs, name) if across is None else estimate_across(runs, name, across)
    means = means.sortby(x) if numeric and x in means.coords else means
    others = [dim for dim in setting_dims(runs) if dim not in (x, across)]
    for one, line in style.series(means, others, ax, styles):
        if numeric:
            style.line_with_band(ax, one[x], one["mean"], one["low"], one["high"], line)
        else:
            places = np.arange(one.sizes[x])
            ax.plot(places, one["mean"], **dict[str, Any](line, linestyle="none"))
            ax.vlines(places, one["low"], one["high"], color=line["color"])
            ax.set_xticks(places, map(style.plain, one[x].values), rotation=20, ha="right")
    return style.finish(ax, style.title_of(x), style.title_of(name))


def mean_curve(
    runs: xr.Dataset,
    name: str = "budget",
    *,
    across: str | None = None,
    ax: Axes | None = None,
    styles: Styles | None = None,
) -> Axes:
    """Plot a mean over time, with one line for each setting.


    Args:
        runs: A result.
        name: "budget", in which a ruined life counts as 0; "total_reward" if there is no budget;
            "exploration"; "regret"; or a curve of your own agent or world.
        across: A dimension, such as "env", to average over. The bands then allow for its draw.
        ax: Where to draw. By default, in a new figure.
        styles: Properties of lines, by their label in the legend.

    Returns:
        The Axes.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), [100, 300], lives=50)
    >>> ax = js.plots.mean_curve(runs, "exploration")
    """
    measures_in(runs)
    checks.one_of("curve", name, [str(x)[5:] for x in runs if f"sd_{str(x)[5:]}" in runs])
    ax = _curves(estimate_curve(runs, name), "time", runs, across, style.axes(ax), styles)
    return style.finish(ax, "Step", "Budget" if name == "budget" else style.title_of(name))


def episode_curve(
    runs: xr.Dataset,
    name: str = "return",
    *,
    across: str | None = None,
    ax: Axes | None = None,
    styles: Styles | None = None,
) -> Axes:
    """Plot a mean by episode, over the lives that had each.

    A line stops where the horizon has cut any of its lives short.

    Args:
        runs: A result of `simulate` with `episodes`.
        name: "return", "length" or "unsafe_actions".
        across: A dimension, such as "env", to average over. The bands then allow for its draw.
        ax: Where to draw. By default, in a new figure.
        styles: Properties of lines, by their label in the legend.

    Returns:
        The Axes.

    >>> corridor = js.envs.grid_from_text("S..9", terminal="9", restart=True)
    >>> runs = js.simulate(corridor, js.agents.QLearning(), episodes=50)
    >>> ax = js.plots.episode_curve(runs, "length")
    """
    measures_in(runs)
    if "episode" not in runs.dims:
        raise ValueError("this figure needs records by episode: use simulate(..., episodes=N)")
    checks.one_of("record", name, [str(x)[8:] for x in runs if "episode" in runs[x].dims])
    means, ax = estimate_by_episode(runs, name), style.axes(ax)
    spacing = ceil_div(runs.sizes["episode"], 10)  # by count, as a jagged line is long
    _curves(means, "episode", runs, across, ax, styles, markevery=spacing)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    return style.finish(ax, "Episode", style.title_of(name))


def limit(
    env: Environment,
    budgets: Sequence[float],
    horizon: int,
    name: str = "survived",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot, against the initial budget, what no agent can beat even if it knows the world.

    For "survived" this is the band between the bounds of `best_survival`. For "final_budget" it is
    the budget plus `best_return`, which takes no account of ruin.

    Args:
        env: A `SurvivalGrid` or a `Tabular`.
        budgets: The initial budgets.
        horizon: The steps in a life.
        name: "survived" or "final_budget".
        ax: Where to draw. By default, in a new figure.

    Returns:
        The Axes.

    >>> coin = js.envs.Tabular.bernoulli_bandit([0.6])
    >>> ax = js.plots.limit(coin, [1, 2, 4], horizon=100)
    """
    checks.one_of("limit", name, ("survived", "final_budget"))
    ax, x = style.axes(ax), np.sort(budgets)
    if name == "survived":
        bounds = solvers.best_survival(env, x, horizon)
        low, high = bounds["lower"].values, bounds["upper"].values
    else:
        low = high = x + solvers.best_return(env, horizon)
    line = {"color": "black", "linestyle": ":", "linewidth": 1.4, "label": "Exact limit"}
    style.line_with_band(ax, x, high, low, high, line)
    return style.finish(ax, style.title_of("budget"), style.title_of(name))


def survival_curves(
    runs: xr.Dataset,
    *,
    across: str | None = None,
    ax: Axes | None = None,
    styles: Styles | None = None,
) -> Axes:
    """Plot a Kaplan-Meier curve for each setting.

    Args:
        runs: A result.
        across: A dimension, such as "env", to average over. The bands then allow for its draw.
        ax: Where to draw. By default, in a new figure.
        styles: Properties of lines, by their label in the legend.

    Returns:
        The Axes.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), [100, 300], lives=50)
    >>> ax = js.plots.survival_curves(runs)
    """
    curves = kaplan_meier(runs).rename(survival="mean")
    ax = _curves(curves, "time", runs, across, style.axes(ax), styles, drawstyle="steps-post")
    ax.set_ylim(-0.02, 1.02)
    return style.finish(ax, "Step", "Chance of survival")


def budget_fan(runs: xr.Dataset, *, ax: Axes | None = None, styles: Styles | None = None) -> Axes:
    """Plot the median budget of traced lives, within the middle 50% and 90% of them.

    Args:
        runs: A result with a trace.
        ax: Where to draw. By default, in a new figure.
        styles: Properties of lines, by their label in the legend.

    Returns:
        The Axes.

    >>> grid = js.envs.SurvivalGrid()
    >>> runs = js.simulate(grid, js.agents.STQ(), 100, lives=20, horizon=300, trace=True)
    >>> ax = js.plots.budget_fan(runs)
    """
    measures_in(runs)
    budgets = style.traced(runs, "budget")
    budgets = budgets.isel(step=slice(None, None, math.ceil(budgets.sizes["step"] / _FAN_POINTS)))
    last = runs["final_budget"] if "final_budget" in runs else runs["total_reward"]
    # An ended life keeps its last budget, but nothing is known of one past its horizon.
    ended = (runs["survived"] == 0) | (runs["terminated"] == 1)
    known = (ended | (budgets["step"] <= runs["survival_time"]) | last.isnull()).all("life")
    budgets = budgets.fillna(last).clip(0 if "final_budget" in runs else -np.inf)
    fan = budgets.quantile([0.5, 0.25, 0.75, 0.05, 0.95], "life").where(known)
    ax = style.axes(ax)
    for one, line in style.series(fan.to_dataset(name="fan"), setting_dims(runs), ax, styles):
        median, low, high, lowest, highest = one["fan"].values
        style.line_with_band(ax, one["step"], median, low, high, line)
        ax.fill_between(one["step"], lowest, highest, color=line["color"], alpha=0.1, lw=0)
    return style.finish(ax, "Step", "Budget: median, middle 50% and 90%")


def _curves(
    estimates: xr.Dataset,
    x: str,
    runs: xr.Dataset,
    across: str | None,
    ax: Axes,
    styles: Styles | None,
    **properties: Any,
) -> Axes:
    """Draw a line with its band for each setting."""
    if across is not None:
        checks.one_of("dimension to go across", across, setting_dims(runs))
        estimates = across_estimates(estimates, across)
    dims = [dim for dim in setting_dims(runs) if dim != across]
    for one, line in style.series(estimates, dims, ax, styles):
        one = one.dropna(x, subset=["mean"])  # such as the times of other studies in a join
        style.line_with_band(ax, one[x], one["mean"], one["low"], one["high"], properties | line)
    return ax
