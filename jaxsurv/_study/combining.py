"""Joins results so that each part keeps its own settings, and takes them apart again."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from jaxsurv._study.attributes import FORMAT, settings_of
from jaxsurv._study.describe import ARRAY_PREFIX
from jaxsurv._study.joining import joined
from jaxsurv._study.study import checked_label

_NOT_OF_SETTINGS = ("time", "step", "episode", "state", "action")
_SUMMARIES = ("horizon", "seed", "lives", "backend")  # the attributes that repeat the settings


class Part(NamedTuple):
    runs: xr.Dataset  # with its own settings
    label: Any  # along the dimension of the join, or None if it has its own


def combine(results: Sequence[xr.Dataset] | Mapping[Any, xr.Dataset], dim: str) -> xr.Dataset:
    """Join results along a dimension, so that `replay`, `rerun` and `save` work on the whole.

    The parts may differ in any argument, but need the same labels along their other dimensions of
    settings. A part that lacks a swept field is repeated along it. What only some have, such as a
    measure or later times, is NaN for the rest.

    Args:
        results: Results of `simulate` or `combine`, or selections from them. A dict gives labels
            to parts that lack `dim`. In a list they go by their value of `dim`, such as their seed
            or their agent's class, and by their position if `dim` is "env" or a new name.
        dim: Such as "agent", "env", "budget", "seed", "agent.epsilon", "life", or a new name.

    Returns:
        One result. If it is joined along "life", its curves are over all the lives.

    >>> agents = js.agents.STQ(), js.agents.Random()
    >>> parts = [js.simulate(js.envs.SurvivalGrid(), agent, 100, horizon=50) for agent in agents]
    >>> js.combine(parts, "agent").agent.values.tolist()
    ['STQ', 'Random']
    """
    if not isinstance(dim, str) or dim in _NOT_OF_SETTINGS:
        raise ValueError(f'dim must be a dimension of settings, or "life", got {dim!r}')
    if isinstance(results, xr.Dataset) or not results:
        raise TypeError("results must be a list or a dict of at least one result")
    is_labelled = isinstance(results, Mapping)
    given = results.items() if isinstance(results, Mapping) else enumerate(results)
    parts = []
    for key, runs in given:
        settings_of(runs)
        if dim in runs.data_vars or "survived" not in runs or "life" not in runs.dims:
            raise ValueError(
                f"part {key!r} needs the variable 'survived' and the dimension 'life', "
                f"and no variable {dim!r}"
            )
        if dim in runs.coords and is_labelled:
            raise ValueError(f"part {key!r} has its own labels along {dim!r}: pass a list")
        if dim in runs.coords:
            parts.append(_with_own_labels(runs, dim))
        else:
            label = key if is_labelled else _value_of(dim, runs, key)
            parts.append(Part(runs, checked_label("parts'", label)))
    return put_together(parts, dim)


def _with_own_labels(runs: xr.Dataset, dim: str) -> Part:
    """A single label that the study did not give is one that the user has assigned."""
    if runs[dim].size > 1 or _has_axis(settings_of(runs), dim):
        return Part(runs, None)
    return Part((runs.squeeze(dim) if dim in runs.dims else runs).drop_vars(dim), runs[dim].item())


def arguments_in(settings: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the saved arguments of each call of `simulate` that is behind a result."""
    if "parts" not in settings:
        return [settings["arguments"]]
    return [found for entry in settings["parts"] for found in arguments_in(entry["settings"])]


def _has_axis(settings: dict[str, Any], dim: str) -> bool:
    """Tell whether the study that some settings describe gives its results a dimension."""
    if "parts" in settings:
        return dim == settings["dim"] or _has_axis(settings["parts"][0]["settings"], dim)
    arguments = settings["arguments"]
    if dim in ("env", "agent"):
        return "items" in arguments[dim]
    if dim == "budget":
        return isinstance(arguments[dim], list)
    return dim == "life" or dim in dict(arguments["over"]["items"])


def _value_of(dim: str, runs: xr.Dataset, position: int) -> Any:
    """Return a part's value of an argument or a field. Anything else goes by its position."""
    owner, *path = dim.split(".")
    studies = arguments_in(settings_of(runs))
    if owner not in studies[0] or dim == "env":
        return position
    values = [study.get(owner, {}) for study in studies]
    values = [x for value in values for x in _members(value)]
    for field in path:
        values = [
            x["fields"][field]
            for x in values
            if isinstance(x, dict) and field in x.get("fields", ())
        ]
    if dim == "agent":
        values = [value.get("class", "").rpartition(".")[2] for value in values]
    is_single = bool(values) and values.count(values[0]) == len(values)
    if not (is_single and isinstance(values[0], int | float | str)):
        raise ValueError(
            f"part {position} has no single {dim} to go by: pass a dict of results by label"
        )
    return values[0]


