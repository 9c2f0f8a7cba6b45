"""Sorting with no branches, which suits short rows or a few best elements of a long one."""

from collections.abc import Callable

from jaxsurv._compiler import arrays
from jaxsurv._compiler.arrays import Array, Index, flatten, fold
from jaxsurv._compiler.decompositions import sorts_before
from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._compiler.primitives.shapes import replaced
from jaxsurv._compiler.program import Kind, temporary
from jaxsurv._compiler.rules import Call, rule
from jaxsurv._compiler.scalars import INT32, Scalar, constant, select

_MOST_PASSES = 256  # over a row, as the time grows with their number


def _for_each_result(call: Call, axis: int, write: Callable[[Index], None]) -> None:
    if call.shape[axis] > _MOST_PASSES:
        raise UnsupportedError(f"sorting {call.shape[axis]:,} elements, of at most {_MOST_PASSES}")
    if all(call.shape):
        arrays.for_each(call.shape, lambda group: write(*group))


@rule("sort")
def sort(call: Call, *given: Array) -> list[Array]:
    """Find each element's place by counting those that come before it."""
    axis, operands = call.params["dimension"], list(map(arrays.evaluated, given))
    buffers = [temporary(x.dtype, x.size, Kind.PRIVATE) for x in operands]

    def place(at: Index) -> None:
        def comes_before(i: Scalar) -> Scalar:
            before = i < at[axis]
            for key in reversed(operands[: call.params["num_keys"]]):
                other, own = key.at(replaced(at, axis, i)), key.at(at)
                before = select(before, ~sorts_before(own, other), sorts_before(other, own))
            return before.astype(INT32)

        first = [comes_before(constant(0))]
        (rank,) = fold(call.shape[axis], first, lambda count, i: [count[0] + comes_before(i)])
        for buffer, operand in zip(buffers, operands, strict=True):
            buffer.store(operand.at(at), flatten(replaced(at, axis, rank), call.shape))

    _for_each_result(call, axis, place)
    return [arrays.read(buffer, call.shape) for buffer in buffers]


@rule("top_k")
def top_k(call: Call, x: Array) -> list[Array]:
    """Find each result as the best element that comes after the result before it."""
    axis, x = call.params["axis"], arrays.evaluated(x)
    buffers = [temporary(dtype, call.results[0].size, Kind.PRIVATE) for dtype in (x.dtype, INT32)]

    def find(at: Index) -> None:
        before = flatten(replaced(at, axis, at[axis] + -1), call.shape)
        last, its_index = (buffer.load(before) for buffer in buffers)

        def step(best: list[Scalar], i: Scalar) -> list[Scalar]:
            value = x.at(replaced(at, axis, i))
            is_left = select(i > its_index, ~sorts_before(last, value), sorts_before(value, last))
            wins = (at[axis].eq(0) | is_left) & ((best[1] < 0) | sorts_before(best[0], value))
            return [select(wins, value, best[0]), select(wins, i, best[1])]

        found = fold(x.shape[axis], step([last, constant(-1)], constant(0)), step)
        for buffer, value in zip(buffers, found, strict=True):
            buffer.store(value, flatten(at, call.shape))

    _for_each_result(call, axis, find)
    return [arrays.read(buffer, call.shape) for buffer in buffers]
