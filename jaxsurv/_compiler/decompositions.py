"""JAX's elementwise operations in terms of the instructions, with the results that XLA gives.

Each takes a `Scalar` for each operand, and by name those of the primitive's parameters that it
needs. Guards against what LLVM leaves undefined vanish wherever a range shows them needless.
"""

import functools
import math
import operator
from collections.abc import Callable

from jax import lax

from jaxsurv._compiler import functions
from jaxsurv._compiler.ranges import full_range
from jaxsurv._compiler.scalars import Scalar, apply, clip, maximum, minimum, select


def multiply(x: Scalar, y: Scalar) -> Scalar:
    """As in XLA, a product with a boolean selects, so a false mask hides NaN and infinity."""
    for mask, other in ((x, y), (y, x)):
        if mask.operation == "select" and isinstance(mask.source, Scalar):
            return select(mask.source, other, 0)
    return x & y if x.dtype == bool else x * y


def _divide(operation: str, x: Scalar, y: Scalar) -> Scalar:
    if x.dtype.kind == "f":
        by_constant = operation == "div" and y.value
        return x * (1 / y.value) if by_constant and y.value else apply(operation, x, y)
    traps = y.eq(0)
    if x.dtype.kind == "i":
        traps |= x.eq(full_range(x.dtype).low) & y.eq(-1)
    result = apply(operation, x, select(traps, 1, y))
    return select(y.eq(0), -1 if operation == "div" else x, result)


def _shift(operation: str, x: Scalar, distance: Scalar) -> Scalar:
    unsigned, last = distance.view(f"u{x.dtype.itemsize}"), 8 * x.dtype.itemsize - 1
    if operation == "shift_right_arithmetic" and (x.dtype.kind == "u" or x.range.low < 0):
        return apply(operation, x, minimum(unsigned, last).view(x.dtype))
    within = minimum(unsigned, last).view(x.dtype)
    return select(unsigned <= last, x << within if operation == "shift_left" else x >> within, 0)


def _leading_zeros(x: Scalar) -> Scalar:
    for power in range((8 * x.dtype.itemsize).bit_length() - 1):
        x |= x >> 2**power
    return apply("population_count", ~x)


def _integer_power(x: Scalar, *, y: int) -> Scalar:
    if y < 0:
        return 1 / _integer_power(x, y=-y)
    half = _integer_power(x * x, y=y // 2) if y > 1 else x.like(1)
    return half * x if y % 2 else half


def _round(x: Scalar, *, rounding_method: lax.RoundingMethod) -> Scalar:
    to_even = rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN
    return apply("round_to_even" if to_even else "round_away", x)


def _sinpi(x: Scalar) -> Scalar:
    """Whole half turns are taken off first, so that the result is exact at integers."""
    whole = apply("round_to_even", x)
    is_even = (2 * apply("round_to_even", whole / 2)).eq(whole)
    return apply("sin", math.pi * select(is_even, x - whole, whole - x))


def _select(which: Scalar, first: Scalar, *others: Scalar) -> Scalar:
    for number, other in enumerate(others, 1):
        first = select(which if which.dtype == bool else which >= number, other, first)
    return first


def sorts_before(x: Scalar, y: Scalar) -> Scalar:
    return (x < y) | (x.eq(x) & y.ne(y))  # NaN comes last


DECOMPOSITIONS: dict[str, Callable[..., Scalar]] = {
    "abs": abs,
    "add": lambda x, y: x | y if x.dtype == bool else x + y,
    "add_any": operator.add,
    "clamp": lambda low, x, high: clip(x, low, high),
    "clz": _leading_zeros,
    "div": functools.partial(_divide, "div"),
    "eq": Scalar.eq,
    "erf_inv": functions.erf_inv,
    "exp": functions.exp,
    "exp2": lambda x: functions.exp(x * math.log(2)),
    "expm1": functions.expm1,
    "fmuladd": lambda x, y, z: x * y + z,
    "ge": operator.ge,
    "gt": operator.gt,
    "integer_pow": _integer_power,
    "is_finite": lambda x: abs(x) < math.inf,
    "le": operator.le,
    "le_to": lambda x, y: ~sorts_before(y, x),
    "log": functions.log,
    "log1p": functions.log1p,
    "logistic": lambda x: 1 / (1 + functions.exp(-x)),
    "lt": operator.lt,
    "lt_to": sorts_before,
    "max": maximum,
    "min": minimum,
    "mul": multiply,
    "ne": Scalar.ne,
    "neg": operator.neg,
    "not": operator.invert,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "polynomial": lambda x, *coefficients: functions.polynomial(coefficients[::-1], x),
    "pow": lambda x, y: apply("pow", x, y.astype(x.dtype)),
    "rem": functools.partial(_divide, "rem"),
    "round": _round,
    "rsqrt": lambda x: 1 / apply("sqrt", x),
    "select_n": _select,
    "shift_left": functools.partial(_shift, "shift_left"),
    "shift_right_arithmetic": functools.partial(_shift, "shift_right_arithmetic"),
    "shift_right_logical": functools.partial(_shift, "shift_right_logical"),
    "sign": lambda x: select(x > 0, 1, select(x < 0, -1, x)),
    "sinpi": _sinpi,
    "square": lambda x: x * x,
    "tanh": functions.tanh,
}
