"""The values of the scalar form. Python's operators on them build a graph of operations.

An operation is simplified as it is built, and building it twice gives the same object.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Hashable
from contextvars import ContextVar

import numpy as np
from numpy.typing import DTypeLike

from jaxsurv._compiler.instructions import instruction
from jaxsurv._compiler.ranges import full_range, range_of, range_of_constant

type Operand = Scalar | float

BOOL, INT32, FLOAT32 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.float32)
COMMUTATIVE = ("add", "mul", "and", "or", "xor", "max", "min", "eq", "ne")

built: ContextVar[dict[Hashable, Scalar]] = ContextVar("built")  # in the current program
next_number = itertools.count().__next__  # which orders scalars and statements as they were built


def _operator(name: str, swapped: bool = False) -> Callable[[Scalar, Operand], Scalar]:
    def method(self: Scalar, other: Operand) -> Scalar:
        operands = (self.like(other), self) if swapped else (self, self.like(other))
        return apply(name, *operands, dtype=BOOL if name in ("eq", "ne", "lt", "le") else None)

    return method


class Scalar:
    """One number in each lane.

    Attributes:
        operation: A row of `instructions.py`, or "constant", "load", "counter" or "group".
        source: A constant's value, the `Address` of a load, or what it was converted from.
        varies: Whether it may differ between lanes.
        depth: How deeply nested a region has to be for this to be known in it.
    """

    __slots__ = ("depth", "dtype", "number", "operands", "operation", "range", "source", "varies")
    __array_ufunc__ = None  # so that NumPy's numbers leave arithmetic to us

    def __init__(self, operation: str, dtype: np.dtype, *operands: Scalar) -> None:
        self.operation, self.dtype, self.operands = operation, dtype, operands
        self.source: object = None
        self.range, self.number = full_range(dtype), next_number()
        self.varies: bool = any(x.varies for x in operands)
        self.depth: int = max((x.depth for x in operands), default=0)

    @property
    def value(self) -> float | None:
        """The value of a constant, and else None."""
        return self.source if self.operation == "constant" else None  # type: ignore[return-value]

    def like(self, other: Operand) -> Scalar:
        """Give a Python number this dtype."""
        return other if isinstance(other, Scalar) else constant(other, self.dtype)

    def view(self, dtype: DTypeLike) -> Scalar:
        """Read the same bits as another dtype."""
        return self if self.dtype == dtype else apply("bitcast", self, dtype=np.dtype(dtype))

    def astype(self, dtype: DTypeLike) -> Scalar:
        """Convert as XLA does: a float that does not fit an integer saturates, and NaN is 0."""
        old, new = self.dtype, np.dtype(dtype)
        if old == new:
            return self
        if new == BOOL:
            return self.ne(0)
        if self.value is not None and new.kind == "f":
            return constant(self.value, new)
        if old == BOOL and new.kind == "f":
            mask = select(self, constant(1, new), 0)
            if mask.operation == "select":
                mask.source = self  # see `multiply` in decompositions.py
            return mask
        if (old.kind == "f") != (new.kind == "f"):
            return _saturated(self, new) if old.kind == "f" else apply("to_float", self, dtype=new)
        if old.itemsize == new.itemsize and old != BOOL:
            return self.view(new)
        return apply("narrow" if old.itemsize > new.itemsize else "widen", self, dtype=new)

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __floordiv__, __mod__ = _operator("div"), _operator("rem")  # as in C, of positive integers
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shift_left"), _operator("shift_right_logical")
    __lt__, __gt__ = _operator("lt"), _operator("lt", swapped=True)
    __le__, __ge__ = _operator("le"), _operator("le", swapped=True)
    eq, ne = _operator("eq"), _operator("ne")

    def __neg__(self) -> Scalar:
        return apply("neg", self) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __abs__(self) -> Scalar:
        return apply("abs", self) if self.dtype.kind == "f" else select(self < 0, -self, self)

    def __bool__(self) -> bool:
        raise TypeError("a scalar is not known until the kernel runs: use select or when")


def constant(value: float, dtype: DTypeLike = INT32) -> Scalar:
    value, dtype = _in_dtype(repr(value), value, np.dtype(dtype))
    key = repr(value), dtype  # the text tells 0.0 from -0.0, and is equal for two NaNs
    if key not in (known := built.get()):
        known[key] = scalar = Scalar("constant", dtype)
        scalar.source = value
        scalar.range = range_of_constant(value if dtype.kind == "f" else int(value))
    return known[key]


@functools.lru_cache(maxsize=4096)
def _in_dtype(text: str, value: float, dtype: np.dtype) -> tuple[float, np.dtype]:
    with np.errstate(over="ignore"):
        return np.array(value).astype(dtype).item(), np.dtype(dtype)


def apply(operation: str, *operands: Scalar, dtype: np.dtype | None = None) -> Scalar:
    """Build an operation. Its dtype is that of its last operand, unless one is given."""
    dtype = operands[-1].dtype if dtype is None else dtype
    if operation in COMMUTATIVE and operands[0].value is not None:
        operands = operands[::-1]
    key, known = (operation, dtype, *operands), built.get()
    if key not in known:
        known[key] = _simplified(operation, dtype, *operands)
    return known[key]


def _simplified(operation: str, dtype: np.dtype, *operands: Scalar) -> Scalar:
    x, last = operands[0], operands[-1]
    instruction(operation, last.dtype)  # to refuse now what could not be written
    if operation == "select" and (x.value is not None or operands[1] is last):
        return operands[1] if x.value else last
    scalar = Scalar(operation, dtype, *operands)
    if operation != "bitcast" or "f" not in (dtype.kind, last.dtype.kind):
        scalar.range = range_of(operation, dtype, [operand.range for operand in operands])
    if dtype.kind == "f":
        return x if operation == "mul" and last.value == 1 else scalar
    if scalar.range.low == scalar.range.high:
        return constant(scalar.range.low, dtype)
    match operation, last.value:  # of integers and booleans
        case ("add" | "sub" | "or" | "xor", 0) | ("mul" | "div", 1):
            return x
        case "and" | "or", True if dtype == BOOL:
            return x if operation == "and" else last
        case "add", int() if x.operation == "add" and x.operands[1].value is not None:
            return x.operands[0] + (x.operands[1] + last) if _is_small(x, last) else scalar
        case "max", _ if x.range.low >= last.range.high:
            return x
        case "min", _ if x.range.high <= last.range.low:
            return x
    return scalar


def _is_small(total: Scalar, addend: Scalar) -> bool:
    return (total.operands[1] + addend).value is not None  # or else the constants would wrap


def _saturated(x: Scalar, dtype: np.dtype) -> Scalar:
    low, high = full_range(dtype)
    inside = apply("to_signed" if dtype.kind == "i" else "to_unsigned", x, dtype=dtype)
    below = select(x.ne(x), constant(0, dtype), low)
    return select(x >= float(high + 1), high, select(x > float(low), inside, below))


def select(condition: Scalar, chosen: Operand, otherwise: Operand) -> Scalar:
    """Choose between two values, of which at least one is a `Scalar`."""
    typed = chosen if isinstance(chosen, Scalar) else otherwise
    assert isinstance(typed, Scalar)
    return apply("select", condition, typed.like(chosen), typed.like(otherwise))


def maximum(x: Scalar, y: Operand) -> Scalar:
    """Return the greater value, or NaN if either is."""
    return _extreme("max", operator.le, x, x.like(y))


def minimum(x: Scalar, y: Operand) -> Scalar:
    return _extreme("min", operator.ge, x, x.like(y))


def _extreme(name: str, loses: Callable[[Scalar, Scalar], Scalar], x: Scalar, y: Scalar) -> Scalar:
    if x.dtype.kind != "f":
        return apply(name, x, y)
    if x.value is not None:  # a constant wins a tie, so that max(-0, 0) is 0
        x, y = y, x
    return select(loses(x, y) | y.ne(y), y, x)


def clip(x: Scalar, low: Operand, high: Operand) -> Scalar:
    return minimum(maximum(x, low), high)


def split_offset(index: Scalar) -> tuple[Scalar, int]:
    """Return an index as a scalar and a constant to add to it, so that neighbours can be seen."""
    if index.value is not None:
        return index.like(0), int(index.value)
    is_sum = index.operation == "add" and index.range != full_range(index.dtype)  # and cannot wrap
    if is_sum and (offset := index.operands[1].value) is not None:
        return index.operands[0], int(offset)
    return index, 0
