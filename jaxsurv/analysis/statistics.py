"""Tables of estimates, each with a 95% interval."""

import warnings

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from jaxsurv import checks
from jaxsurv.analysis.intervals import bootstrap, wilson

_MEASURES = (
    "survival_time",
    "final_budget",
    "total_reward",
    "exploration",
    "unsafe_actions",
    "regret",
)


def measures_in(runs: xr.Dataset) -> list[str]:
    """Name the variables that have one value a life, users' own included."""
    if not isinstance(runs, xr.Dataset) or "life" not in runs.dims:
        raise TypeError("expected a result of simulate that still has its dimension 'life'")
    within = {"life", *setting_dims(runs)}
    return [str(name) for name, x in runs.items() if "life" in x.dims and set(x.dims) <= within]


def setting_dims(runs: xr.Dataset) -> list[str]:
    """Name the dimensions along which settings differ."""
    return [str(dim) for dim in runs["survived"].dims if dim != "life"]


def estimate(values: xr.DataArray) -> xr.Dataset:
    """Return the mean over lives with the ends of its interval: `mean`, `low` and `high`."""
    values = values.transpose(..., "life")
    mean, data = values.mean("life", skipna=False), values.values
    ends = wilson(data.sum(-1), data.shape[-1]) if data.dtype == bool else bootstrap(data)
    low, high = (mean.copy(data=end) for end in ends)
    return xr.Dataset({"mean": mean, "low": low, "high": high})


def as_table(columns: xr.Dataset, dims: list[str]) -> pd.DataFrame:
    """Return one row for each setting, which the first columns name."""
    columns = columns.reset_coords(drop=True)
    if not dims:
        return pd.DataFrame({name: [column.item()] for name, column in columns.items()})
    return columns.to_dataframe(dim_order=dims).reset_index()


def summarize(runs: xr.Dataset, measures: list[str] | None = None) -> pd.DataFrame:
    """Return a table with one row for each setting.

    It has the survival rate with Wilson's interval and, for each measure, the mean, the standard
    deviation and a bootstrap interval of the mean.
    """
    available = measures_in(runs)
    columns = xr.Dataset({"lives": runs.sizes["life"]})
    rate = estimate(runs["survived"])
    columns["survival_rate"] = rate["mean"]
    columns["survival_rate_low"], columns["survival_rate_high"] = rate["low"], rate["high"]
    for name in measures or [name for name in _MEASURES if name in available]:
        checks.one_of("measure", name, available)
        parts = estimate(runs[name])
        parts["sd"] = runs[name].std("life", ddof=1) if runs.sizes["life"] > 1 else np.nan
        columns = columns.assign({f"{name}_{x}": parts[x] for x in ("mean", "sd", "low", "high")})
    return as_table(columns, setting_dims(runs))


def compare(runs: xr.Dataset, first: str, second: str) -> pd.DataFrame:
    """Compare two agents life by life, as they met the same world noise.

    Each row has the mean of `first` minus `second` for one measure and setting, with a bootstrap
    interval. Its p-value is from McNemar's exact test for survival, and else from a paired t-test.
    """
    names = [name for name in ("survived", *_MEASURES) if name in measures_in(runs)]
    for label in (first, second):
        checks.one_of("agent", label, runs["agent"].values if "agent" in runs.dims else ())
    values = runs[names].astype(float)
    gaps = (values.sel(agent=first) - values.sel(agent=second)).to_dataarray("measure")
    tests = [_mcnemar if name == "survived" else _paired_t for name in names]
    p_values = [gap.reduce(test, "life") for gap, test in zip(gaps, tests, strict=True)]
    columns = estimate(gaps).rename(mean="difference")
    columns["p_value"] = xr.concat(p_values, "measure")
    return as_table(columns, [dim for dim in setting_dims(runs) if dim != "agent"] + ["measure"])


def _mcnemar(gaps: np.ndarray, axis: int) -> np.ndarray:
    wins, losses = (gaps > 0).sum(axis), (gaps < 0).sum(axis)
    return np.minimum(1, 2 * stats.binom.cdf(np.minimum(wins, losses), wins + losses, 0.5))


def _paired_t(gaps: np.ndarray, axis: int) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # of gaps that are all the same
        return np.where(gaps.any(axis), stats.ttest_1samp(gaps, 0, axis=axis).pvalue, 1.0)
