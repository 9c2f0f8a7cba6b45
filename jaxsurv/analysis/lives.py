"""Finds the lives in a result, which xarray may have cut, masked or joined to others."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from jaxsurv._core import checks

_FIRST = (
    "survival_time",
    "final_budget",
    "total_reward",
    "exploration",
    "unsafe_actions",
    "regret",
)
_NOT_BY_DEFAULT = ("survived", "terminated", "initial_budget")


def measures_in(runs: xr.Dataset) -> list[str]:
    """Name the variables that have one value a life, users' own included."""
    if not isinstance(runs, xr.Dataset) or "life" not in runs.dims or "survived" not in runs:
        raise TypeError(
            "expected a result of simulate that still has its dimension 'life' and its variable "
            "'survived'"
        )
    for name in {"survived", "survival_time"}.intersection(runs):
        if runs[name].dtype.kind == "f" and (runs[name].values % 1 > 0).any():
            raise ValueError(
                f"{name} has fractions, so the result was averaged and no longer holds lives. "
                'To go across worlds, pass the whole result with across="env"'
            )
    within = {"life", *setting_dims(runs)}
    return [str(name) for name, x in runs.items() if "life" in x.dims and set(x.dims) <= within]


def chosen_measures(runs: xr.Dataset, asked: Sequence[str] | None) -> list[str]:
    """Return the measures asked for or, by default, all that are amounts and not all NaN."""
    available = measures_in(runs)
    if asked is not None and len(asked):
        asked = [asked] if isinstance(asked, str) else list(asked)
        for name in asked:
            if name in runs and name not in available:
                raise ValueError(
                    f"{name} has the dimensions {runs[name].dims}, and a measure has one value for "
                    "each life: assign a mean or a selection of it to the result first"
                )
            checks.one_of("measure", name, available)
        return asked
    names = [name for name in _FIRST if name in available]
    names += [name for name in available if name not in (*_FIRST, *_NOT_BY_DEFAULT)]
    return [x for x in names if runs[x].dtype.kind in "biuf" and runs[x].notnull().any()]


def setting_dims(runs: xr.Dataset) -> list[str]:
    """Name the dimensions along which settings differ."""
    return [str(dim) for dim in runs["survived"].dims if dim != "life"]


def by_life(runs: xr.Dataset, name: str) -> np.ndarray:
    """Return a measure as floats, with an axis for each setting dimension and then the lives."""
    values = runs.variables[name].set_dims(runs["survived"].sizes)
    return values.transpose(*setting_dims(runs), "life").values.astype(float)


def present(runs: xr.Dataset) -> np.ndarray:
    """Mark the lives that exist, in the shape of `by_life`. `where` and joins leave gaps."""
    return ~np.isnan(by_life(runs, "survived"))


def by_setting(runs: xr.Dataset, **columns: np.ndarray) -> xr.Dataset:
    """Label arrays that have one value for each setting of a result."""
    dims = setting_dims(runs)
    coords = {
        name: x.variable for name, x in runs.coords.items() if x.ndim and set(x.dims) <= set(dims)
    }
    return xr.Dataset({name: (dims, values) for name, values in columns.items()}, coords)


def with_last(runs: xr.Dataset, dim: str) -> xr.Dataset:
    """Make a dimension the last of the settings, so that `by_life` has it just before the lives."""
    checks.one_of("dimension to go across", dim, setting_dims(runs))
    return runs.transpose(..., dim, "life")


def is_repeated(data: xr.Dataset, dim: str) -> bool:
    """Tell whether data are the same all along a swept field, as for an agent that lacks it."""
    if "." not in dim or data.sizes.get(dim, 0) < 2:
        return False
    along = [x.variable for x in data.values() if dim in x.dims]
    return all(x.broadcast_equals(x.isel({dim: 0})) for x in along)


def as_table(columns: xr.Dataset, dims: list[str]) -> pd.DataFrame:
    """Return one row for each setting, which the first columns name."""
    columns = columns.drop_vars([name for name, x in columns.coords.items() if not x.ndim])
    if not dims:
        return pd.DataFrame({name: [column.item()] for name, column in columns.items()})
    table = columns.to_dataframe(dim_order=dims).reset_index()
    return table[[*dims, *(name for name in columns.coords if name not in dims), *columns]]
