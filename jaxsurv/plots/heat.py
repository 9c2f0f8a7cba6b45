"""A measure over two swept dimensions."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxsurv._core import checks
from jaxsurv._core.integers import ceil_div
from jaxsurv._core.labels import shown
from jaxsurv.analysis.estimates import estimate
from jaxsurv.analysis.lives import measures_in, setting_dims
from jaxsurv.plots import style

_MOST_NUMBERS = 120
_MOST_TICKS = 15


def heat_map(
    runs: xr.Dataset,
    name: str = "final_budget",
    x: str | None = None,
    y: str | None = None,
    *,
    ax: Axes | None = None,
    **colors: Any,
) -> Axes:
    """Colour the mean of a measure over two dimensions. A small map also shows the values.

    Args:
        runs: A result with two swept dimensions.
        name: The measure.
        x: The dimension along the horizontal axis. By default, the later of the two.
        y: The other dimension.
        colors: For `imshow`, such as `cmap`.
        ax: Where to draw. By default, in a new figure.

    Returns:
        The Axes.

    >>> over = {"agent.epsilon": [0, 0.1, 0.2]}
    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), [100, 300], over=over)
    >>> ax = js.plots.heat_map(runs)
    """
    checks.one_of("measure", name, measures_in(runs))
    dims = [dim for dim in setting_dims(runs) if runs.sizes[dim] > 1 or dim in (x, y)]
    for dim in filter(None, (x, y)):
        checks.one_of("dimension", dim, dims)
    if len(dims) != 2:
        raise ValueError(f"a heat map needs exactly two swept dimensions, got {dims}: use runs.sel")
    x = x or next(dim for dim in reversed(dims) if dim != y)
    y = y or next(dim for dim in dims if dim != x)
    means = estimate(runs, name)["mean"].transpose(y, x, ...).values.reshape(runs.sizes[y], -1)

    ax = style.axes(ax)
    image = ax.imshow(means, origin="lower", aspect="auto", **colors)
    ax.figure.colorbar(image, ax=ax, label=style.title_of(name))
    for axis, dim in ((ax.xaxis, x), (ax.yaxis, y)):
        places = range(0, runs.sizes[dim], ceil_div(runs.sizes[dim], _MOST_TICKS))
        axis.set_ticks(places, [style.plain(shown(runs[dim].values[i])) for i in places])
        axis.set_label_text(style.title_of(dim))
    if means.size <= _MOST_NUMBERS:
        digits = 0 if (np.abs(means) >= 100).any() else 2
        for (row, column), mean in np.ndenumerate(means):
            is_light = np.isnan(mean) or np.dot(image.to_rgba(mean), (0.3, 0.6, 0.1, 0)) > 0.5
            ink = "black" if is_light else "white"
            ax.text(column, row, f"{mean:,.{digits}f}", c=ink, ha="center", va="center", size=7)
    return ax
