"""Differences between settings, life by life."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from scipy import special

from jaxsurv._core import checks
from jaxsurv._core.labels import position_of
from jaxsurv.analysis import intervals
from jaxsurv.analysis.across import Scores, improvement
from jaxsurv.analysis.estimates import Sample, depends_on_survivors, is_rate
from jaxsurv.analysis.lives import (
    as_table,
    by_life,
    by_setting,
    chosen_measures,
    is_repeated,
    present,
    setting_dims,
    with_last,
)

Selection = str | Mapping[str, Any]  # an agent's label, or a label along each of some dimensions

_PAIRED = ("difference", "low", "high", "p_value")
_ACROSS = (
    *_PAIRED,
    "iqm",
    "iqm_low",
    "iqm_high",
    "improvement",
    "improvement_low",
    "improvement_high",
)


def compare(
    runs: xr.Dataset,
    first: Selection | Sequence[Selection],
    second: Selection,
    measures: Sequence[str] | None = None,
    *,
    across: str | None = None,
    correction: str | None = None,
) -> pd.DataFrame:
    """Compare two settings life by life, as they met the same world noise.

    The p-value is from the exact sign test (McNemar's) where all differences have one size, as for
    survival, and else from a paired t-test.

    Args:
        runs: A result.
        first: An agent's label, or any selection such as `{"agent": "STQ", "budget": 100}`. With a
            list of either, each is compared with `second`.
        second: What is subtracted, given in the same way.
        measures: By default, survival and all that `summarize` takes.
        across: A dimension to go across, as for `summarize`.
        correction: Adjust the p-values for all the tests in the table: "holm" bounds the chance of
            any false discovery, and "fdr" their expected share (Benjamini and Hochberg).

    Returns:
        A row for each measure and remaining setting: the mean `difference`, its 95% interval from
        `low` to `high`, `p_value` and any `p_adjusted`. With `across`, also the interquartile mean
        `iqm` of the differences, and `improvement`: the chance that a life of `first` has the
        higher value than an independent one of `second` in the same world. A tie counts half.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), [100, 300])
    >>> table = js.compare(runs, {"budget": 300}, {"budget": 100}, ["survived"])
    >>> bool(table.low.item() > 0)
    True
    """
    names = chosen_measures(runs, measures)
    names = ["survived", *names] if measures is None else names
    if correction is not None:
        checks.one_of("correction", correction, ("holm", "fdr"))
    runs = runs[
        list(dict.fromkeys(["survived", *names, *runs.data_vars.keys() & {"final_budget"}]))
    ]
    if isinstance(first, str | Mapping):
        table = _compared(runs, first, second, names, across)
    else:
        listed = checks.items("first", first, "a label, a dict or a list of them")
        tables = {_described(x): _compared(runs, x, second, names, across) for x in listed}
        table = pd.concat(tables, names=["first"]).reset_index(0).reset_index(drop=True)
    if correction is not None:
        adjusted = _adjusted(table["p_value"].to_numpy(), correction)
        table.insert(list(table).index("p_value") + 1, "p_adjusted", adjusted)
    return table


def _described(selection: Selection) -> str:
    if isinstance(selection, Mapping):
        return ", ".join(str(x) if dim == "agent" else f"{dim} {x}" for dim, x in selection.items())
    return selection


def _selected(runs: xr.Dataset, selection: Selection) -> xr.Dataset:
    chosen = selection if isinstance(selection, Mapping) else {"agent": selection}
    for dim, label in chosen.items():
        checks.one_of("dimension", dim, setting_dims(runs))
        labels = runs[dim].values
        at = position_of(label, labels)
        if at is None:
            checks.one_of(dim, label, labels)
        if (count := (labels == labels[at]).sum()) > 1:
            raise ValueError(f"{count} {dim}s have the label {label!r}")
        runs = runs.isel({dim: at}, drop=True)
    return runs


def _compared(
    runs: xr.Dataset, first: Selection, second: Selection, names: list[str], across: str | None
) -> pd.DataFrame:
    # A dimension that only one side selects from stays, and the other side is repeated along it.
    one, other = _selected(runs, first), _selected(runs, second)
    one, other = xr.broadcast(_once(one, other), _once(other, one))
    if across is not None:
        one, other = with_last(one, across), with_last(other, across)
    rest = one if across is None else one.isel({across: 0})
    dims, paired = setting_dims(rest), present(one) & present(other)
    survivors = (by_life(one, "survived") + by_life(other, "survived") > 0) & paired
    keys, shape = _PAIRED if across is None else _ACROSS, paired.shape[: len(dims)]
    rows = np.empty((len(names), *shape, len(keys)))
    for row, name in zip(rows, names, strict=True):
        xs, ys = by_life(one, name), by_life(other, name)
        for at in np.ndindex(shape):
            if across is None:
                row[at] = _paired((xs[at] - ys[at])[paired[at]], is_rate(runs, name))
            else:
                row[at] = _across(xs[at], ys[at], paired[at], is_rate(runs, name))
            if depends_on_survivors(runs, name) and not survivors[at].any():
                row[at][1:3] = np.nan
    parts = zip(keys, np.moveaxis(rows, -1, 0), strict=True)
    columns = by_setting(rest).assign({key: (["measure", *dims], x) for key, x in parts})
    return as_table(columns.assign_coords(measure=names), [*dims, "measure"])


def _once(side: xr.Dataset, other: xr.Dataset) -> xr.Dataset:
    """Take a baseline once where the other side is a single point of the sweep."""
    repeats = [x for x in setting_dims(side) if x not in other.dims and is_repeated(side, x)]
    return side.isel(dict.fromkeys(repeats, 0), drop=True)


def _across(xs: np.ndarray, ys: np.ndarray, paired: np.ndarray, is_rate: bool) -> tuple[float, ...]:
    gaps = Scores(xs - ys, paired)
    middle = (np.nan,) * 3 if is_rate else gaps.interquartile_mean()
    return *gaps.mean(), gaps.p_value(), *middle, *improvement(xs, ys, paired)


def _paired(gaps: np.ndarray, is_rate: bool) -> tuple[float, ...]:
    """Return the mean of some differences, the ends of its interval, and a p-value."""
    if not gaps.size or not np.isfinite(gaps).all():
        return (np.nan,) * 4
    wins, losses = int((gaps > 0).sum()), int((gaps < 0).sum())
    size = 1 if is_rate else np.abs(gaps).max()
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


def _adjusted(p_values: np.ndarray, correction: str) -> np.ndarray:
    """A p-value that is NaN is not of a test, and does not count."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    if correction == "fdr":
        adjusted[order] = scipy.stats.false_discovery_control(p_values[order])
    else:
        adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
