"""The mean of a measure or of a curve, with its 95% interval. Tables and plots all use these."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

from jaxsurv._study.curves import ENGINES_CURVES
from jaxsurv.analysis import intervals
from jaxsurv.analysis.across import Estimate, Scores
from jaxsurv.analysis.lives import by_life, by_setting, present, setting_dims, with_last

_FEW = 10  # lives that ended early, which do not show how early one can end


class Sample(NamedTuple):
    """All that an interval needs to know of each setting's values."""

    mean: np.ndarray
    variance: np.ndarray
    lives: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, counted: np.ndarray) -> Sample:
        """Describe the values that count, along the last axis. A NaN among them makes all NaN."""
        lives = counted.sum(axis=-1)
        with np.errstate(invalid="ignore"):
            mean = values.sum(axis=-1, where=counted) / lives
            lowest = values.min(axis=-1, where=counted, initial=np.inf)
            highest = values.max(axis=-1, where=counted, initial=-np.inf)
            mean = np.where(lowest == highest, lowest, mean)  # with no rounding
            variance = np.square(values - mean[..., None]).sum(axis=-1, where=counted) / lives
        return cls(mean, variance, lives, lowest, highest)

    @property
    def sd(self) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.sqrt(self.variance * self.lives / (self.lives - 1))


def is_rate(runs: xr.Dataset, name: str) -> bool:
    return name in ("survived", "terminated") or runs[name].dtype == bool


def depends_on_survivors(runs: xr.Dataset, name: str) -> bool:
    """With a budget, what a survivor earns is unlike what any ruined life does."""
    return name in ("final_budget", "total_reward", "regret") and "final_budget" in runs


def estimate(runs: xr.Dataset, name: str) -> xr.Dataset:
    """Return a measure's `mean`, `sd`, `low` and `high` in each setting."""
    values, counted = by_life(runs, name), present(runs)
    sample = Sample.of(values, counted)
    all_ruined = ~(by_life(runs, "survived") == 1).any(axis=-1)
    if is_rate(runs, name):
        low, high = intervals.for_rate(values.sum(axis=-1, where=counted), sample.lives)
    else:
        lowest, highest = sample.lowest, sample.highest
        # Where the sample lacks a kind of life, go by what the measure allows, or say nothing.
        if name == "survival_time":
            ended_early = (values < highest[..., None]).sum(axis=-1)
            lowest = np.where(ended_early < _FEW, 1, lowest)
            highest = np.where(all_ruined, np.maximum(highest, longest_horizon(runs)), highest)
        elif name == "exploration":
            highest = np.where(all_ruined, 1, highest)
        elif depends_on_survivors(runs, name):
            highest = np.where(all_ruined, np.nan, highest)
        low, high = intervals.for_mean(*sample._replace(lowest=lowest, highest=highest))
    return by_setting(runs, mean=sample.mean, sd=sample.sd, low=low, high=high)


def estimate_across(
    runs: xr.Dataset, name: str, across: str, statistic: Callable[[Scores], Estimate] = Scores.mean
) -> xr.Dataset:
    """Return a measure's `mean`, `low` and `high` over a sample of worlds, in each setting."""
    runs = with_last(runs, across)
    values, counted = by_life(runs, name), present(runs)
    found = np.full((3, *counted.shape[:-2]), np.nan)
    for at in np.ndindex(counted.shape[:-2]):
        scores = Scores(values[at], counted[at])
        found[:, *at] = mean, *_ = statistic(scores)
        if is_rate(runs, name) and mean in (0, 1):  # then only the number of lives can tell
            found[1:, *at] = intervals.for_rate(mean * scores.lives, scores.lives)
    return by_setting(runs.isel({across: 0}), mean=found[0], low=found[1], high=found[2])


def longest_horizon(runs: xr.Dataset) -> int:
    """A joined result has only its first part's attributes, so ask the data too."""
    times = [runs[name].max() for name in ("time", "survival_time") if name in runs.variables]
    return int(np.nanmax([runs.attrs.get("horizon", 0), *times]))


def estimate_curve(runs: xr.Dataset, name: str) -> xr.Dataset:
    """Return a mean curve's `mean`, `low` and `high` in each setting.

    The extreme lives are not recorded. They are taken to lie half as far from the mean as the
    standard deviation allows any life to, or further if few lives carry the mean.
    """
    lives = _lives_behind_curves(runs)
    lives = lives if name in ENGINES_CURVES else runs["lives_under_way"]
    mean, sd = runs[f"mean_{name}"].astype(float), runs[f"sd_{name}"].astype(float)
    variance, reach = sd**2 * (lives - 1) / lives, sd * np.sqrt(lives) / 2
    lowest, highest = mean - reach, mean + reach
    if name in ("budget", "exploration"):  # never below 0
        lowest = lowest.clip(0)
        highest = xr.apply_ufunc(np.fmax, highest, mean + variance / mean)
    if name == "exploration":
        highest = highest.clip(max=1).where(runs["survival"] > 0, 1)
    low, high = xr.apply_ufunc(
        intervals.for_mean, mean, variance, lives, lowest, highest, output_core_dims=[(), ()]
    )
    return xr.Dataset({"mean": mean, "low": low, "high": high})


def estimate_by_episode(runs: xr.Dataset, name: str) -> xr.Dataset:
    """Return each episode's `mean`, `low` and `high`, over the lives that had that episode.

    From where the horizon cut any life short, all is NaN: those that got further are the fast ones.
    """
    values = runs[f"episode_{name}"].transpose(*setting_dims(runs), "episode", "life")
    was_cut = (runs["survived"] == 1) & (runs["terminated"] == 0)
    is_known = ~(values.isnull() & was_cut).any("life").transpose(*values.dims[:-1]).values
    sample = Sample.of(values.values.astype(float), values.notnull().values & is_known[..., None])
    found = {"mean": sample.mean, **intervals.for_mean(*sample)._asdict()}
    columns = {key: (values.dims[:-1], x) for key, x in found.items()}
    return by_setting(runs).assign(columns).assign_coords(episode=runs["episode"].values)


def _lives_behind_curves(runs: xr.Dataset) -> xr.DataArray:
    """Count each setting's lives, which have to be those that its curves were recorded over."""
    counted = present(runs)
    lives = counted.sum(axis=-1)
    agrees = (lives == runs.attrs.get("lives")) | (lives == 0)
    is_whole = not any({"life", "time"} <= set(x.dims) for x in runs.values())
    # A join may hold settings with a budget and without, each with only one of these curves.
    for name, curve in (("final_budget", "mean_budget"), ("total_reward", "mean_total_reward")):
        if is_whole and name in runs and curve in runs and not agrees.all():
            values = by_life(runs, name)
            ends = Sample.of(values.clip(0) if name == "final_budget" else values, counted).mean
            points = runs[curve].transpose(*setting_dims(runs), "time").values
            last = np.where(np.isnan(points), 0, np.arange(points.shape[-1])).max(-1, keepdims=True)
            agrees |= np.isclose(np.take_along_axis(points, last, -1)[..., 0], ends, 1e-5, 0)
    if not is_whole or not agrees.all():
        raise ValueError(
            "the mean curves were recorded over other lives than this result now holds: "
            "run those lives alone, with rerun(runs, lives=[...])"
        )
    return by_setting(runs, lives=lives)["lives"]
