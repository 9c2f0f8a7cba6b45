"""A table of estimates for each setting, each with a 95% interval."""

from collections.abc import Sequence

import pandas as pd
import xarray as xr

from jaxsurv.analysis.across import Scores
from jaxsurv.analysis.estimates import estimate, estimate_across, is_rate
from jaxsurv.analysis.lives import (
    as_table,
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
    counted, others = present(runs), runs.isel({across: 0})
    worlds, lives = counted.any(axis=-1).sum(axis=-1), counted.sum(axis=(-2, -1))
    columns = by_setting(others, worlds=worlds, lives=lives)
    for name in dict.fromkeys(["survived", *names]):
        stem = "survival_rate" if name == "survived" else name
        mean, low, high = estimate_across(runs, name, across).values()
        first = stem if name == "survived" else f"{name}_mean"
        columns = columns.assign({first: mean, f"{stem}_low": low, f"{stem}_high": high})
        if not is_rate(runs, name):
            iqm, low, high = estimate_across(runs, name, across, Scores.interquartile_mean).values()
            columns = columns.assign(
                {f"{name}_iqm": iqm, f"{name}_iqm_low": low, f"{name}_iqm_high": high}
            )
    return as_table(columns, setting_dims(others))
