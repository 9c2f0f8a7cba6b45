"""The GPU's instructions, checked without a GPU: MLIR works them out on constants."""

import itertools

import jax
import numpy as np
import pytest
from jax import lax
from jax.extend.mlir import ir, passmanager
from jax.extend.mlir.dialects import func
from jax.interpreters import mlir

from jaxsurv._compiler import instructions, mosaic

FLOATS = np.float32([-3e9, -300, -2.5, -0.4, 0, 0.5, 0.99, 7, 2**31, 5e9, np.inf, -np.inf, np.nan])
SIGNED = np.int32([-(2**31) + 1, -40, -1, 0, 1, 3, 31, 32, 2**31 - 1])
UNSIGNED = np.uint32([0, 1, 7, 32, 2**31, 2**32 - 1])
FLAGS = np.array([False, True])
COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, lax.max, lax.min]
ON_WORDS = [lax.div, lax.rem, lax.shift_left, lax.shift_right_arithmetic, lax.shift_right_logical]
KINDS = ["bool", "int8", "uint8", "int32", "uint32", "float32"]


def folded(function, cases):
    """Return what the instructions for a function come to on each case of arguments."""
    traced = jax.make_jaxpr(function)(*cases[0])
    with mlir.make_ir_context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):

            @func.FuncOp.from_py_func()
            def main():
                constants = ([instructions.constant(x) for x in case] for case in cases)
                return [mosaic._call(traced, arguments)[0] for arguments in constants]

        passmanager.PassManager.parse("builtin.module(canonicalize)").run(module.operation)
        *_, returned = module.body.operations[0].regions[0].blocks[0].operations
        numbers = [result.owner.attributes["value"].value for result in returned.operands]
    return np.array(numbers).astype(traced.out_avals[0].dtype)


def check(function, *values):
    cases = list(itertools.product(*values))
    expected = jax.jit(jax.vmap(function))(*map(np.array, zip(*cases, strict=True)))
    exact = expected.dtype.kind != "f"
    np.testing.assert_allclose(folded(function, cases), expected, 1e-5 * (not exact), 1e-6)


@pytest.mark.parametrize("values", [FLOATS, SIGNED, UNSIGNED, FLAGS], ids=lambda x: x.dtype.name)
def test_casts_and_comparisons(values):
    for kind in KINDS:
        check(lambda x, kind=kind: x.astype(kind), values)
    for function in COMPARISONS:
        check(function, values, values)


@pytest.mark.parametrize("values", [SIGNED, UNSIGNED], ids=lambda x: x.dtype.name)
def test_integers(values):
    for function in ON_WORDS:
        check(function, values, values)
    for function in (lax.neg, lax.bitwise_not, lax.sign, lax.clz, lax.population_count):
        check(function, values)


def test_floats():
    for function in (lax.sign, lax.neg, lax.is_finite, lax.floor, lax.round, lambda x: x**-2):
        check(function, FLOATS)
    check(lax.pow, np.float32([0.5, -2]), np.int32([-3, 0, 4]))
    check(lax.erf_inv, np.float32([-0.999999, -0.3, 0.01, 0.9]))