def _members(value: Any) -> list[Any]:
    """Return the descriptions in a dict of agents or worlds, or else the one description."""
    is_dict = isinstance(value, dict) and "items" in value
    return [member for _, member in value["items"]] if is_dict else [value]


def put_together(parts: Sequence[Part], dim: str) -> xr.Dataset:
    pieces, entries = [], []
    sweeps = {str(x): runs[x] for runs, _ in parts for x in runs["survived"].dims if "." in str(x)}
    for runs, label in parts:
        piece = runs if label is None else runs.assign_coords({dim: label})
        # A baseline is repeated along the sweeps of the other parts.
        repeated = [name for name in sweeps if name not in piece.coords]
        for name in repeated:
            along = {key: x.variable for key, x in sweeps[name].coords.items() if x.ndim}
            piece = piece.expand_dims({name: sweeps[name].size}).assign_coords(along)
        if dim not in piece.dims:
            fields = {
                x: (dim, [piece[x].item()])
                for x in dim.split(",")
                if x != dim and x in piece.coords
            }
            piece = piece.expand_dims(dim).assign_coords(fields)
        pieces.append(piece)
        entries.append(
            {
                "labels": pieces[-1][dim].values.tolist(),
                "has_dim": label is None,
                "repeated": repeated,
                "selected": {
                    x: runs[x].item()
                    for x in runs.coords
                    if not runs[x].ndim and x not in (dim, *dim.split(","))
                },
                "attributes": {name: runs.attrs[name] for name in _SUMMARIES if name in runs.attrs},
                "settings": settings_of(runs),
            }
        )
    settings = json.dumps({"format": FORMAT, "dim": dim, "parts": entries}, default=np.generic.item)
    return joined(pieces, dim).assign_attrs(_common_attributes(pieces, dim), settings=settings)


def _common_attributes(pieces: list[xr.Dataset], dim: str) -> dict[str, Any]:
    """Keep the stored arrays of all the parts, and whatever else they agree on."""
    attrs = {name: x for piece in pieces for name, x in _stored_arrays(piece).items()}
    for name, value in pieces[0].attrs.items():
        if name not in attrs and all(np.array_equal(x.attrs.get(name, ()), value) for x in pieces):
            attrs[name] = value
    if dim == "life":
        attrs["lives"] = sum(piece.sizes["life"] for piece in pieces)
    return attrs


def _stored_arrays(runs: xr.Dataset) -> dict[str, Any]:
    return {name: x for name, x in runs.attrs.items() if name.startswith(ARRAY_PREFIX)}


def joined_along(runs: xr.Dataset) -> str | None:
    """Return the dimension along which a result was combined, if it was."""
    return settings_of(runs).get("dim")


def parts_of(runs: xr.Dataset) -> Iterator[Part]:
    """Yield what is left in a combined result of each of its parts."""
    settings = settings_of(runs)
    dim = settings["dim"]
    if dim not in runs.coords:
        raise ValueError(f"the result was combined along {dim!r}, and has lost its labels there")
    owners = {label: i for i, entry in enumerate(settings["parts"]) for label in entry["labels"]}
    labels = runs[dim].values.ravel().tolist()
    if unknown := set(labels) - owners.keys():
        raise ValueError(
            f"no part of the result has the {dim} {unknown.pop()!r}, so it was relabelled"
        )
    for number, entry in enumerate(settings["parts"]):
        if own := [label for label in labels if owners[label] == number]:
            part = runs.sel({dim: own}) if dim in runs.dims else runs
            for name in entry["repeated"]:
                part = part.isel({name: 0}, missing_dims="ignore")
                part = part.drop_vars([name, *name.split(",")], errors="ignore")
            if not entry["has_dim"]:
                part = (part.squeeze(dim) if dim in part.dims else part).drop_vars(dim)
            part = (
                _without_absent_lives(part).assign_coords(entry["selected"]).drop_attrs(deep=False)
            )
            attrs = entry["attributes"] | {"settings": json.dumps(entry["settings"])}
            yield Part(
                part.assign_attrs(attrs | _stored_arrays(runs)),
                None if entry["has_dim"] else own[0],
            )


def _without_absent_lives(part: xr.Dataset) -> xr.Dataset:
    if "life" not in part.dims or "survived" not in part:
        return part
    exists = part["survived"].notnull()
    return part.isel(life=exists.any(set(exists.dims) - {"life"}))
