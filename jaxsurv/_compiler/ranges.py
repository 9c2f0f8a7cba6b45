"""The least and the greatest value that a scalar can take.

A load or a store clamps its index unless the range shows that there is no need. So memory safety
rests on these rules: each has to hold for every input, wrapping included.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

_SMALLEST, _LARGEST = 2.0**-126, 2.0**127  # of the floats that are neither flushed nor infinite


class Range(NamedTuple):
    low: float
    high: float

    def within(self, other: Range) -> bool:
        return other.low <= self.low and self.high <= other.high


UNKNOWN = Range(math.nan, math.nan)  # of a float that may be NaN


@functools.cache
def full_range(dtype: np.dtype) -> Range:
    if dtype.kind in "iu":
        return Range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    return UNKNOWN if dtype.kind == "f" else Range(0, 1)


def range_of_constant(value: float) -> Range:
    return Range(value, value) if value == 0 or abs(value) >= _SMALLEST else UNKNOWN


def range_of(operation: str, dtype: np.dtype, operands: list[Range]) -> Range:
    found = None if UNKNOWN in operands else _exact(operation, dtype.kind == "f", *operands)
    if found and dtype.kind == "f":
        return found if operation == "select" else _with_rounding(found)
    return found if found and found.within(full_range(dtype)) else full_range(dtype)


def _with_rounding(exact: Range) -> Range:
    if not exact.within(Range(-_LARGEST, _LARGEST)):
        return UNKNOWN
    low, high = exact.low - abs(exact.low) * 1e-6, exact.high + abs(exact.high) * 1e-6
    return Range(
        low if low > _SMALLEST else min(low, 0), high if high < -_SMALLEST else max(high, 0)
    )


def _hull(*values: float) -> Range:
    return UNKNOWN if any(map(math.isnan, values)) else Range(min(values), max(values))


def _exact(operation: str, is_float: bool, x: Range, *others: Range) -> Range | None:
    """Return the range of an operation, if it could neither wrap nor round."""
    y = others[0] if others else x
    match operation:
        case "add":
            return Range(x.low + y.low, x.high + y.high)
        case "sub":
            return Range(x.low - y.high, x.high - y.low)
        case "mul":
            return _hull(*(a * b for a in x for b in y))
        case "div" if not is_float and x.low >= 0 and y.low > 0:
            return Range(x.low // y.high, x.high // y.low)
        case "rem" if not is_float and y.low > 0:
            return Range(max(min(x.low, 0), 1 - y.high), min(max(x.high, 0), y.high - 1))
        case "max":
            return Range(max(x.low, y.low), max(x.high, y.high))
        case "min":
            return Range(min(x.low, y.low), min(x.high, y.high))
        case "select":
            return _hull(*others[0], *others[1])
        case "widen" | "narrow" | "to_float" | "bitcast":
            return x
        case "and" | "or" | "xor" if x.low == x.high and y.low == y.high:
            return _hull(getattr(int(x.low), f"__{operation}__")(int(y.low)))
        case "and" if max(x.low, y.low) >= 0:
            return Range(0, min(side.high for side in (x, y) if side.low >= 0))
        case "or" | "xor" if min(x.low, y.low) >= 0:
            return Range(0, 2 ** int(max(x.high, y.high)).bit_length() - 1)
        case "shift_right_logical" if x.low >= 0 and y.low >= 0:
            return Range(int(x.low) >> int(y.high), int(x.high) >> int(y.low))
        case "lt":
            return Range(int(x.high < y.low), int(x.low < y.high))
        case "le":
            return Range(int(x.high <= y.low), int(x.low <= y.high))
        case "eq" | "ne":
            equal = Range(int(len({*x, *y}) == 1), int(x.low <= y.high and y.low <= x.high))
            return equal if operation == "eq" else Range(1 - equal.high, 1 - equal.low)
    return None
