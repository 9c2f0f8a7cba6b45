"""The argument `over`: which fields are swept, and the worlds and agents that this gives."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from jaxsurv._core import checks
from jaxsurv._core.labels import as_printed, coordinates


class Over(dict[str, tuple[Any, ...]]):
    """A checked sweep, by dimension. The name of a dimension lists its fields with commas.

    It stays valid when the only agents that have one of its fields are taken out of the study.
    """


def axis(name: str, values: Any) -> tuple[Any, ...]:
    """Return the values along one dimension of the results."""
    values = checks.items(name, _on_host(values), "a list of values")
    labels = coordinates(values)
    if not len(values) or len(np.unique(labels)) < len(values):
        raise ValueError(f"{name} must have at least one value, and none twice, got {labels}")
    return values


def _on_host(values: Any) -> Any:
    is_array = isinstance(values, jax.Array) or hasattr(values, "to_numpy")
    return np.asarray(values) if is_array else values


def checked_over(over: Any, envs: Iterable[Any], agents: Iterable[Any]) -> Over:
    if not isinstance(over, Mapping | None):
        raise TypeError(f'over must be like {{"agent.epsilon": [0, 0.1]}}, got {over!r}')
    if not over or isinstance(over, Over):
        return Over(over or {})
    parts = [*(("agent", agent) for agent in agents), *(("env", env) for env in envs)]
    allowed = dict.fromkeys(path for owner, part in parts for path in _paths(owner, part))
    checked, swept = Over(), set()
    for key, values in over.items():
        listed = key if isinstance(key, tuple) else str(key).split(",")
        fields, label = [str(field).strip() for field in listed], f"over[{key!r}]"
        for field in fields:
            checks.one_of("over name", field, allowed)
            if field in swept:
                raise ValueError(f"over names {field!r} twice")
            swept.add(field)
        if len(fields) > 1:
            rows = checks.items(label, _on_host(values), "a list of combinations")
            values = [_combination(label, row, fields) for row in rows]
        checked[",".join(fields)] = axis(label, values)
    return checked


def _combination(label: str, row: Any, fields: list[str]) -> tuple[Any, ...]:
    """Return one value for each field. Python's numbers print as a label should."""
    values = checks.items(f"each entry of {label}", row, f"({', '.join(fields)})", len(fields))
    return tuple(as_printed(x.item()) if isinstance(x, np.generic) else x for x in values)


def by_field(name: str, values: tuple[Any, ...]) -> dict[str, tuple[Any, ...]]:
    """Return the values that each field takes along one dimension."""
    fields = name.split(",")
    columns = zip(*values, strict=True) if len(fields) > 1 else [values]
    return dict(zip(fields, columns, strict=True))


class Variants:
    """A world or an agent at each point of a sweep. Fields that it lacks leave it as it is."""

    def __init__(self, owner: str, original: Any, over: Over) -> None:
        paths = _paths(owner, original) if over else []
        own = {
            name: {field: x for field, x in by_field(name, values).items() if field in paths}
            for name, values in over.items()
        }
        self._names = [name for name in own if own[name]]
        self._built = {}
        for at in np.ndindex(*(len(over[name]) for name in self._names)):
            changes = {
                field.partition(".")[2]: values[i]
                for name, i in zip(self._names, at, strict=True)
                for field, values in own[name].items()
            }
            try:
                self._built[at] = _replace(original, changes)
            except ValueError as error:
                if len(self._names) < 2:
                    raise
                together = tuple(field for name in self._names for field in own[name])
                raise ValueError(
                    f"{error}. To sweep only some combinations, list them under the key {together}"
                ) from None

    def at(self, position: Mapping[str, int]) -> Any:
        """Return the variant at a position along each dimension of the sweep."""
        return self._built[tuple([position[name] for name in self._names])]


def _fields(value: Any) -> list[str]:
    if dataclasses.is_dataclass(value) and not callable(value):
        return [field.name for field in dataclasses.fields(value) if field.init]
    return list(getattr(value, "_fields", ()))


def _paths(prefix: str, value: Any) -> list[str]:
    return [
        path
        for name in _fields(value)
        for path in [f"{prefix}.{name}", *_paths(f"{prefix}.{name}", getattr(value, name))]
    ]


def _replace(original: Any, changes: dict[str, Any]) -> Any:
    """Change fields, named by dotted paths, all at once: they may only be valid together."""
    if not changes:
        return original
    fields = {path: value for path, value in changes.items() if "." not in path}
    for name in {path.partition(".")[0] for path in changes if "." in path}:
        inner = {p.partition(".")[2]: x for p, x in changes.items() if p.startswith(f"{name}.")}
        fields[name] = _replace(fields.get(name, getattr(original, name)), inner)
    is_dataclass = dataclasses.is_dataclass(original)
    return dataclasses.replace(original, **fields) if is_dataclass else original._replace(**fields)
