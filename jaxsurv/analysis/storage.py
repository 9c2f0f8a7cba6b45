"""Results on disk: netCDF to keep, and CSV to pass on."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from jaxsurv._core.files import StrPath, replacing, write_csv
from jaxsurv._study.attributes import FORMAT
from jaxsurv._study.describe import ARRAY_PREFIX
from jaxsurv.analysis.lives import as_table, measures_in, setting_dims

_NAMES = "jaxsurv_names"
_MARK = "jaxsurv_format"
_COMPRESSED = {"zlib": True, "complevel": 4}


def save(runs: xr.Dataset, path: StrPath) -> None:
    """Write a result as netCDF. An earlier file is replaced only once the new one is complete.

    Args:
        runs: A result, or a selection from one.
        path: The file. Its folder is made if need be.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), 100, lives=10, horizon=50)
    >>> js.save(runs, "runs.nc")
    """
    if not isinstance(runs, xr.Dataset) or "settings" not in runs.attrs:
        raise TypeError(
            "save takes a result of simulate, with its attribute 'settings', and a path"
        )
    stored = _storable_names(runs)
    attrs = {_MARK: FORMAT} | ({_NAMES: json.dumps(stored)} if stored else {})
    arrays = {name: x for name, x in runs.attrs.items() if _is_array(name, x)}
    attrs = {name: x for name, x in runs.attrs.items() if name not in arrays} | attrs
    whole = runs.drop_encoding().rename(stored).drop_attrs(deep=False).assign_attrs(attrs)
    whole = whole.assign({name: (f"{name}_byte", x) for name, x in arrays.items()})
    # HDF5 crashes the process after a failed write, so it never sees the disk.
    content = io.BytesIO()
    whole.to_netcdf(content, engine="h5netcdf", encoding=dict.fromkeys(arrays, _COMPRESSED))
    with replacing(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def _is_array(name: object, values: object) -> bool:
    return str(name).startswith(ARRAY_PREFIX) and getattr(values, "dtype", None) == np.uint8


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
    """Read a saved result into memory. Nothing in the file is run.

    Args:
        path: A file from `save`, of this release or an earlier one.

    Returns:
        The result, as it was saved.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), 100, lives=10, horizon=50)
    >>> js.save(runs, "runs.nc")
    >>> js.load("runs.nc").identical(runs)
    True
    """
    path = Path(path).expanduser()
    with path.open("rb") as file:
        try:
            runs = xr.load_dataset(file, engine="h5netcdf")
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise ValueError(f"{path} is cut short, damaged or not netCDF-4: {error}") from None
    found = runs.attrs.pop(_MARK, None)
    if found is None:
        raise ValueError(f"{path} was not written by jaxsurv.save")
    if found not in range(1, FORMAT + 1):
        raise ValueError(
            f"{path} has format {found}, and this jaxsurv reads up to {FORMAT}: upgrade it"
        )
    arrays = {name: x.values for name, x in runs.items() if x.dims == (f"{name}_byte",)}
    runs = runs.drop_vars(arrays).assign_attrs(arrays)
    stored = json.loads(runs.attrs.pop(_NAMES, "{}"))
    return runs.rename({other: name for name, other in stored.items()})


def export_csv(data: xr.Dataset | pd.DataFrame | pd.Series, path: StrPath) -> None:
    """Write a CSV file, in which text stays text for a spreadsheet.

    Args:
        data: A result, which gives one row for each life, or a table such as a summary.
        path: The file.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), 100, lives=10, horizon=50)
    >>> js.export_csv(js.summarize(runs), "summary.csv")
    """
    if isinstance(data, pd.DataFrame | pd.Series):
        write_csv(pd.DataFrame(data), path)
    else:
        lives = as_table(data[measures_in(data)], [*setting_dims(data), "life"])
        write_csv(lives[lives["survived"].notna()], path)
