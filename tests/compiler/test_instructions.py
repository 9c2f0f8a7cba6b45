"""Each elementwise operation on hard values, on a CPU and in the GPU's instructions."""

import itertools

import jax
import numpy as np
import pytest
from jax import lax
from scipy import special

from jaxsurv._compiler.gpu import GpuKernel
from tests.compiler import harness, interpreter

FLOATS = np.float32([-3e9, -300, -2.5, -0.4, 0, 0.5, 0.99, 7, 2**31, 5e9, np.inf, -np.inf, np.nan])
SIGNED = np.int32([-(2**31), -40, -1, 0, 1, 3, 31, 32, 2**31 - 1])
UNSIGNED = np.uint32([0, 1, 7, 32, 2**31, 2**32 - 1])
FLAGS = np.array([False, True])
COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, lax.max, lax.min]
ON_WORDS = [lax.div, lax.rem, lax.shift_left, lax.shift_right_arithmetic, lax.shift_right_logical]
KINDS = ["bool", "int8", "uint8", "int32", "uint32", "float32"]


@pytest.fixture
def check(monkeypatch):
    if jax.default_backend() != "gpu":
        interpreter.stand_in_for_the_gpu(monkeypatch)

    def check(function, *values):
        given = [np.array(x) for x in zip(*itertools.product(*values), strict=True)]
        with jax.default_device(jax.devices("cpu")[0]):
            expected = jax.jit(jax.vmap(function))(*given)
        program, shapes = harness.program_of(function, *given)
        on_gpu = harness.run(GpuKernel(program), shapes, given, len(given[0]))
        for found in (*harness.on_cpu(function, *given), on_gpu):
            for position, (x, y) in enumerate(zip(found, expected, strict=True)):
                np.testing.assert_allclose(x, y, 1e-6 * (x.dtype.kind == "f"), err_msg=position)

    return check


@pytest.mark.parametrize("values", [FLOATS, SIGNED, UNSIGNED, FLAGS], ids=lambda x: x.dtype.name)
def test_casts_and_comparisons(check, values):
    check(lambda x: [x.astype(kind) for kind in KINDS], values)
    check(lambda x, y: [function(x, y) for function in COMPARISONS], values, values)


@pytest.mark.parametrize("values", [SIGNED, UNSIGNED, np.int8(SIGNED)], ids=lambda x: x.dtype.name)
def test_integers(check, values):
    check(lambda x, y: [function(x, y) for function in ON_WORDS], values, values)
    unary = lax.neg, lax.bitwise_not, lax.sign, lax.clz, lax.population_count
    check(lambda x: [function(x) for function in unary], values)


def test_floats(check):
    unary = lax.sign, lax.neg, lax.is_finite, lax.floor, lax.round, lax.exp, lax.log, lax.log1p
    unary += lax.tanh, lax.expm1, lax.erf_inv, lax.logistic, lax.rsqrt, lambda x: x**-2
    check(lambda x: [function(x) for function in unary], FLOATS)
    check(lambda x, y: [lax.pow(x, y)], np.float32([0.5, -2]), np.int32([-3, 0, 4]))


@pytest.mark.parametrize(
    ("ours", "exact", "low", "high"),
    [
        (lax.exp, np.exp, -87, 88),
        (lax.expm1, np.expm1, -3, 3),
        (lax.log, np.log, 0, 1e3),
        (lax.log1p, np.log1p, -1, 3),
        (lax.tanh, np.tanh, -10, 10),
        (lax.erf_inv, special.erfinv, -1, 1),
    ],
)
@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 4e-6), (np.float64, 1e-13)])
def test_elementary_functions_are_accurate(ours, exact, low, high, dtype, error):
    rng = np.random.default_rng(0)
    x = (rng.uniform(low, high, 4000) * 10.0 ** rng.choice([0, 0, -3, -20], 4000)).astype(dtype)
    with jax.enable_x64():
        ((found,),) = harness.on_cpu(ours, x)
    np.testing.assert_allclose(found, exact(x.astype(float)), error)
