"""Results on disk: netCDF to keep, and CSV to pass on."""

import io
import json
import re
from pathlib import Path

import pandas as pd
import xarray as xr

from jaxsurv._core.files import StrPath, replacing, write_csv
from jaxsurv._study.study import FORMAT
from jaxsurv.analysis.lives import measures_in, setting_dims
from jaxsurv.analysis.statistics import as_table

_NAMES = "jaxsurv_names"
_MARK = "jaxsurv_format"


def save(runs: xr.Dataset, path: StrPath) -> None:
    """Write a result as netCDF. An earlier file is replaced only once the new one is complete."""
    if not isinstance(runs, xr.Dataset) or "settings" not in runs.attrs:
        raise TypeError(
            "save takes a result of simulate, with its attribute 'settings', and a path"
        )
    stored = _storable_names(runs)
    attrs = {_MARK: FORMAT} | ({_NAMES: json.dumps(stored)} if stored else {})
    # HDF5 crashes the process after a failed write, so it never sees the disk.
    content = io.BytesIO()
    runs.drop_encoding().rename(stored).assign_attrs(attrs).to_netcdf(content, engine="h5netcdf")
    with replacing(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def _storable_names(runs: xr.Dataset) -> dict[str, str]:
    """Return another name for each one that netCDF forbids, such as "loss/mean"."""
    taken, stored = {*map(str, runs.variables), *map(str, runs.dims)}, {}
    for name in sorted(taken):
        other = re.sub(r"[/\0]|^\.?$", "_", name)
        if other != name:
            while other in taken:
                other += "_"
            taken.add(other)
            stored[name] = other
    return stored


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
    stored = json.loads(runs.attrs.pop(_NAMES, "{}"))
    return runs.rename({other: name for name, other in stored.items()})


def export_csv(data: xr.Dataset | pd.DataFrame | pd.Series, path: StrPath) -> None:
    """Write a result, one row a life, or a table such as a summary."""
    if isinstance(data, pd.DataFrame | pd.Series):
        write_csv(pd.DataFrame(data), path)
    else:
        lives = as_table(data[measures_in(data)], [*setting_dims(data), "life"])
        write_csv(lives[lives["survived"].notna()], path)
