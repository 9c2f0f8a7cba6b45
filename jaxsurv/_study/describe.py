"""Writes agents and worlds as plain data, and rebuilds them without running any code of a file."""

import base64
import dataclasses
import hashlib
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxsurv import agents, envs  # noqa: F401 (defines the built-in classes)
from jaxsurv._core.pytrees import CLASSES, class_name

Arrays = dict[str, np.ndarray]  # the bytes of large arrays, each under a hash of them

ARRAY_PREFIX = "array_"

_LISTED_SIZE = 1000  # the most numbers that are written out
_DEFINED_OUTSIDE_NUMPY = 2


def describe(value: Any, arrays: Arrays) -> Any:
    """Return data that JSON can hold. A function is only named, with the numbers it closes over."""
    if isinstance(value, np.float32 | np.float64 | np.int32 | np.int64 | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return _describe_array(np.array(value), arrays)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray | np.generic | jax.Array) and isinstance(value.dtype, np.dtype):
        return _describe_array(np.asarray(value), arrays)
    if class_name(type(value)) in CLASSES or not callable(value):
        return _describe_container(value, arrays)
    function = getattr(value, "function", value)
    names = getattr(getattr(function, "__code__", None), "co_freevars", ())
    cells = zip(names, getattr(function, "__closure__", None) or (), strict=False)
    closure = {name: cell.cell_contents for name, cell in cells}
    numbers = {name: x for name, x in closure.items() if isinstance(x, int | float)}
    numbers = {name: describe(x, arrays) for name, x in numbers.items()}
    return {"opaque": getattr(function, "__qualname__", type(function).__name__), **numbers}


def _describe_array(array: np.ndarray, arrays: Arrays) -> dict[str, Any]:
    """JSON has no infinity or NaN, so these are written as text, which NumPy reads back."""
    from_jax = array.dtype.isbuiltin == _DEFINED_OUTSIDE_NUMPY  # such as bfloat16
    form = {"dtype": array.dtype.name if from_jax else array.dtype.str, "shape": list(array.shape)}
    if array.size > _LISTED_SIZE:
        content = array.tobytes()
        name = ARRAY_PREFIX + hashlib.sha256(content).hexdigest()[:20]
        arrays.setdefault(name, np.frombuffer(content, np.uint8))
        return form | {"array": name}
    if array.dtype.kind == "c" or from_jax:
        return form | {"data": base64.b64encode(array.tobytes()).decode()}
    listed = array.ravel().tolist()
    data = [str(x) if isinstance(x, float) and not math.isfinite(x) else x for x in listed]
    return form | {"data": data}


def _describe_container(value: Any, arrays: Arrays) -> Any:
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.init]
    elif hasattr(value, "_fields"):
        names = value._fields
    elif isinstance(value, list | tuple | range):
        return [describe(item, arrays) for item in value]
    elif isinstance(value, Mapping):
        return {
            "items": [
                [describe(key, arrays), describe(item, arrays)] for key, item in value.items()
            ]
        }
    else:
        return {"opaque": type(value).__qualname__, "leaves": describe(_leaves_of(value), arrays)}
    fields = {name: describe(getattr(value, name), arrays) for name in names}
    return {"class": class_name(type(value)), "fields": fields}


def _leaves_of(value: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(value) if leaf is not value]


def holds_code(data: Any) -> bool:
    """Tell whether a description names a function or a class of a user's."""
    match data:
        case {"opaque": _}:
            return True
        case {"class": name} if not name.startswith("jaxsurv."):
            return True
        case {"dtype": _, "shape": _}:
            return False
        case dict():
            return any(map(holds_code, data.values()))
    return isinstance(data, list) and any(map(holds_code, data))


def rebuild(name: str, data: Any, arrays: Mapping[Any, Any]) -> Any:
    """Undo `describe`. Classes are looked up among those defined with `@pytree`, never imported."""
    match _upgraded(data):
        case list():
            return tuple(rebuild(name, item, arrays) for item in data)
        case {"opaque": what}:
            raise ValueError(f"{name} holds {what}, which is code: pass {name}= again")
        case {"items": pairs}:
            return dict(rebuild(name, pairs, arrays))
        case {"dtype": "<f8", "shape": [], "data": [str(text)]}:
            return float(text)
        case {"dtype": dtype, "shape": shape, "data": str(text)}:
            return np.frombuffer(base64.b64decode(text), dtype).reshape(shape)
        case {"dtype": dtype, "shape": shape, "array": stored}:
            if stored not in arrays:
                raise ValueError(f"{name} needs the lost attribute {stored}: pass {name}= again")
            return np.frombuffer(arrays[stored], dtype).reshape(shape)
        case {"dtype": dtype, "shape": shape, "data": values}:
            return np.array(values, dtype).reshape(shape)
        case {"class": cls, "fields": fields}:
            if cls not in CLASSES:
                raise ValueError(f"{name} needs the class {cls}: define it, or pass {name}= again")
            return CLASSES[cls](
                **{key: rebuild(name, item, arrays) for key, item in fields.items()}
            )
    return data


def _upgraded(data: Any) -> Any:
    """Spell out what jaxsurv 0.1.0 left unsaid."""
    match data:
        case {"dtype": "<V2"}:
            return data | {"dtype": "bfloat16"}
        case {"class": cls, "fields": fields} if issubclass(CLASSES.get(cls, object), envs.Tabular):
            return data | {"fields": {"terminal_rewards": "ignored"} | fields}
    return data
