"""Writes agents and worlds as plain data, and rebuilds them without running any code of a file."""

import base64
import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxsurv import agents, envs  # noqa: F401 (defines the built-in classes)
from jaxsurv.pytrees import CLASSES, class_name

_LISTED_SIZE = 1000  # larger arrays are written as base64 of their bytes


def describe(value: Any) -> Any:
    """Return data that JSON can hold. A function is only named, with the numbers it closes over."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray | jax.Array) and isinstance(value.dtype, np.dtype):
        array = np.asarray(value)
        small = array.size <= _LISTED_SIZE
        data = array.ravel().tolist() if small else base64.b64encode(array.tobytes()).decode()
        return {"dtype": array.dtype.str, "shape": list(array.shape), "data": data}
    if class_name(type(value)) in CLASSES or not callable(value):
        return _describe_container(value)
    function = getattr(value, "function", value)
    names = getattr(getattr(function, "__code__", None), "co_freevars", ())
    cells = zip(names, getattr(function, "__closure__", None) or (), strict=False)
    closure = {name: cell.cell_contents for name, cell in cells}
    numbers = {name: x for name, x in closure.items() if isinstance(x, int | float)}
    return {"opaque": getattr(function, "__qualname__", type(function).__name__), **numbers}


def _describe_container(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.init]
    elif hasattr(value, "_fields"):
        names = value._fields
    elif isinstance(value, list | tuple | range):
        return [describe(item) for item in value]
    elif isinstance(value, Mapping):
        return {"items": [[describe(key), describe(item)] for key, item in value.items()]}
    else:
        return {"opaque": type(value).__qualname__, "leaves": describe(_leaves_of(value))}
    fields = {name: describe(getattr(value, name)) for name in names}
    return {"class": class_name(type(value)), "fields": fields}


def _leaves_of(value: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(value) if leaf is not value]


def rebuild(name: str, data: Any) -> Any:
    """Undo `describe`. Classes are looked up among those defined with `@pytree`, never imported."""
    match data:
        case list():
            return tuple(rebuild(name, item) for item in data)
        case {"opaque": what}:
            raise ValueError(f"{name} holds {what}, which is code: pass {name}= again")
        case {"items": pairs}:
            return dict(rebuild(name, pairs))
        case {"dtype": dtype, "shape": shape, "data": str(text)}:
            return np.frombuffer(base64.b64decode(text), dtype).reshape(shape)
        case {"dtype": dtype, "shape": shape, "data": values}:
            return np.array(values, dtype).reshape(shape)
        case {"class": cls, "fields": fields}:
            if cls not in CLASSES:
                raise ValueError(f"{name} needs the class {cls}: define it, or pass {name}= again")
            return CLASSES[cls](**{key: rebuild(name, item) for key, item in fields.items()})
    return data
