"""JAX's scalar operations as MLIR instructions, with the results that XLA gives."""

import functools
import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.mosaic import gpu as mgpu
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import arith
from jax.extend.mlir.dialects import math as functions

from jaxsurv import sampling
from jaxsurv._compiler.values import UnsupportedError

_ARITHMETIC = {  # on floats, on signed integers, and on unsigned ones and booleans
    "abs": (functions.absf, functions.absi, None),
    "add": (arith.addf, arith.addi, arith.addi),
    "and": (None, arith.andi, arith.andi),
    "clz": (None, functions.ctlz, functions.ctlz),
    "div": (arith.divf, arith.divsi, arith.divui),
    "max": (arith.maximumf, arith.maxsi, arith.maxui),
    "min": (arith.minimumf, arith.minsi, arith.minui),
    "mul": (arith.mulf, arith.muli, arith.muli),
    "or": (None, arith.ori, arith.ori),
    "population_count": (None, functions.ctpop, functions.ctpop),
    "rem": (None, arith.remsi, arith.remui),  # Mosaic GPU has no exact one for floats
    "sub": (arith.subf, arith.subi, arith.subi),
    "xor": (None, arith.xori, arith.xori),
} | {
    name: (getattr(functions, name), None, None)
    for name in """atan2 cbrt ceil cos erf erfc exp exp2 expm1 floor log log1p rsqrt sin sqrt tan
    tanh""".split()  # noqa: SIM905
}
_SHIFTS: dict[str, Any] = {
    "shift_left": arith.shli,
    "shift_right_arithmetic": arith.shrsi,
    "shift_right_logical": arith.shrui,
}
_UNCHANGED = ("broadcast_in_dim", "copy", "reshape", "squeeze", "stop_gradient")


def _power(x: Array, y: int) -> Array:
    product = functools.reduce(lax.mul, [x] * abs(y), jnp.ones_like(x))
    return 1 / product if y < 0 else product


def _erf_inv(x: Array) -> Array:
    size = jnp.where(jnp.abs(x) == 1, jnp.inf, sampling.normal_above((1 - jnp.abs(x)) / 2))
    return jnp.sign(x) * size / math.sqrt(2)


IN_SIMPLER_TERMS: dict[str, Callable[..., Array]] = {
    "add_any": lax.add,
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
    "erf_inv": _erf_inv,
    "integer_pow": _power,
    "is_finite": lambda x: jnp.abs(x) < jnp.inf,
    "logistic": lambda x, **_: 1 / (1 + jnp.exp(-x)),
    "neg": lambda x: x * np.array(-1).astype(x.dtype),
    "not": lambda x: x ^ np.array(-1).astype(x.dtype),
    "sign": lambda x: jnp.where(x > 0, 1, jnp.where(x < 0, -jnp.ones_like(x), x)),
    "square": lambda x: x * x,
}


class _Kind(IntEnum):
    """The columns of `_ARITHMETIC`."""

    FLOAT = 0
    SIGNED = 1
    UNSIGNED = 2


def _kind(dtype: Any) -> _Kind:
    kinds = {"f": _Kind.FLOAT, "i": _Kind.SIGNED, "u": _Kind.UNSIGNED, "b": _Kind.UNSIGNED}
    if dtype.kind not in kinds:
        raise UnsupportedError(f"numbers of type {dtype}")
    return kinds[dtype.kind]


def constant(value: Any) -> Any:
    value = np.asarray(value)
    if value.size != 1:
        raise UnsupportedError("a constant array")
    number = value.item() if value.dtype.kind == "f" else value.view(f"i{value.itemsize}").item()
    return mgpu.c(number, mgpu.utils.dtype_to_ir_type(value.dtype))


