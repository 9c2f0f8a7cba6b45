"""A range has to hold every value, as indices within it are not clamped."""

import numpy as np
import pytest

from jaxsurv._compiler.ranges import UNKNOWN, Range, range_of

OPERATIONS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum, "min": np.minimum,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "rem": np.fmod,
    "div": lambda x, y: np.trunc(x / y).astype(x.dtype),
    "shift_right_logical": lambda x, y: (x.view("u1") >> y.view("u1")).view(x.dtype),
    "lt": np.less, "le": np.less_equal, "eq": np.equal, "ne": np.not_equal,
}  # fmt: skip


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_integer_ranges_hold_every_result(operation, dtype):
    rng, narrowed = np.random.default_rng(0), 0
    for _ in range(300):
        spreads = rng.choice([1, 4, 20, 256], (2, 1))
        ends = np.sort(rng.integers(-spreads // 4, spreads, (2, 2)).astype(dtype)).tolist()
        x, y = np.meshgrid(*(np.arange(low, high + 1).astype(dtype) for low, high in ends))
        defined = y != 0 if operation in ("div", "rem") else np.ones(y.shape, bool)
        values = OPERATIONS[operation](x[defined], y[defined])
        low, high = range_of(operation, values.dtype, [Range(*pair) for pair in ends])
        assert ((low <= values) & (values <= high)).all(), ends
        narrowed += high - low < (1 if values.dtype == bool else 255)
    assert narrowed > 20


@pytest.mark.parametrize("operation", ["add", "sub", "mul"])
def test_float_ranges_allow_for_rounding_flushing_and_overflow(operation):
    rng = np.random.default_rng(0)
    for _ in range(2000):
        ends = np.sort(rng.normal(size=(2, 2)) * 10.0 ** rng.integers(-37, 38, (2, 1))).astype("f4")
        with np.errstate(all="ignore"):
            values = OPERATIONS[operation](*np.meshgrid(*ends))
        values = np.where(np.abs(values) < 2.0**-126, 0, values).astype(float)
        found = range_of(operation, np.dtype("f4"), [Range(*pair) for pair in ends.tolist()])
        assert found is UNKNOWN or Range(values.min(), values.max()).within(found)
