"""Sorting, by counting the elements that come before each. That has no branch, but is quadratic."""

from collections.abc import Callable, Sequence

from jaxsurv._compiler import arrays
from jaxsurv._compiler.arrays import Array, Index, flatten
from jaxsurv._compiler.decompositions import sorts_before
from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._compiler.primitives.shapes import replaced
from jaxsurv._compiler.program import Kind, temporary
from jaxsurv._compiler.rules import Call, rule
from jaxsurv._compiler.scalars import INT32, Scalar, constant, select

_LONGEST = 256

Less = Callable[[Scalar, Scalar], Scalar]


def _sorted(operands: Sequence[Array], keys: int, axis: int, less: Less) -> list[Array]:
    """Return arrays in the stable order of the first few."""
    shape, operands = operands[0].shape, list(map(arrays.evaluated, operands))
    if shape[axis] > _LONGEST:
        raise UnsupportedError(f"sorting {shape[axis]:,} elements, of at most {_LONGEST}")
    buffers = [temporary(x.dtype, x.size, Kind.PRIVATE) for x in operands]

    def place(at: Index) -> None:
        def comes_before(i: Scalar) -> Scalar:
            before = i < at[axis]
            for key in reversed(operands[:keys]):
                other, own = key.at(replaced(at, axis, i)), key.at(at)
                before = select(before, ~less(own, other), less(other, own))
            return before.astype(INT32)

        first = [comes_before(constant(0))]
        (rank,) = arrays.fold(shape[axis], first, lambda count, i: [count[0] + comes_before(i)])
        for buffer, operand in zip(buffers, operands, strict=True):
            buffer.store(operand.at(at), flatten(replaced(at, axis, rank), shape))

    if operands[0].size:
        arrays.for_each(shape, lambda group: place(*group))
    return [arrays.read(buffer, shape) for buffer in buffers]


@rule("sort")
def sort(call: Call, *operands: Array) -> list[Array]:
    return _sorted(operands, call.params["num_keys"], call.params["dimension"], sorts_before)


@rule("top_k")
def top_k(call: Call, x: Array) -> list[Array]:
    axis = call.params["axis"]
    positions = Array(x.shape, INT32, lambda at: at[axis])
    ranked = _sorted([x, positions], 1, axis, lambda first, second: sorts_before(second, first))
    return [arrays.computed(call.shape, part.dtype, part.at, [part]) for part in ranked]
