"""Estimates over a sample of worlds, with intervals that resample both worlds and lives.

Life number i meets the same noise in every world, so worlds and life numbers are crossed. Each is
resampled by the Bayesian bootstrap, and the two deviations are added. As in Gaffke's interval, the
worlds get one more at the extreme. Both deviations are widened as Student's t widens a normal
interval. The draws come from a fixed seed, so the same data give the same interval.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import special

from jaxsurv.analysis.intervals import TAIL, for_mean

_DRAWS = 2000
_MOST_GROUPS = 200  # of life numbers, which are resampled together
_BINS = 100  # of equal weight, in which values are resampled for the interquartile mean


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Scores:
    """One measure in one setting, [worlds, lives]. Every world that has lives weighs the same."""

    def __init__(self, values: np.ndarray, counted: np.ndarray) -> None:
        kept = np.ix_(counted.any(axis=1), counted.any(axis=0))
        self.worlds, self.lives = counted[kept].shape
        self._world, life = np.nonzero(counted[kept])
        self.values = values[kept][self._world, life]
        self._weights = 1 / np.bincount(self._world)[self._world]
        self._groups = min(self.lives, _MOST_GROUPS)
        self._group = life % max(self._groups, 1)
        self._is_valid = self.values.size > 0 and np.isfinite(self.values).all()

    def mean(self) -> Estimate:
        return self._estimate(_mean_of, np.zeros(len(self.values), int), self.values)

    def share_above(self, threshold: float) -> Estimate:
        return self._estimate(_mean_of, np.zeros(len(self.values), int), self.values > threshold)

    def interquartile_mean(self) -> Estimate:
        """Return the mean of the middle half of all values, as Agarwal et al. (2021) define it."""
        order = self.values.argsort(stable=True)
        below = np.cumsum(self._weights[order]) - self._weights[order]
        bins = np.empty(len(order), int)
        bins[order] = below * _BINS // max(self.worlds, 1)
        binned = self._estimate(_middle_half_of, bins, self.values)
        if not self._is_valid:
            return binned
        weights = self._weights[order]
        exact = float(_middle_half_of(np.stack([weights, weights * self.values[order]])))
        return Estimate(exact, np.minimum(binned.low, exact), np.maximum(binned.high, exact))

    def p_value(self) -> float:
        """Test that the mean is 0, by t with the variances of both worlds and lives."""
        if not self._is_valid or self.worlds < 2:
            return np.nan
        if not self.values.any():
            return 1.0
        sums = self._sums(np.zeros(len(self.values), int), self.values)
        means = [_mean_of(x) for x in sums if len(x) > 1]
        variances = np.array([x.var(ddof=1) / len(x) for x in means])
        if not variances.any():
            return np.nan
        freedom = variances.sum() ** 2 / (variances**2 / [len(x) - 1 for x in means]).sum()
        return 2 * special.stdtr(freedom, -abs(means[0].mean()) / variances.sum() ** 0.5)

    def _sums(self, bins: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        """Add up weights and weighted values by world, and by group of lives: [N, 2, bins]."""
        size, found = int(bins.max()) + 1, []
        for index, count in ((self._world, self.worlds), (self._group, self._groups)):
            terms = self._weights, self._weights * values
            sums = [np.bincount(index * size + bins, x, count * size) for x in terms]
            found.append(np.reshape(sums, (2, count, size)).swapaxes(0, 1))
        return found

    def _estimate(
        self, statistic: Callable[[np.ndarray], np.ndarray], bins: np.ndarray, values: np.ndarray
    ) -> Estimate:
        if not self._is_valid:
            return Estimate(np.nan, np.nan, np.nan)
        least, most = float(values.min()), float(values.max())
        by_world, by_group = self._sums(bins, values)
        value = float(statistic(by_world.sum(axis=0)).clip(least, most))
        if self.worlds < 2 or least == most:
            return Estimate(value, np.nan, np.nan)

        def deviations(sums: np.ndarray, count: int) -> np.ndarray:
            drawn = statistic(np.tensordot(_dirichlet(len(sums)), sums, 1))
            return _widening(count) * (drawn - value)

        of_lives = deviations(by_group, self._groups)[::-1] if self._groups > 1 else 0
        means, ends = _mean_of(by_world), []
        for extreme, level in ((means.argmin(), TAIL), (means.argmax(), 1 - TAIL)):
            of_worlds = deviations(np.concatenate([by_world, by_world[[extreme]]]), self.worlds)
            ends.append(
                float(np.clip(value + np.quantile(of_worlds + of_lives, level), least, most))
            )
        return Estimate(value, *ends)


@functools.lru_cache(maxsize=4)
def _dirichlet(count: int) -> np.ndarray:
    """Return weights for the Bayesian bootstrap, up to a factor in each draw."""
    return np.random.default_rng(count).standard_exponential((_DRAWS, count))


def _widening(count: int) -> float:
    return (count / (count - 1)) ** 0.5 * special.stdtrit(count - 1, TAIL) / special.ndtri(TAIL)


def _mean_of(sums: np.ndarray) -> np.ndarray:
    return sums[..., 1, :].sum(axis=-1) / sums[..., 0, :].sum(axis=-1)


def _middle_half_of(sums: np.ndarray) -> np.ndarray:
    """Average the bins, which are in order, between the first quartile and the third."""
    weights, totals = sums[..., 0, :], sums[..., 1, :]
    up_to = weights.cumsum(axis=-1) / weights.sum(axis=-1, keepdims=True)
    inside = np.diff(up_to.clip(0.25, 0.75), prepend=0.25)
    return 2 * (inside * totals / np.where(weights > 0, weights, 1)).sum(axis=-1)


def across_estimates(estimates: xr.Dataset, dim: str) -> xr.Dataset:
    """Go across worlds where only each world's `mean`, `low` and `high` are known, as on a curve.

    All worlds are taken to share all the noise of their lives, which errs on the wide side.
    """
    means, count = estimates["mean"], estimates.sizes[dim]
    mean = means.mean(dim, skipna=False)
    sample = mean, means.var(dim), count, means.min(dim), means.max(dim)
    ends = xr.apply_ufunc(for_mean, *sample, output_core_dims=[(), ()])
    found = {"mean": mean}
    for name, end in zip(("low", "high"), ends, strict=True):
        own = estimates[name].fillna(means)
        of_worlds = (end - mean).fillna(0) * (_widening(count) if count > 1 else np.nan)
        reach = np.hypot(of_worlds, (own - means).mean(dim))
        if name == "low":
            found[name] = np.maximum(mean - reach, own.min(dim))
        else:
            found[name] = np.minimum(mean + reach, own.max(dim))
    return xr.Dataset(found)


def improvement(first: np.ndarray, second: np.ndarray, counted: np.ndarray) -> Estimate:
    """Return the chance that a life of `first` beats one of `second` in the same world.

    A tie counts half. Each life number is scored by its two lives' ranks in the other sample, which
    is Hajek's projection of the Mann-Whitney statistic, so that the chance is a mean.
    """
    scores = np.full(first.shape, np.nan)
    for world, (xs, ys, own) in enumerate(zip(first, second, counted, strict=True)):
        if own.any() and np.isfinite([xs[own], ys[own]]).all():
            wins, losses = _share_below(xs[own], ys[own]), _share_below(ys[own], xs[own])
            scores[world, own] = wins + (1 - losses) - wins.mean()
    return Estimate(*np.clip(Scores(scores, counted).mean(), 0, 1))


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    ordered = np.sort(others)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (
        2 * len(others)
    )
