"""The labels along a swept dimension."""

import math
import re
from typing import Any

import numpy as np


def coordinates(values: tuple[Any, ...]) -> np.ndarray:
    """Label the values along a dimension: numbers and text as they print, and the rest in words."""
    numbers = [value[()] if isinstance(value, np.ndarray) else value for value in values]
    if all(isinstance(value, int | float | np.number | np.bool_) for value in numbers):
        return np.array([as_printed(value) for value in numbers])
    plain = [isinstance(value, str | int | float | tuple | list | None) for value in values]
    return np.array([str(x) if plain[i] else f"#{i}" for i, x in enumerate(values)], object)


def as_printed(value: Any) -> Any:
    """Undo the rounding in a number such as 0.1 + 0.2, so that `sel` finds it as 0.3."""
    if not isinstance(value, float | np.floating) or not math.isfinite(value) or value % 1 == 0:
        return float(value) if isinstance(value, np.floating) else value
    with np.errstate(over="ignore"):
        from_float32 = float(np.float32(value)) == float(value)
    for digits, error in [(4, 4e-7)] * from_float32 + [(10, 1e-14)]:
        short = float(f"{value:.{digits}g}")
        if math.isclose(short, value, rel_tol=error):
            return short
    return float(str(value))


def position_of(label: Any, labels: np.ndarray) -> int | None:
    """Find a label, though saving has changed a float32 to a float64, or a list to a tuple."""
    if labels.dtype.kind in "biuf" and not isinstance(label, str):
        with np.errstate(invalid="ignore"):
            errors = np.where(labels == label, 0, np.abs(labels.astype(float) - label))
        nearest = int(errors.argmin())
        is_rounding = labels.dtype.kind == "f" and errors[nearest] <= 5e-7 * abs(label) < np.inf
        return nearest if errors[nearest] == 0 or is_rounding else None
    for spelled in (str, lambda x: re.sub(r"np\.\w+|,(?=\))|[][()]", "", str(x))):
        if spelled(label) in (known := [spelled(x) for x in labels]):
            return known.index(spelled(label))
    return None


def shown(value: Any) -> str:
    """Write a label as it can be selected, unless that would take over ten digits."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:.10g}" if float(f"{value:.10g}") == value else f"{value:g}"
