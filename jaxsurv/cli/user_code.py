"""Imports the code that a user names, whose agents and worlds an experiment file may then use."""

import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxsurv._core.files import StrPath
from jaxsurv._core.pytrees import CLASSES

Builders = dict[str, Callable[..., Any]]

_own_modules: dict[str, list[str]] = {}  # that each import has brought in from its folder


def imported(source: StrPath | ModuleType) -> ModuleType:
    """Import a file or a module's name. A file may import its neighbours, as a script may."""
    if isinstance(source, ModuleType):
        return source
    is_name = isinstance(source, str) and not source.endswith(".py") and os.sep not in source
    path = Path(source).expanduser().resolve()
    if not is_name and not (path.is_file() and path.suffix == ".py" and "." not in path.stem):
        raise ValueError(f"cannot import {source}: expected a module, or a file named NAME.py")
    name, folder = (str(source), Path.cwd()) if is_name else (path.stem, path.parent)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that the user's files hide no library's
    importlib.invalidate_caches()
    found = _found(name)
    if found is None:
        raise ValueError(f"cannot import {source}: there is no such module")
    if not is_name and Path(found).resolve() != path:
        raise ValueError(
            f"cannot import {source}: the name {name!r} is taken by {found}. Rename it"
        )
    try:
        return _imported_afresh(name, folder)
    except Exception as error:  # with its traceback, which a fault in the user's code needs
        raise ImportError(f"importing {source} failed") from error


def _imported_afresh(name: str, folder: Path) -> ModuleType:
    """Run a module of the user's as it is now, along with the neighbours that it imports."""
    for old in _own_modules.pop(name, [name] if _is_in(folder, sys.modules.get(name)) else []):
        sys.modules.pop(old, None)
    before, usual = set(sys.modules), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # Python would miss an edit made within the same second
    try:
        return importlib.import_module(name)
    finally:
        sys.dont_write_bytecode = usual
        _own_modules[name] = [
            x for x in sys.modules.keys() - before if _is_in(folder, sys.modules[x])
        ]


def _is_in(folder: Path, module: ModuleType | None) -> bool:
    """Tell whether a module is a file or a package of a folder, and not of an environment in it."""
    path = getattr(module, "__file__", None)
    if module is None or path is None:
        return False
    top = module.__name__.partition(".")[0]
    is_own = Path(path).is_relative_to(folder / top) or Path(path) == folder / f"{top}.py"
    return is_own and top != "jaxsurv"


def _found(name: str) -> str | None:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError:
        return None
    return str(spec.origin) if spec else None


def builders_in(modules: Sequence[ModuleType]) -> Builders:
    """Return users' `@pytree` classes, and the modules' own public functions, by full name."""
    found: Builders = {}
    for module in modules:
        for name, value in vars(module).items():
            is_own = getattr(value, "__module__", None) == module.__name__
            if is_own and (inspect.isfunction(value) or inspect.isclass(value)) and name[0] != "_":
                found[f"{module.__name__}.{name}"] = value
    taken = {name.rpartition(".")[2] for name in found}  # what is imported goes first
    for name, cls in CLASSES.items():
        if not name.startswith("jaxsurv.") and name.rpartition(".")[2] not in taken:
            found[name] = cls
    return found


def digest_of_files(modules: Sequence[ModuleType]) -> str:
    """Return a hash of some modules' files, and of the neighbours that they imported."""
    names = [name for module in modules for name in _own_modules.get(module.__name__, ())]
    every = [*modules, *(sys.modules.get(name) for name in names)]
    paths = sorted({path for module in every if (path := getattr(module, "__file__", None))})
    return hashlib.sha256(b"".join(Path(path).read_bytes() for path in paths)).hexdigest()
