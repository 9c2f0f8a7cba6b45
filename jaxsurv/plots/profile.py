"""The distribution of a measure over many worlds."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxsurv._core import checks
from jaxsurv.analysis.across import Scores
from jaxsurv.analysis.lives import by_life, measures_in, present, setting_dims, with_last
from jaxsurv.plots import style
from jaxsurv.plots.style import Styles

_THRESHOLDS = 100


def performance_profile(
    runs: xr.Dataset,
    name: str = "final_budget",
    across: str = "env",
    *,
    ax: Axes | None = None,
    styles: Styles | None = None,
) -> Axes:
    """Plot the share of lives, over all worlds, whose measure is above each threshold.

    A line that lies above another everywhere is the better by any rising summary. The idea is from
    rliable (Agarwal et al., 2021). The bands are those of `summarize` with `across`.

    Args:
        runs: A result with several worlds.
        name: The measure. Divide it by each world's best first if their scales differ.
        across: The dimension of the worlds.
        ax: Where to draw. By default, in a new figure.
        styles: Properties of lines, by their label in the legend.

    Returns:
        The Axes.

    >>> maps = [js.envs.random_grid(seed) for seed in range(5)]
    >>> ax = js.plots.performance_profile(js.simulate(maps, js.agents.STQ(), 200, lives=50))
    """
    checks.one_of("measure", name, measures_in(runs))
    runs, ax = with_last(runs[list({"survived", name})], across), style.axes(ax)
    values = by_life(runs, name)
    values = values[np.isfinite(values)]
    if not values.size:
        raise ValueError(f"{name} has no finite values to plot")
    # Evenly spaced values keep the line smooth, and quantiles put its steps in their places.
    even = np.linspace(0, 1, _THRESHOLDS // 2)
    thresholds = np.union1d(values.min() + even * np.ptp(values), np.quantile(values, even))
    for one, line in style.series(runs, setting_dims(runs)[:-1], ax, styles):
        scores = Scores(by_life(one, name), present(one))
        shares, low, high = np.transpose([scores.share_above(x) for x in thresholds])
        style.line_with_band(ax, thresholds, shares, low, high, line)
    ax.set_ylim(-0.02, 1.02)
    return style.finish(ax, style.title_of(name), "Share of lives above")
