"""Tables of estimates, each with a 95% interval."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from jaxsurv._core import checks
from jaxsurv.analysis import intervals
from jaxsurv.analysis.estimates import EARNINGS, Sample, estimate
from jaxsurv.analysis.lives import by_life, by_setting, measures_in, present, setting_dims

_MEASURES = (
    "survival_time",
    "final_budget",
    "total_reward",
    "exploration",
    "unsafe_actions",
    "regret",
)


def as_table(columns: xr.Dataset, dims: list[str]) -> pd.DataFrame:
    """Return one row for each setting, which the first columns name."""
    columns = columns.reset_coords(drop=True)
    if not dims:
        return pd.DataFrame({name: [column.item()] for name, column in columns.items()})
    return columns.to_dataframe(dim_order=dims).reset_index()


def summarize(runs: xr.Dataset, measures: list[str] | None = None) -> pd.DataFrame:
    """Return a table with one row for each setting.

    It has the number of lives, the survival rate and, for each measure, the mean and the standard
    deviation. The rate and the means have 95% intervals, which are NaN where the data cannot
    support one. Lives that `where` or a join left empty do not count.
    """
    available = measures_in(runs)
    columns = by_setting(runs, lives=present(runs).sum(axis=-1))
    rate = estimate(runs, "survived")
    columns["survival_rate"] = rate["mean"]
    columns["survival_rate_low"], columns["survival_rate_high"] = rate["low"], rate["high"]
    for name in measures or [name for name in _MEASURES if name in available]:
        checks.one_of("measure", name, available)
        columns = columns.assign({f"{name}_{x}": part for x, part in estimate(runs, name).items()})
    return as_table(columns, setting_dims(runs))


def compare(runs: xr.Dataset, first: str, second: str) -> pd.DataFrame:
    """Compare two agents life by life, as they met the same world noise.

    Each row has the mean of `first` minus `second` for one measure and setting, with a 95%
    interval, over the lives that both have. Its p-value is from the exact sign test (McNemar's)
    where all differences have one size, as for survival, and else from a paired t-test.
    """
    names = [name for name in ("survived", *_MEASURES) if name in measures_in(runs)]
    labels = runs["agent"].values.tolist() if "agent" in runs.dims else []
    for label in (first, second):
        checks.one_of("agent", label, labels)
        if labels.count(label) > 1:
            raise ValueError(f"{labels.count(label)} agents have the label {label!r}")
    one, other = runs[names].sel(agent=first), runs[names].sel(agent=second)
    paired = present(one) & present(other)
    survivors = (by_life(one, "survived") + by_life(other, "survived") > 0).any(axis=-1)
    rows = np.empty((len(names), *survivors.shape, 4))
    for row, name in zip(rows, names, strict=True):
        gaps = by_life(one, name) - by_life(other, name)
        for at in np.ndindex(survivors.shape):
            row[at] = _paired(gaps[at][paired[at]], is_rate=name == "survived")
        if name in EARNINGS:
            row[..., 1:3] = np.where(survivors[..., None], row[..., 1:3], np.nan)
    dims = setting_dims(one)
    parts = zip(("difference", "low", "high", "p_value"), np.moveaxis(rows, -1, 0), strict=True)
    columns = by_setting(one).assign({name: (["measure", *dims], x) for name, x in parts})
    return as_table(columns.assign_coords(measure=names), [*dims, "measure"])


def _paired(gaps: np.ndarray, is_rate: bool) -> tuple[float, ...]:
    """Return the mean of some differences, the ends of its interval, and a p-value."""
    if not gaps.size or not np.isfinite(gaps).all():
        return (np.nan,) * 4
    wins, losses, size = (gaps > 0).sum(), (gaps < 0).sum(), 1 if is_rate else np.abs(gaps).max()
    if np.isin(np.abs(gaps), (0, size)).all():
        low, high = intervals.for_paired_rates(wins, losses, len(gaps))
        p_value = (
            min(1, 2 * special.bdtr(min(wins, losses), wins + losses, 0.5)) if gaps.any() else 1
        )
        return gaps.mean(), low * (size or np.nan), high * (size or np.nan), p_value
    sample = Sample.of(gaps, np.ones(len(gaps), bool))
    if max(wins, losses) < len(gaps):  # a life that has not been drawn may go either way
        sample = sample._replace(lowest=np.array(-size), highest=np.array(size))
    t = np.abs(sample.mean) / sample.sd * np.sqrt(len(gaps))
    return (
        gaps.mean(),
        *map(float, intervals.for_mean(*sample)),
        2 * special.stdtr(len(gaps) - 1, -t),
    )
