"""Finds the lives in a result, which xarray may have cut, masked or joined to others."""

import numpy as np
import xarray as xr


def measures_in(runs: xr.Dataset) -> list[str]:
    """Name the variables that have one value a life, users' own included."""
    if not isinstance(runs, xr.Dataset) or "life" not in runs.dims or "survived" not in runs:
        raise TypeError(
            "expected a result of simulate that still has its dimension 'life' and its variable "
            "'survived'"
        )
    within = {"life", *setting_dims(runs)}
    return [str(name) for name, x in runs.items() if "life" in x.dims and set(x.dims) <= within]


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
    coords = {dim: runs.variables[dim] for dim in dims if dim in runs.coords}
    return xr.Dataset({name: (dims, values) for name, values in columns.items()}, coords)
