"""Results on disk: netCDF to keep, and CSV to pass on."""

from pathlib import Path

import pandas as pd
import xarray as xr

from jaxsurv.analysis.statistics import as_table, measures_in, setting_dims
from jaxsurv.files import StrPath, replacing, write_csv
from jaxsurv.study import FORMAT

_MARK = "jaxsurv_format"


def save(runs: xr.Dataset, path: StrPath) -> None:
    """Write a result as netCDF. An earlier file is replaced only once the new one is complete."""
    if not isinstance(runs, xr.Dataset) or "settings" not in runs.attrs:
        raise TypeError(
            "save takes a result of simulate, with its attribute 'settings', and a path"
        )
    with replacing(path) as scratch:
        runs.drop_encoding().assign_attrs({_MARK: FORMAT}).to_netcdf(scratch, engine="h5netcdf")


def load(path: StrPath) -> xr.Dataset:
    """Read a saved result into memory. Nothing in the file is run."""
    path = Path(path).expanduser()
    with path.open("rb") as file:
        try:
            runs = xr.load_dataset(file, engine="h5netcdf")
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise ValueError(f"{path} is cut short, damaged or not netCDF-4: {error}") from None
    found = runs.attrs.pop(_MARK, None)
    if found is None:
        raise ValueError(f"{path} was not written by jaxsurv.save")
    if found != FORMAT:
        raise ValueError(f"{path} has format {found}, and this jaxsurv reads {FORMAT}: upgrade it")
    return runs


def export_csv(data: xr.Dataset | pd.DataFrame, path: StrPath) -> None:
    """Write a result, one row a life, or a table such as a summary."""
    if not isinstance(data, pd.DataFrame):
        lives = data[measures_in(data)]
        data = as_table(lives, [*setting_dims(data), "life"])
    write_csv(data, path)
