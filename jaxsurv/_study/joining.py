"""Concatenates the arrays of results, whose sizes, lives and variables may differ."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from jaxsurv._study.curves import ENGINES_CURVES, Moments

_OPTIONS: dict[str, Any] = {"data_vars": "all", "coords": "minimal", "compat": "override"}


def joined(parts: Sequence[xr.Dataset], dim: str) -> xr.Dataset:
    """Concatenate results that all have a dimension. The whole has no attributes."""
    _check_labels([label for part in parts for label in part[dim].values.tolist()], dim)
    parts = _alike([_in_order_of(parts[0], part, dim) for part in parts], dim)
    if dim == "life":
        by_life = [part.drop_dims("time", errors="ignore") for part in parts]
        whole = xr.concat(by_life, dim, join="outer", **_OPTIONS).assign(_pooled_curves(parts))
    else:
        whole = xr.concat(parts, dim, join="outer", **_OPTIONS)
    return whole.drop_attrs(deep=False)


def _check_labels(labels: list[Any], dim: str) -> None:
    seen = set()
    for label in labels:
        if label in seen:
            remedy = 'join along "seed"' if dim == "life" else "pass a dict of results by label"
            raise ValueError(f"two parts have the {dim} {label!r}: select one of them, or {remedy}")
        seen.add(label)
    if len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError(f"the labels along {dim!r} must be all text or all numbers, got {labels}")


def _in_order_of(first: xr.Dataset, part: xr.Dataset, dim: str) -> xr.Dataset:
    own, wanted = (set(x["survived"].dims) - {"life", dim} for x in (part, first))
    if odd := own ^ wanted:
        raise ValueError(
            f"only some parts have the dimension {odd.pop()!r}: select one label of it"
        )
    for other in own:
        labels, theirs = first[other].values.tolist(), part[other].values.tolist()
        if set(labels) != set(theirs):
            raise ValueError(
                f"the parts differ along {other!r}, {labels} and {theirs}: select first"
            )
        part = part.sel({other: labels})
    return part


def _alike(parts: list[xr.Dataset], dim: str) -> list[xr.Dataset]:
    """Give tables one size, drop coordinates that differ, and make room for NaN in booleans."""
    sizes: dict[Hashable, int] = {}
    for part in parts:
        for axis in set(part.dims) - set(part.coords):
            sizes[axis] = max(sizes.get(axis, 0), part.sizes[axis])
    same_lives = dim == "life" or all(part["life"].equals(parts[0]["life"]) for part in parts)
    result = []
    for part in parts:
        short = {x: (0, n - part.sizes[x]) for x, n in sizes.items() if part.sizes.get(x, n) < n}
        part = part.pad(short) if short else part
        extra = [name for name in part.coords if name not in part.dims]
        part = part.drop_vars([name for name in extra if not _is_common(name, parts, dim)])
        flags = [name for name in part if part[name].dtype == bool and not same_lives]
        result.append(part.assign({name: part[name].astype(float) for name in flags}))
    return result


def _is_common(name: Hashable, parts: list[xr.Dataset], dim: str) -> bool:
    if not all(name in part.coords for part in parts):
        return False
    first = parts[0].variables[name]
    return dim in first.dims or all(part.variables[name].equals(first) for part in parts)


def _pooled_curves(parts: Sequence[xr.Dataset]) -> dict[str, xr.DataArray]:
    """Return the curves over the lives of all the parts, unless some have lost lives."""
    first = parts[0]
    if any("time" not in x.dims or x.attrs.get("lives") != x.sizes["life"] for x in parts):
        return {}
    if not all(np.array_equal(part["time"], first["time"]) for part in parts):
        raise ValueError(
            'parts that are joined along "life" need the same horizon and curve_points'
        )

    def stacked(name: str) -> np.ndarray:
        return np.array([part[name].transpose(*first["survival"].dims) for part in parts], float)

    counts = np.reshape([part.sizes["life"] for part in parts], (-1, *[1] * first["survival"].ndim))
    pooled = {"survival": (counts * stacked("survival")).sum(axis=0) / counts.sum()}
    for key in [str(key) for key in first if "time" in first[key].dims]:
        name = key.removeprefix("mean_")
        if name != key and all(key in part for part in parts):
            sizes = counts if name in ENGINES_CURVES else stacked("lives_under_way")
            moments = map(Moments.behind, sizes, stacked(key), stacked(f"sd_{name}"), strict=True)
            pooled |= functools.reduce(Moments.joined, moments).curves(name)
    if all("lives_under_way" in part for part in parts):
        pooled["lives_under_way"] = stacked("lives_under_way").sum(axis=0)
    return {x: first["survival"].copy(data=pooled[x].astype(first[x].dtype)) for x in pooled}
