"""Reads a study from a TOML file. The file names built-in parts, and cannot run code."""

import contextlib
import dataclasses
import inspect
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jaxsurv import agents, envs
from jaxsurv._core import checks
from jaxsurv._study.study import Study
from jaxsurv.envs.maps import rows_of

_SET_BY_A_MAP = ("width", "height", "start", "spots", "walls")


def _gymnasium(id: str, options: dict[str, Any] | None = None, restart: bool = False) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise ValueError("this world needs Gymnasium: pip install gymnasium") from None
    # Any other id may name a module for Gymnasium to import.
    specs = gymnasium.registry.items()
    toys = [name for name, x in specs if str(x.entry_point).startswith("gymnasium.envs.toy_text.")]
    checks.one_of("id", id, toys)
    if not isinstance(options, dict | None):
        raise TypeError(f"options must be a table, got {options!r}")
    options = dict(options or {})
    if isinstance(options.get("desc"), str):
        options["desc"] = rows_of(options["desc"])
    try:
        return envs.from_gymnasium(gymnasium.make(id, **options), restart)
    except KeyError as error:
        raise ValueError(f"{id} does not know the option value {error}") from None


def _classes(module: Any) -> dict[str, Any]:
    return {name: x for name in module.__all__ if isinstance(x := getattr(module, name), type)}


_AGENTS = _classes(agents)
_WORLDS: dict[str, Any] = _classes(envs) | {
    "TextGrid": envs.grid_from_text,
    "RandomGrid": envs.random_grid,
    "Bandit": envs.Tabular.bandit,
    "BernoulliBandit": envs.Tabular.bernoulli_bandit,
    "Gymnasium": _gymnasium,
}


def read_experiment(path: Path) -> Study:
    """Return the checked study that a file describes."""
    with _within(str(path)):
        try:
            data = tomllib.loads(path.read_text("utf-8-sig"))
        except UnicodeDecodeError:
            raise ValueError("the file must be saved as UTF-8") from None
        for key in data:
            checks.one_of("key", key, ["agents", *(f.name for f in dataclasses.fields(Study))])
        if ("agent" in data) == ("agents" in data):
            raise ValueError("give either one table [agent], or tables [agents.LABEL]")
        data["env"] = _build("env", data.get("env", {"type": "SurvivalGrid"}), _WORLDS)
        if "agent" in data:
            data["agent"] = _build("agent", data["agent"], _AGENTS)
        else:
            labelled = _table("agents", data.pop("agents")).items()
            data["agent"] = {name: _build(f"agents.{name}", x, _AGENTS) for name, x in labelled}
        data["over"] = dict(_dotted(_table("over", data.get("over", {}))))
        return Study(**data)


@contextlib.contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{place}: {error}") from None


def _table(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise TypeError(f"{name} must be a table, as in [{name}], got {value!r}")
    return value


def _dotted(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Undo the nesting that TOML gives to an unquoted key such as agent.epsilon."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{rest}", inner) for rest, inner in _dotted(value))
        else:
            yield key, value


def _parameters(builder: Callable[..., Any]) -> dict[str, bool]:
    """Return the keys that a part takes, and whether each is required."""
    own = inspect.signature(builder).parameters
    keys = {name: x.default is x.empty for name, x in own.items() if name != "fields"}
    if "fields" in own:
        fixed = _SET_BY_A_MAP if "map" in own else ()
        keys |= {name: False for name in _parameters(envs.SurvivalGrid) if name not in fixed}
    return keys


def _build(name: str, table: Any, builders: dict[str, Callable[..., Any]]) -> Any:
    fields = dict(_table(name, table))
    with _within(f"[{name}]"):
        if "type" not in fields:
            raise ValueError(f"the key 'type' is missing. Allowed types: {', '.join(builders)}")
        checks.one_of("type", fields["type"], builders)
        builder = builders[fields.pop("type")]
        keys = _parameters(builder)
        for key, value in fields.items():
            if key not in keys and key in _parameters(Study):
                raise ValueError(f"the key {key!r} belongs at the top, before the first table")
            checks.one_of("key", key, keys)
            if isinstance(value, dict) and "type" in value:
                fields[key] = _build(key, value, _WORLDS | _AGENTS)
        if missing := [key for key, required in keys.items() if required and key not in fields]:
            raise ValueError(f"the key {missing[0]!r} is missing")
        return builder(**fields)
