"""A table of estimates for each setting, each with a 95% interval."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from jaxsurv.analysis import intervals
from jaxsurv.analysis.across import Scores
from jaxsurv.analysis.estimates import estimate, is_rate
from jaxsurv.analysis.lives import (
    as_table,
    by_life,
    by_setting,
    chosen_measures,
    present,
    setting_dims,
    with_last,
)


def summarize(
    runs: xr.Dataset, measures: Sequence[str] | None = None, *, across: str | None = None
) -> pd.DataFrame:
    """Estimate the survival rate and the mean of each measure, with 95% intervals.

    An interval is NaN where the data cannot support one. Lives that `where` or a join left empty do
    not count.

    Args:
        runs: A result.
        measures: The variables to summarize. By default all that are not all NaN, your own too.
        across: A dimension, such as "env", whose labels are a sample from many that could have been
            drawn. The estimates are then over all of them, and the intervals allow for that draw.

    Returns:
        A row for each setting, with `lives`, `survival_rate`, and `NAME_mean` and `NAME_sd` for
        each measure. The intervals end in `_low` and `_high`. With `across` there is the number of
        `worlds`, and the interquartile mean `NAME_iqm` takes the place of `NAME_sd`.

    >>> maps = [js.envs.random_grid(seed) for seed in range(5)]
    >>> runs = js.simulate(maps, js.agents.STQ(), [50, 100], lives=100, horizon=200)
    >>> js.summarize(runs, ["final_budget"], across="env")[["budget", "worlds", "lives"]]
       budget  worlds  lives
    0    50.0       5    500
    1   100.0       5    500
    """
    names = chosen_measures(runs, measures)
    if across is not None:
        return _across(with_last(runs, across), names, across)
    columns = by_setting(runs, lives=present(runs).sum(axis=-1))
    rate = estimate(runs, "survived")
    columns["survival_rate"] = rate["mean"]
    columns["survival_rate_low"], columns["survival_rate_high"] = rate["low"], rate["high"]
    for name in names:
        columns = columns.assign({f"{name}_{x}": part for x, part in estimate(runs, name).items()})
    return as_table(columns, setting_dims(runs))


def _across(runs: xr.Dataset, names: list[str], across: str) -> pd.DataFrame:
    counted = present(runs)
    columns = {"worlds": counted.any(axis=-1).sum(axis=-1), "lives": counted.sum(axis=(-2, -1))}
    rate, low, high, *_ = _estimates(runs, "survived", counted)
    columns |= {"survival_rate": rate, "survival_rate_low": low, "survival_rate_high": high}
    for name in names:
        keys = [f"{name}_{x}" for x in ("mean", "low", "high", "iqm", "iqm_low", "iqm_high")]
        columns.update(zip(keys, _estimates(runs, name, counted), strict=True))
    others = runs.isel({across: 0})
    return as_table(by_setting(others, **columns), setting_dims(others))


def _estimates(runs: xr.Dataset, name: str, counted: np.ndarray) -> np.ndarray:
    """Return the mean and the interquartile mean, each with its ends, [6, settings...]."""
    values, found = by_life(runs, name), np.full((6, *counted.shape[:-2]), np.nan)
    for at in np.ndindex(counted.shape[:-2]):
        scores = Scores(values[at], counted[at])
        mean, low, high = scores.mean()
        if is_rate(runs, name) and mean in (0, 1):  # then only the number of lives can tell
            low, high = map(float, intervals.for_rate(mean * scores.lives, scores.lives))
        found[:3, *at] = mean, low, high
        if not is_rate(runs, name):
            found[3:, *at] = scores.interquartile_mean()
    return found
