"""Checks on users' input. Each names the field and the values that it allows."""

import difflib
import math
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

LARGEST = 1e30  # leaves float32 room to add many such numbers
ROUNDING = 1e-12  # what float64 arithmetic may leave of a sum of probabilities
SWAP = "transpose them with np.swapaxes(table, 0, 1)"


def is_traced(*values: Any) -> bool:
    """Tell whether values are still unknown, as when an object is built under `jit`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def _is_scalar(value: Any, kinds: str) -> bool:
    array_like = isinstance(value, np.generic | np.ndarray | jax.Array)
    if array_like:
        return value.shape == () and value.dtype.kind in kinds
    return type(value) is int or (isinstance(value, float) and "f" in kinds)


def real(name: str, value: Any) -> Any:
    """Return any kind of real number as a float."""
    if type(value) is float or is_traced(value):
        return value
    if not _is_scalar(value, "iuf"):
        raise TypeError(f"{name} must be a number, got {value!r}")
    return float(value)


def number(
    name: str, value: Any, low: float = -LARGEST, high: float = LARGEST, ends: str = "[]"
) -> Any:
    """Return a float within an interval, whose `ends` are open or closed as in "(]"."""
    value = real(name, value)
    if type(value) is not float:  # still unknown
        return value
    above = value >= low if ends[0] == "[" else value > low
    below = value <= high if ends[1] == "]" else value < high
    if not (above and below):
        allowed = f"{ends[0]}{exactly(low)}, {exactly(high)}{ends[1]}"
        raise ValueError(f"{name} must be in {allowed}, got {exactly(value)}")
    return value


def exactly(value: float) -> str:
    """Write a number with the fewest digits that tell it from every other."""
    return str(value).removesuffix(".0")


def probability(name: str, value: Any) -> Any:
    """Return a float from 0 to 1, which rounding may have taken just past either."""
    value = real(name, value)
    if type(value) is float and -ROUNDING <= value <= 1 + ROUNDING:
        return min(max(value, 0.0), 1.0)
    return number(name, value, 0, 1)


def integer(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    """Return a whole number from `low` to `high`. A float such as 1e6 counts if it is whole."""
    if not _is_scalar(value, "iuf") or not float(value).is_integer():
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if not low <= int(value) <= high:
        allowed = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} must be {allowed}, got {int(value):,}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be true or false, got {value!r}")
    return bool(value)


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def items(name: str, value: Any, form: str, count: int | None = None) -> tuple[Any, ...]:
    """Return a sequence as a tuple. `form` shows the user what was expected."""
    if not is_sequence(value) or count not in (None, len(value)):
        raise TypeError(f"{name} must be {form}, got {value!r}")
    return tuple(value)


def array(name: str, value: Any, finite: bool = True) -> np.ndarray:
    """Return a copy of some numbers as a float64 array."""
    try:
        result = np.array(value, np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a rectangular array of numbers: {error}") from None
    if finite:
        rule = f"must be finite and within {LARGEST:g} of 0"
        require(name, result, np.abs(result) <= LARGEST, rule)
    return result


def shape(name: str, values: Any, *allowed: tuple[int, ...]) -> None:
    """Reject an array that has none of the allowed shapes."""
    if values.shape not in allowed:
        shapes = " or ".join(str(list(one)) for one in allowed)
        swapped = (*values.shape[1::-1], *values.shape[2:]) in allowed
        hint = f". If its first two axes are the other way round, {SWAP}" if swapped else ""
        raise ValueError(f"{name} must have the shape {shapes}, got {list(values.shape)}{hint}")


def require(name: str, values: np.ndarray, holds: np.ndarray, rule: str) -> None:
    """Name the first entry that breaks a rule."""
    if not np.all(holds):
        where = tuple(int(i) for i in np.argwhere(~holds)[0])
        raise ValueError(f"{name}{list(where) or ''} {rule}, got {exactly(values[where])}")


def actions(name: str, values: np.ndarray, count: int) -> None:
    require(name, values, np.isin(values, range(count)), f"must be an action from 0 to {count - 1}")


def distributions(name: str, chances: np.ndarray) -> np.ndarray:
    """Return an array whose last axis holds probabilities, with none below 0 by rounding."""
    require(name, chances, chances >= -ROUNDING, "must be a probability")
    sums = chances.sum(axis=-1)
    require(name, sums, np.abs(sums - 1) <= 1e-5, "must sum to 1")
    return np.maximum(chances, 0)


def one_of(name: str, value: Any, allowed: Iterable[str]) -> None:
    """Reject an unknown name, pointing to the nearest valid one."""
    allowed = list(map(str, allowed))
    if value not in allowed:
        folded = {option.lower(): option for option in allowed}
        nearest = difflib.get_close_matches(str(value).lower(), folded, n=1, cutoff=0.4)
        hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
        raise ValueError(f"unknown {name} {value!r}.{hint} Allowed: {', '.join(allowed) or 'none'}")
