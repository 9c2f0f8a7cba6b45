"""Kaplan-Meier curves."""

import warnings
from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy import stats

from jaxsurv.analysis.intervals import wilson
from jaxsurv.analysis.statistics import measures_in

_MOST_TIMES = 5000


def kaplan_meier(runs: xr.Dataset, times: Sequence[int] | None = None) -> xr.Dataset:
    """Return the chance of not being ruined by each time: `survival`, `low` and `high`.

    A life that reaches the horizon or a terminal state is censored there. The 95% interval is
    Greenwood's on the log-log scale, or Wilson's where the curve is at 0 or 1.
    """
    measures_in(runs)
    if times is None:
        horizon = runs.attrs["horizon"]
        times = np.linspace(0, horizon, min(horizon, _MOST_TIMES) + 1).round().astype(int).tolist()
    curves = xr.apply_ufunc(
        lambda steps, survived: _curve(steps, survived, np.asarray(times)),
        runs["survival_time"],
        runs["survived"],
        input_core_dims=[["life"]] * 2,
        output_core_dims=[["time"]] * 3,
        vectorize=True,
    )
    return xr.Dataset(
        dict(zip(("survival", "low", "high"), curves, strict=True)), {"time": list(times)}
    )


def _curve(steps: np.ndarray, survived: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, ...]:
    curve = stats.ecdf(stats.CensoredData.right_censored(steps, survived)).sf
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # at 0 and 1, which are filled in below
        interval = curve.confidence_interval(method="log-log")
    survival, low, high = (x.evaluate(times) for x in (curve, interval.low, interval.high))
    (_, all_low), (none_high, _) = wilson(np.array([0, len(steps)]), len(steps))
    at_ends = [survival == 1, survival == 0]
    return survival, np.select(at_ends, [all_low, 0], low), np.select(at_ends, [1, none_high], high)
