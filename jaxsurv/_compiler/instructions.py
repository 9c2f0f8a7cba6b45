"""The table of scalar operations, with each one's instruction in LLVM (CPU) and in MLIR (GPU).

An operation that has JAX's name and JAX's meaning needs only a row here. See `decompositions.py`
for the others.
"""

from typing import NamedTuple

import numpy as np


class UnsupportedError(ValueError):
    """A function does something that has no scalar form. The message says what."""


class Instruction(NamedTuple):
    llvm: str  # an instruction, an intrinsic ("llvm.sqrt") or a function of C's ("libm.sin")
    mlir: str | None  # None if a GPU kernel cannot do it


def _by_sign(llvm: str, mlir: str) -> dict[str, tuple[str, str]]:
    """Return the entries for integers, with "s" for signed or "u" for unsigned in each name."""
    return {
        kind: (llvm.format(sign), mlir.format(sign)) for kind, sign in (("i", "s"), ("ub", "u"))
    }


# The inner keys are NumPy's kinds of the last operand: float, integer, unsigned and boolean.
_TABLE: dict[str, dict[str, tuple[str, str | None]]] = {
    "add": {"f": ("fadd", "arith.addf"), "iu": ("add", "arith.addi")},
    "sub": {"f": ("fsub", "arith.subf"), "iu": ("sub", "arith.subi")},
    "mul": {"f": ("fmul", "arith.mulf"), "iu": ("mul", "arith.muli")},
    "div": {"f": ("fdiv", "arith.divf"), **_by_sign("{}div", "arith.div{}i")},
    "rem": {"f": ("libm.fmod", None), **_by_sign("{}rem", "arith.rem{}i")},
    "max": {**_by_sign("llvm.{}max", "arith.max{}i")},
    "min": {**_by_sign("llvm.{}min", "arith.min{}i")},
    "neg": {"f": ("fneg", "arith.negf")},
    "abs": {"f": ("llvm.fabs", "math.absf")},
    "fma": {"f": ("llvm.fmuladd", "math.fma")},
    "sqrt": {"f": ("llvm.sqrt", "math.sqrt")},
    "floor": {"f": ("llvm.floor", "math.floor")},
    "ceil": {"f": ("llvm.ceil", "math.ceil")},
    "round_to_even": {"f": ("llvm.roundeven", "math.roundeven")},
    "round_away": {"f": ("llvm.round", "math.round")},
    "and": {"iub": ("and", "arith.andi")},
    "or": {"iub": ("or", "arith.ori")},
    "xor": {"iub": ("xor", "arith.xori")},
    "shift_left": {"iu": ("shl", "arith.shli")},
    "shift_right_logical": {"iu": ("lshr", "arith.shrui")},
    "shift_right_arithmetic": {"iu": ("ashr", "arith.shrsi")},
    "population_count": {"iu": ("llvm.ctpop", "math.ctpop")},
    "eq": {"f": ("fcmp oeq", "arith.cmpf OEQ"), "iub": ("icmp eq", "arith.cmpi eq")},
    "ne": {"f": ("fcmp une", "arith.cmpf UNE"), "iub": ("icmp ne", "arith.cmpi ne")},
    "lt": {"f": ("fcmp olt", "arith.cmpf OLT"), **_by_sign("icmp {}lt", "arith.cmpi {}lt")},
    "le": {"f": ("fcmp ole", "arith.cmpf OLE"), **_by_sign("icmp {}le", "arith.cmpi {}le")},
    "either_nan": {"f": ("fcmp uno", "arith.cmpf UNO")},
    "select": {"fiub": ("select", "arith.select")},
    "bitcast": {"fiu": ("bitcast", "arith.bitcast")},
    "widen": {"f": ("fpext", "arith.extf"), "i": ("sext", "arith.extsi")}
    | {"ub": ("zext", "arith.extui")},
    "narrow": {"f": ("fptrunc", "arith.truncf"), "iu": ("trunc", "arith.trunci")},
    "to_float": {**_by_sign("{}itofp", "arith.{}itofp")},
    "to_signed": {"f": ("fptosi", "arith.fptosi")},
    "to_unsigned": {"f": ("fptoui", "arith.fptoui")},
    # A CPU calls these once for each lane. In float32, the common ones are decomposed.
    "acos": {"f": ("libm.acos", "math.acos")},
    "asin": {"f": ("libm.asin", "math.asin")},
    "asinh": {"f": ("libm.asinh", "math.asinh")},
    "atan": {"f": ("libm.atan", "math.atan")},
    "atan2": {"f": ("libm.atan2", "math.atan2")},
    "atanh": {"f": ("libm.atanh", "math.atanh")},
    "cbrt": {"f": ("libm.cbrt", "math.cbrt")},
    "cos": {"f": ("libm.cos", "math.cos")},
    "cosh": {"f": ("libm.cosh", "math.cosh")},
    "erf": {"f": ("libm.erf", "math.erf")},
    "erfc": {"f": ("libm.erfc", "math.erfc")},
    "exp": {"f": ("libm.exp", "math.exp")},
    "expm1": {"f": ("libm.expm1", "math.expm1")},
    "lgamma": {"f": ("libm.lgamma", None)},
    "log": {"f": ("libm.log", "math.log")},
    "log1p": {"f": ("libm.log1p", "math.log1p")},
    "log2": {"f": ("libm.log2", "math.log2")},
    "nextafter": {"f": ("libm.nextafter", None)},
    "pow": {"f": ("libm.pow", "math.powf")},
    "sin": {"f": ("libm.sin", "math.sin")},
    "sinh": {"f": ("libm.sinh", "math.sinh")},
    "tan": {"f": ("libm.tan", "math.tan")},
    "tanh": {"f": ("libm.tanh", "math.tanh")},
}
OPERATIONS = frozenset(_TABLE)
CASTS = ("bitcast", "widen", "narrow", "to_float", "to_signed", "to_unsigned")


def instruction(operation: str, dtype: np.dtype) -> Instruction:
    """Look an operation up, by the dtype of its last operand."""
    for kinds, names in _TABLE[operation].items():
        if dtype.kind in kinds:
            return Instruction(*names)
    raise UnsupportedError(f"the operation {operation} on {dtype}")