def apply(name: str, inputs: list[Any], operand: Any, result: Any, params: dict[str, Any]) -> Any:
    """Write one operation, given the types of its last operand and of its result."""
    dtype, kind = operand.dtype, _kind(operand.dtype)
    match name:
        case _ if name in _UNCHANGED:
            return inputs[0]
        case "eq" | "ne" | "lt" | "le" | "gt" | "ge":
            return _compare(name, dtype, *inputs)
        case "select_n":
            return _select(*inputs)
        case "convert_element_type":
            return _convert(inputs[0], dtype, result.dtype)
        case "bitcast_convert_type":
            return arith.bitcast(mgpu.utils.dtype_to_ir_type(result.dtype), inputs[0])
        case "round":
            to_even = params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
            return (functions.roundeven if to_even else functions.round)(*inputs)
        case "pow":
            return functions.powf(inputs[0], _convert(inputs[1], dtype, result.dtype))
        case _ if name in _SHIFTS:
            return _shift(name, dtype, *inputs)
    instruction: Any = _ARITHMETIC.get(name, [None] * 3)[kind]
    if instruction is None:
        raise UnsupportedError(f"the operation {name} on {dtype}")
    if name in ("div", "rem") and kind != _Kind.FLOAT:  # LLVM may assume no division by 0
        zero, one, ones = (constant(np.array(n).astype(dtype)) for n in (0, 1, -1))
        by_zero = _compare("eq", dtype, inputs[1], zero)
        safe = instruction(inputs[0], arith.select(by_zero, one, inputs[1]))
        return arith.select(by_zero, ones if name == "div" else inputs[0], safe)
    return instruction(*inputs)


def _compare(name: str, dtype: Any, left: Any, right: Any) -> Any:
    if _kind(dtype) == _Kind.FLOAT:
        with_nan = "UNE" if name == "ne" else f"O{name.upper()}"
        return arith.cmpf(arith.CmpFPredicate[with_nan], left, right)
    sign = "" if name in ("eq", "ne") else "s" if _kind(dtype) == _Kind.SIGNED else "u"
    return arith.cmpi(arith.CmpIPredicate[sign + name], left, right)


def _select(which: Any, chosen: Any, *others: Any) -> Any:
    for number, other in enumerate(others, 1):
        holds = arith.cmpi(arith.CmpIPredicate.eq, which, mgpu.c(number, which.type))
        chosen = arith.select(holds, other, chosen)
    return chosen


def _shift(name: str, dtype: Any, word: Any, distance: Any) -> Any:
    """Shift all bits out, where LLVM leaves a distance past the word's width undefined."""
    last = constant(dtype.type(8 * dtype.itemsize - 1))
    shifted = _SHIFTS[name](word, arith.minui(distance, last))
    if name == "shift_right_arithmetic":
        return shifted
    within = arith.cmpi(arith.CmpIPredicate.ule, distance, last)
    return arith.select(within, shifted, constant(dtype.type(0)))


def _convert(value: Any, source: Any, target: Any) -> Any:
    new: ir.Type = mgpu.utils.dtype_to_ir_type(target)
    if new == value.type:
        return value
    if target.kind == "b":
        return _compare("ne", source, value, constant(source.type(0)))
    wider = source.kind == "b" or target.itemsize > source.itemsize
    from_each_kind: Any = (
        (arith.extf if wider else arith.truncf, arith.fptosi, arith.fptoui),
        (arith.sitofp, *[arith.extsi if wider else arith.trunci] * 2),
        (arith.uitofp, *[arith.extui if wider else arith.trunci] * 2),
    )
    converted = from_each_kind[_kind(source)][_kind(target)](new, value)
    if source.kind != "f" or target.kind == "f":
        return converted
    limits = np.iinfo(target)  # beyond which, as for NaN, LLVM leaves the result undefined
    with np.errstate(over="ignore"):
        low, high = (constant(source.type(x)) for x in (limits.min, limits.max + 1))
    for test, edge, answer in (("le", low, limits.min), ("ge", high, limits.max), ("ne", value, 0)):
        holds = _compare(test, source, value, edge)
        converted = arith.select(holds, constant(target.type(answer)), converted)
    return converted
