"""95% intervals for a rate and for a mean. Lives are on the last axis."""

import functools
import warnings

import numpy as np
from scipy import stats

_RESAMPLES = 2000
_MOST_LIVES_FOR_BCA = 2000  # its jackknife is quadratic, and its correction fades with more lives
_NUMBERS_AT_ONCE = 2**20


def wilson(successes: np.ndarray, trials: int) -> tuple[np.ndarray, np.ndarray]:
    """Return Wilson's interval, which stays sound when nearly all lives or none survive."""

    @functools.cache
    def interval(count: int) -> tuple[float, float]:
        return tuple(stats.binomtest(count, trials).proportion_ci(method="wilson"))

    return np.vectorize(interval)(successes)


def bootstrap(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a bootstrap interval for each mean, which allows for the skew of final budgets."""
    lives, means = values.shape[-1], values.mean(axis=-1)
    low, high = np.array(means, float), np.array(means, float)
    varied = np.ptp(values, axis=-1) > 0
    if lives == 1:
        return low * np.nan, high * np.nan
    if not varied.any():
        return low, high
    rows = values[varied].astype(float)

    def means_of(chosen: np.ndarray, axis: int) -> np.ndarray:
        """Resample the lives' numbers, so that all rows take one matrix product."""
        counts = [np.bincount(one, minlength=lives) for one in np.atleast_2d(chosen)]
        result = rows @ np.array(counts, float).T / chosen.shape[-1]
        return result if chosen.ndim > 1 else result[:, 0]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of rows too nearly constant to correct; see below
        interval = stats.bootstrap(
            (np.arange(lives),),
            means_of,
            n_resamples=_RESAMPLES,
            batch=max(1, _NUMBERS_AT_ONCE // lives),
            method="BCa" if lives <= _MOST_LIVES_FOR_BCA else "percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
    low[varied] = np.where(np.isnan(interval.low), rows.min(axis=1), interval.low)
    high[varied] = np.where(np.isnan(interval.high), rows.max(axis=1), interval.high)
    return low, high
