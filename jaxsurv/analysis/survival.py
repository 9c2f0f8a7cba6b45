"""Survival curves."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from jaxsurv._core import checks
from jaxsurv.analysis import intervals
from jaxsurv.analysis.estimates import longest_horizon
from jaxsurv.analysis.lives import by_life, by_setting, measures_in, present, setting_dims

_MOST_TIMES = 5000


def kaplan_meier(runs: xr.Dataset, times: Sequence[int] | None = None) -> xr.Dataset:
    """Return the chance of not being ruined by each time: `survival`, `low` and `high`.

    A life that has reached a terminal state can never be ruined, and counts as survived from then
    on. One that reaches its horizon is censored there, and past the last such life all is NaN. The
    95% interval is that of the survival rate in `summarize`.

    Args:
        runs: A result.
        times: The steps to report. By default up to 5,000, evenly spaced.

    Returns:
        A dataset over the settings and `time`.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), [100, 300], lives=50)
    >>> js.kaplan_meier(runs, [0, 1000]).survival.shape
    (2, 2)
    """
    available = measures_in(runs)
    if times is None:
        horizon = longest_horizon(runs)
        times = np.linspace(0, horizon, min(horizon, _MOST_TIMES) + 1).round().astype(int).tolist()
    asked = checks.array("times", times)
    checks.shape("times", asked, (asked.size,))
    steps, counted = by_life(runs, "survival_time"), present(runs)
    ruined = by_life(runs, "survived") == 0
    censored = ~ruined & (by_life(runs, "terminated") != 1 if "terminated" in available else True)
    curves = np.full((3, *steps.shape[:-1], len(asked)), np.nan)
    for at in np.ndindex(steps.shape[:-1]):
        if counted[at].any():
            lives = (*at, counted[at])
            curves[:, *at] = _curve(steps[lives], ruined[lives], censored[lives], asked)
    dims = [*setting_dims(runs), "time"]
    named = {name: (dims, x) for name, x in zip(("survival", "low", "high"), curves, strict=True)}
    return by_setting(runs).assign(named).assign_coords(time=list(times))


def _curve(
    steps: np.ndarray, ruined: np.ndarray, censored: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Aalen and Johansen's estimator, which is Kaplan and Meier's if no life terminates."""
    events, event_of = np.unique(steps, return_inverse=True)
    leaving, ruins, cut = (np.bincount(event_of, x) for x in (None, ruined, censored))
    at_risk = leaving[::-1].cumsum()[::-1]
    under_way = np.cumprod(np.append(1, 1 - (leaving - cut) / at_risk))
    not_ruined = 1 - np.cumsum(np.append(0, under_way[:-1] * ruins / at_risk))
    survival = not_ruined[np.searchsorted(events, times, side="right")].clip(0, 1)
    followed = len(steps) - np.append(0, cut.cumsum())[np.searchsorted(events, times)]
    successes = np.round(survival * followed, 6)
    curve = np.array([survival.round(14), *intervals.for_rate(successes, followed)])
    return np.where((times > events[-1]) & (cut[-1] > 0), np.nan, curve)
