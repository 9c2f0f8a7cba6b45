"""Keeps a study's arguments in the attributes of its result, which xarray carries along."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import xarray as xr

import jaxsurv
from jaxsurv._study.describe import Arrays, describe, rebuild
from jaxsurv._study.study import Study
from jaxsurv._study.sweeps import Over

FORMAT = 2  # of the settings, and of the files that hold them


def described(study: Study, arrays: Arrays | None = None) -> dict[str, Any]:
    """Return the arguments as plain data. Large arrays are only named, and put in `arrays`."""
    arrays = {} if arrays is None else arrays
    return {x.name: describe(getattr(study, x.name), arrays) for x in dataclasses.fields(study)}


def attributes_of(study: Study) -> dict[str, Any]:
    arrays: Arrays = {}
    settings = {"format": FORMAT, "versions": _versions(), "arguments": described(study, arrays)}
    return {"settings": json.dumps(settings), **arrays}


def settings_of(runs: xr.Dataset) -> dict[str, Any]:
    if not isinstance(runs, xr.Dataset) or "settings" not in runs.attrs:
        raise TypeError("expected a result of simulate, with its attribute 'settings'")
    return json.loads(runs.attrs["settings"])


def study_of(runs: xr.Dataset, changes: Mapping[str, Any]) -> Study:
    """Rebuild a result's study, with some arguments changed."""
    saved = settings_of(runs)["arguments"].items()
    kept = {name: rebuild(name, data, runs.attrs) for name, data in saved if name not in changes}
    if not changes.keys() & {"env", "agent", "over"}:
        kept["over"] = Over(kept["over"])
    return Study(**kept, **changes)


@functools.cache
def _versions() -> dict[str, str]:
    return {"jaxsurv": jaxsurv.__version__} | {
        name: version(name) for name in ("jax", "jaxlib", "numpy", "optax")
    }
