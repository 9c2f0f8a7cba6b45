"""Writing files so that a crash loses nothing, and text stays text."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from jaxsurv._core import checks

StrPath = str | os.PathLike[str]

LOCK = ".jaxsurv.lock"


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` once it is complete."""
    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def locked(folder: Path) -> filelock.BaseFileLock:
    """Return the lock on a folder. The system releases it if its holder is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(folder / LOCK)


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def write_csv(table: pd.DataFrame, path: StrPath) -> None:
    """Write a table, and its index unless that only numbers the rows.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    if table.index.name is not None or not pd.api.types.is_integer_dtype(table.index):
        table = table.reset_index(allow_duplicates=True)
    table = table.rename(columns=_as_text)
    table.columns.names = [_as_text(name) for name in table.columns.names]
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(position, table.iloc[:, position].map(_as_text))
    with replacing(path) as scratch:
        table.to_csv(scratch, index=False, float_format=checks.exactly)
