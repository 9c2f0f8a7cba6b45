"""Reads a study from a TOML file. The file names parts that exist already, and imports none."""

import contextlib
import inspect
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxsurv import agents, envs, networks
from jaxsurv._core import checks
from jaxsurv._study.study import Study
from jaxsurv._study.sweeps import axis
from jaxsurv.cli.user_code import Builders, builders_in
from jaxsurv.envs.maps import rows_of

_SET_BY_A_MAP = ("width", "height", "start", "spots", "walls", "terminal", "deadly")


def _gymnasium(
    id: str,
    options: dict[str, Any] | None = None,
    restart: bool = False,
    terminal: Any = None,
    deadly: Any = None,
) -> Any:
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
        world = gymnasium.make(id, **options)
        return envs.from_gymnasium(world, restart, terminal=terminal, deadly=deadly)
    except KeyError as error:
        raise ValueError(f"{id} does not know the option value {error}") from None


def _classes(module: Any) -> dict[str, Any]:
    return {name: x for name in module.__all__ if isinstance(x := getattr(module, name), type)}


_AGENTS = _classes(agents)
_WORLDS: dict[str, Any] = _classes(envs) | {
    "TextGrid": envs.grid_from_text,
    "RandomGrid": envs.random_grid,
    "RandomField": envs.random_field,
    "Bandit": envs.Tabular.bandit,
    "BernoulliBandit": envs.Tabular.bernoulli_bandit,
    "Gymnasium": _gymnasium,
}
_INNER_PARTS = _WORLDS | _AGENTS | {"FourierNetwork": networks.FourierNetwork}
_TAKE_KEYS_OF: dict[Any, type] = {
    envs.grid_from_text: envs.SurvivalGrid,
    envs.random_grid: envs.SurvivalGrid,
    envs.random_field: envs.SurvivalField,
}


def read_experiment(path: Path, modules: Sequence[ModuleType] = ()) -> Study:
    """Return the checked study that a file describes."""
    own = builders_in(modules)
    with _within(str(path)):
        try:
            data = tomllib.loads(path.read_text("utf-8-sig"))
        except UnicodeDecodeError:
            raise ValueError("the file must be saved as UTF-8") from None
        for key in data:
            checks.one_of("key", key, ["agents", "envs", *_parameters(Study)])
        if ("agent" in data) == ("agents" in data):
            raise ValueError("give either one table [agent], or tables [agents.LABEL]")
        if "env" in data and "envs" in data:
            raise ValueError("give either one table [env], or tables [envs.LABEL]")
        if "envs" not in data:
            data.setdefault("env", {"type": "SurvivalGrid"})
        for name, built_in in (("env", _WORLDS), ("agent", _AGENTS)):
            if name in data:
                data[name] = _one_or_seeded(name, data[name], built_in, own)
            else:
                data[name] = _several(f"{name}s", data.pop(f"{name}s"), built_in, own)
        data["over"] = dict(_dotted(_table("over", data.get("over", {}))))
        return Study(**data)


def _one_or_seeded(name: str, table: Any, built_in: Builders, own: Builders) -> Any:
    """Build one part or, if a world's `seed` is a list, a world for each."""
    if name == "env" and isinstance(seeds := _table(name, table).get("seed"), list):
        labels = [checks.integer("[env]: seed", seed) for seed in axis("[env]: seed", seeds)]
        return {seed: _build(name, table | {"seed": seed}, built_in, own) for seed in labels}
    return _build(name, table, built_in, own)


def _several(name: str, tables: Any, built_in: Builders, own: Builders) -> dict[Any, Any]:
    is_list = name == "envs" and isinstance(tables, list)
    labelled = enumerate(tables) if is_list else _table(name, tables).items()
    return {label: _build(f"{name}.{label}", table, built_in, own) for label, table in labelled}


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
    named = {name: x for name, x in own.items() if x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)}
    keys = {name: x.default is x.empty for name, x in named.items()}
    if builder in _TAKE_KEYS_OF:
        fixed = _SET_BY_A_MAP if "map" in own else ()
        keys |= {name: False for name in _parameters(_TAKE_KEYS_OF[builder]) if name not in fixed}
    return keys


def _builder(kind: Any, built_in: Builders, own: Builders) -> Callable[..., Any]:
    """Find a type by its name. One of a user's may also go by "module.Name"."""
    found = {full: x for full, x in own.items() if kind in (full, full.rpartition(".")[2])}
    if isinstance(kind, str) and kind in built_in:
        found = {f"jaxsurv.{kind}": built_in[kind]} | found
    elif isinstance(kind, str) and kind.removeprefix("jaxsurv.") in built_in:
        return built_in[kind.removeprefix("jaxsurv.")]
    if len(found) > 1:
        raise ValueError(f"the type {kind!r} may be {' or '.join(found)}: write one of those")
    if not found:
        try:
            checks.one_of("type", kind, [*built_in, *(full.rpartition(".")[2] for full in own)])
        except ValueError as error:
            raise ValueError(f"{error}. For a type of your own, add --import FILE.py") from None
    return next(iter(found.values()))


def _build(name: str, table: Any, built_in: Builders, own: Builders) -> Any:
    fields = dict(_table(name, table))
    with _within(f"[{name}]"):
        if "type" not in fields:
            raise ValueError(f"the key 'type' is missing. Allowed types: {', '.join(built_in)}")
        builder = _builder(fields.pop("type"), built_in, own)
        keys = _parameters(builder)
        takes_any = builder not in built_in.values() and inspect.getfullargspec(builder).varkw
        for key, value in fields.items():
            if key not in keys and key in _parameters(Study):
                raise ValueError(f"the key {key!r} belongs at the top, before the first table")
            if not takes_any:
                checks.one_of("key", key, keys)
            if isinstance(value, dict) and "type" in value:
                fields[key] = _build(key, value, _INNER_PARTS, own)
        if missing := [key for key, required in keys.items() if required and key not in fields]:
            raise ValueError(f"the key {missing[0]!r} is missing")
        return builder(**fields)
