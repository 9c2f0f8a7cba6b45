"""Elementary functions in float32, as arithmetic that runs in all lanes at once.

The coefficients are those that XLA uses on a CPU, so that both back ends round alike: Cephes's
(Moshier) for exp, log and log1p, Eigen's for tanh, and Giles's (2010) for erf_inv.
"""

import functools
import math
from collections.abc import Callable, Sequence

from jaxsurv._compiler.scalars import FLOAT32, INT32, Scalar, apply, clip, select

_LN2_HIGH, _LN2_LOW = 0.693359375, -2.12194440e-4
_SMALLEST_NORMAL = 2.0**-126

# fmt: off
_EXP = (1.9875691500e-4, 1.3981999507e-3, 8.3334519073e-3, 4.1665795894e-2, 1.6666665459e-1, 0.5)
_LOG = (
    (7.0376836292e-2, -1.1514610310e-1, 1.1676998740e-1),
    (-1.2420140846e-1, 1.4249322787e-1, -1.6668057665e-1),
    (2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1),
)
_LOG1P = (
    (4.5270000862e-5, 0.49854102823, 6.5787325942, 29.911919329, 60.949667981, 57.112963591,
     20.039553499),
    (1.0, 15.062909083, 83.047565968, 221.76239824, 309.09872225, 216.42788614, 60.118660498),
)
_TANH = (
    (-2.76076847742e-16, 2.00018790482e-13, -8.60467152214e-11, 5.12229709037e-8, 1.48572235718e-5,
     6.37261928875e-4, 4.89352455892e-3),
    (1.19825839467e-6, 1.18534705687e-4, 2.26843463244e-3, 4.89352518554e-3),
)
_ERF_INV = (
    (2.81022636e-8, 3.43273939e-7, -3.5233877e-6, -4.39150654e-6, 2.1858087e-4, -1.25372503e-3,
     -4.17768164e-3, 0.246640727, 1.50140941),
    (-2.00214257e-4, 1.00950558e-4, 1.34934322e-3, -3.67342844e-3, 5.73950773e-3, -7.6224613e-3,
     9.43887047e-3, 1.00167406, 2.83297682),
)
# fmt: on


def _for_float32(function: Callable[[Scalar], Scalar]) -> Callable[[Scalar], Scalar]:
    """Leave float64 to the instruction of the same name."""
    return lambda x: function(x) if x.dtype == FLOAT32 else apply(function.__name__, x)


def polynomial(coefficients: Sequence[Scalar | float], x: Scalar) -> Scalar:
    return functools.reduce(
        lambda total, c: total * x + c, coefficients[1:], x.like(coefficients[0])
    )


@_for_float32
def exp(x: Scalar) -> Scalar:
    x = clip(x, -87.8, 88.8)
    n = clip(apply("floor", x * math.log2(math.e) + 0.5), -127, 127)
    rest = x - n * _LN2_HIGH - n * _LN2_LOW
    power = (select(x.eq(x), apply("to_signed", n, dtype=INT32), 0) + 127) << 23
    return (1 + (polynomial(_EXP, rest) * (rest * rest) + rest)) * power.view(FLOAT32)


@_for_float32
def log(x: Scalar) -> Scalar:
    # x is m 2^e, with m from the square root of 1/2 to that of 2.
    bits = x.view(INT32) - 0x3F3504F3
    e = apply("shift_right_arithmetic", bits, bits.like(23)).astype(FLOAT32)
    m = ((bits & 0x7FFFFF) + 0x3F3504F3).view(FLOAT32) - 1
    square = m * m
    cube = square * m
    series = polynomial([polynomial(part, m) for part in _LOG], cube) * cube + e * _LN2_LOW
    result = m - square * 0.5 + series + e * _LN2_HIGH
    edge = select(abs(x) < _SMALLEST_NORMAL, -math.inf, select(x > 0, x, math.nan))
    return select((x >= _SMALLEST_NORMAL) & (x < math.inf), result, edge)


@_for_float32
def log1p(x: Scalar) -> Scalar:
    square, ratio = x * x, polynomial(_LOG1P[0], x) / polynomial(_LOG1P[1], x)
    return select(abs(x) < math.sqrt(2) - 1, x + (square * -0.5 + x * square * ratio), log(x + 1))


@_for_float32
def tanh(x: Scalar) -> Scalar:
    y = clip(x, -7.99881172, 7.99881172)
    ratio = y * polynomial(_TANH[0], y * y) / polynomial(_TANH[1], y * y)
    return select(abs(x) < 0.0004, x, ratio)


@_for_float32
def expm1(x: Scalar) -> Scalar:
    return select(abs(x) > 0.5, exp(x) - 1, tanh(x * 0.5) * (exp(x) + 1))


def erf_inv(x: Scalar) -> Scalar:
    w = -log1p(-x * x)
    if x.dtype == FLOAT32:
        central = w < 5
        coefficients = [select(central, x.like(a), b) for a, b in zip(*_ERF_INV, strict=True)]
        y = polynomial(coefficients, select(central, w - 2.5, apply("sqrt", w) - 3)) * x
    else:
        y = select(x < 0, x.like(-1), 1) * _refined_erf_inv(abs(x), w)
    return select(abs(x).eq(1), x * math.inf, y)


def _refined_erf_inv(x: Scalar, w: Scalar) -> Scalar:
    """Start from Winitzki's (2008) estimate, and take three steps of Halley's method."""
    middle = 2 / (math.pi * 0.147) - w * 0.5
    y = apply("sqrt", abs(apply("sqrt", middle * middle + w / 0.147) - middle))
    y = select(x < 1e-3, x * (math.sqrt(math.pi) / 2), y)
    for _ in range(3):
        error = select(x < 0.5, apply("erf", y) - x, (1 - x) - apply("erfc", y))
        step = error * exp(y * y) * (math.sqrt(math.pi) / 2)
        y = y - step / (1 + y * step)
    return y
