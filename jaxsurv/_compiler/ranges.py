"""The least and the greatest value that an integer or a boolean can take.

A load or a store clamps its index unless the range shows that there is no need. So memory safety
rests on these rules: each has to hold for every input, wrapping included.
"""

import functools
from typing import NamedTuple

import numpy as np


class Range(NamedTuple):
    low: int
    high: int

    def within(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high


@functools.cache
def full_range(dtype: np.dtype) -> Range:
    """Return the range of a dtype. That of a float says nothing, and is never read."""
    if dtype.kind in "iu":
        return Range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    return Range(0, 1)


def range_of(operation: str, dtype: np.dtype, operands: list[Range]) -> Range:
    """Return the range of an operation on integers or booleans."""
    found, full = _without_wrapping(operation, *operands), full_range(dtype)
    return found if found and found.within(full) else full


def _hull(*values: int) -> Range:
    return Range(min(values), max(values))


def _without_wrapping(operation: str, x: Range, *others: Range) -> Range | None:
    y = others[0] if others else x
    match operation:
        case "add":
            return Range(x.low + y.low, x.high + y.high)
        case "sub":
            return Range(x.low - y.high, x.high - y.low)
        case "mul":
            return _hull(*(a * b for a in x for b in y))
        case "div" if x.low >= 0 and y.low > 0:
            return Range(x.low // y.high, x.high // y.low)
        case "rem" if y.low > 0:
            return Range(max(min(x.low, 0), 1 - y.high), min(max(x.high, 0), y.high - 1))
        case "max":
            return Range(max(x.low, y.low), max(x.high, y.high))
        case "min":
            return Range(min(x.low, y.low), min(x.high, y.high))
        case "select":
            return _hull(*others[0], *others[1])
        case "widen" | "narrow" | "bitcast":
            return x
        case "and" | "or" | "xor" if x.low == x.high and y.low == y.high:
            return _hull(getattr(x.low, f"__{operation}__")(y.low))
        case "and" if max(x.low, y.low) >= 0:
            return Range(0, min(side.high for side in (x, y) if side.low >= 0))
        case "or" | "xor" if min(x.low, y.low) >= 0:
            return Range(0, 2 ** max(x.high, y.high).bit_length() - 1)
        case "shift_right_logical" if x.low >= 0 and y.low >= 0:
            return Range(x.low >> y.high, x.high >> y.low)
        case "lt":
            return Range(int(x.high < y.low), int(x.low < y.high))
        case "le":
            return Range(int(x.high <= y.low), int(x.low <= y.high))
        case "eq" | "ne":
            equal = Range(int(len({*x, *y}) == 1), int(x.low <= y.high and y.low <= x.high))
            return equal if operation == "eq" else Range(1 - equal.high, 1 - equal.low)
    return None
