"""Checks that a result's stored settings are what made it.

xarray keeps the first part's attributes when it joins results, and all of them when it relabels
one, and a user's class may have changed since. Only living some lives again can show that.
"""

import dataclasses
import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

import jaxsurv
from jaxsurv._core.labels import coordinates, position_of
from jaxsurv._study.attributes import settings_of, study_of
from jaxsurv._study.describe import describe, holds_code
from jaxsurv._study.execution import run_alone
from jaxsurv._study.study import Study

_MOST_LIVES = 32  # of each setting, that are lived again
_MOST_TRACED_STEPS = 10**6
_ROUNDED_APART = 0.25  # the share of lives that other hardware or another JAX may change
_ENGINES_OWN = ("survival_time", "total_reward", "final_budget", "exploration", "unsafe_actions")
_CAUSES = (
    "The result may have been joined to another or relabelled, a class or a function may have "
    "changed, or other hardware or versions may round differently"
)
_REMEDY = "Join results with js.combine and keep their labels, or call rerun with check=False"


def check_for_rerun(runs: xr.Dataset, asked: Study, changes: Mapping[str, Any]) -> Study | None:
    """Refuse a result that its settings do not give, and return the study that they describe.

    Code that is passed anew is meant to be run as it is now, so then only labels are checked.
    """
    origin = _origin(runs, asked, changes)
    if origin is not None:
        _check_labels(runs, origin)
        if not _passed_code(runs, changes):
            _check_lives(runs, origin, asked)
    return origin


def check_for_replay(runs: xr.Dataset, asked: Study, changes: Mapping[str, Any]) -> None:
    """Refuse a result unless its settings give the life that is asked for, and most others."""
    origin = _origin(runs, asked, changes)
    if origin is not None:
        _check_labels(runs, origin)
        _check_lives(runs, origin, asked, life=asked.lives[0])


def warn_of_differences(runs: xr.Dataset, origin: Study, again: xr.Dataset) -> None:
    """Say if any life of a whole study has come out differently."""
    differs = _differences(runs, again.isel(still_in(runs, origin)))
    if differs.any():
        message = f"{int(differs.sum()):,} of {differs.size:,} lives differ from the stored ones"
        warnings.warn(f"{message}. {_CAUSES}.", stacklevel=3)


def still_in(runs: xr.Dataset, study: Study) -> dict[str, list[int]]:
    """Return the positions along each dimension of a study that a result has labels for, or all."""
    kept = {}
    for name, values in study.axes.items():
        labels = coordinates(values)
        found = [position_of(label, labels) for label in _labels(runs, name)]
        kept[name] = [at for at in found if at is not None] or list(range(len(values)))
    return kept


def _labels(runs: xr.Dataset, name: str) -> list[Any]:
    return runs[name].values.ravel().tolist() if name in runs.coords else []


def _passed_code(runs: xr.Dataset, changes: Mapping[str, Any]) -> list[str]:
    saved = settings_of(runs)["arguments"]
    return [name for name in changes if holds_code(saved.get(name))]


def _origin(runs: xr.Dataset, asked: Study, changes: Mapping[str, Any]) -> Study | None:
    """Return the study that the settings describe, unless `changes` replace a user's code."""
    saved = settings_of(runs)["arguments"]
    code = {name: getattr(asked, name) for name in _passed_code(runs, changes)}
    if any(not _agrees(describe(value, {}), saved[name]) for name, value in code.items()):
        return None
    return study_of(runs, code)


def _agrees(now: Any, saved: Any) -> bool:
    """Compare two descriptions. A class may have gained fields since one was saved."""
    if isinstance(now, dict) and isinstance(saved, dict):
        return all(_agrees(now.get(key), value) for key, value in saved.items())
    if isinstance(now, list) and isinstance(saved, list):
        return len(now) == len(saved) and all(map(_agrees, now, saved, strict=True))
    return now == saved


def _check_labels(runs: xr.Dataset, origin: Study) -> None:
    per_life = [runs[name].dims for name in ("survived", *_ENGINES_OWN) if name in runs]
    for dim in {dim for dims in per_life for dim in dims} - {"life", *origin.axes}:
        raise ValueError(
            f"the result has the dimension {dim!r}, which its settings lack, so it was joined from "
            f"several studies. {_REMEDY}"
        )
    for name, values in origin.axes.items():
        labels, known = _labels(runs, name), coordinates(values)
        found = [position_of(label, known) for label in labels]
        if None in found or len(set(found)) < len(found):
            raise ValueError(
                f"the result has {name} {labels}, but its settings have {known.tolist()}, so it "
                f"was joined to another or relabelled. {_REMEDY}"
            )
    lives = np.array(_labels(runs, "life"), int)
    if len(np.unique(lives)) < len(lives) or not np.isin(lives, origin.life_numbers).all():
        raise ValueError(f"the result has lives that its settings do not. {_REMEDY}")


def _check_lives(runs: xr.Dataset, origin: Study, asked: Study, life: int | None = None) -> None:
    """Live a spread of the stored lives again. Recording as `asked` does saves a compilation."""
    stored, kept = _labels(runs, "life"), still_in(runs, origin)
    if not stored:
        return
    steps = math.prod(map(len, kept.values())) * origin.horizon
    count = min(_MOST_LIVES, max(1, _MOST_TRACED_STEPS // steps) if asked.trace else len(stored))
    lives = {*stored[:: math.ceil(len(stored) / count)], *{life}.intersection(stored)}
    probe = dataclasses.replace(origin, lives=sorted(lives), trace=False, regret=False)
    probe = dataclasses.replace(probe.narrowed(kept), trace=asked.trace, tables=asked.tables)
    if "backend" not in runs.attrs:  # saved before that was recorded, so the caller may say
        probe = dataclasses.replace(probe, backend=asked.backend)
    differs = _differences(runs, run_alone(probe))
    if life in lives and differs.sel(life=life).any():
        raise ValueError(f"life {life} does not come out as it was stored. {_CAUSES}. {_REMEDY}")
    if (differs.mean("life") > _ROUNDED_APART).any():
        raise ValueError(f"the result's settings do not give its lives. {_CAUSES}. {_REMEDY}")


def _differences(runs: xr.Dataset, again: xr.Dataset) -> xr.DataArray:
    """Mark the stored lives that `again` contradicts. It has the settings of `runs`, in order."""
    dims = again["survived"].dims
    if not _labels(runs, "life"):
        return xr.DataArray(False)
    lives = np.intersect1d(_labels(runs, "life"), again["life"])
    names = [name for name, x in again.items() if x.dims == dims and name in runs]
    if settings_of(runs)["versions"]["jaxsurv"] != jaxsurv.__version__:
        names = [name for name in names if name in _ENGINES_OWN]
    stored = runs.sel(life=lives) if "life" in runs.indexes else runs
    fresh = again[names].sel(life=lives)
    differs = xr.zeros_like(again["survived"].sel(life=lives)).variable
    for name in names:
        old, new = stored[name].variable.astype(float), fresh[name].variable.astype(float)
        tolerance = 1e-5 * (abs(new) + abs(new).mean("life"))
        differs = differs | (old.notnull() & (old != new) & ~(abs(old - new) <= tolerance))
    # Where a dimension was dropped with its label, any of its settings may be the stored one.
    unlabelled = [dim for dim in dims if dim not in runs.coords and dim not in runs.dims]
    return xr.DataArray(differs.all(unlabelled), {"life": lives})
