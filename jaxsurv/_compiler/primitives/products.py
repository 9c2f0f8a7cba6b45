"""Products of matrices. Each element is summed in order, as in the other reductions."""

import itertools
import math

from jaxsurv._compiler import arrays
from jaxsurv._compiler.arrays import Array, Index, Shape, flatten, fold, unflatten
from jaxsurv._compiler.decompositions import DECOMPOSITIONS
from jaxsurv._compiler.primitives.reductions import is_unrolled, with_axes
from jaxsurv._compiler.program import Kind, temporary
from jaxsurv._compiler.rules import Call, rule
from jaxsurv._compiler.scalars import BOOL, Scalar, constant

# So many sums run side by side. That hides the latency of an addition, and shares their loads.
_TILE, _TILE_WIDTH = 8, 4


@rule("dot_general")
def dot(call: Call, *operands: Array) -> Array:
    contracted, batch = call.params["dimension_numbers"]
    left, right = map(arrays.evaluated, operands)
    lengths = tuple(left.shape[axis] for axis in contracted[0])
    shared, last_of_left, count = len(batch[0]), len(left.shape) - len(lengths), math.prod(lengths)

    def term(at: Index, i: Scalar) -> Scalar:
        def factor(side: int, x: Array, free: Index) -> Scalar:
            axes, given = (*batch[side], *contracted[side]), (*at[:shared], *unflatten(i, lengths))
            return x.at(with_axes(free, axes, given)).astype(call.dtype)

        x, y = factor(0, left, at[shared:last_of_left]), factor(1, right, at[last_of_left:])
        return x & y if call.dtype == BOOL else x * y

    def totals(places: list[Index]) -> list[Scalar]:
        def step(so_far: list[Scalar], i: Scalar) -> list[Scalar]:
            pairs = zip(so_far, places, strict=True)
            return [DECOMPOSITIONS["add"](total, term(at, i)) for total, at in pairs]

        return fold(count, [term(at, constant(0)) for at in places], step)

    if not count:
        return call.result(lambda at: constant(0, call.dtype))
    # A short sum or a product with a vector stays lazy, as only one row of it may be needed.
    has_vector = min(left.size, right.size) == count * math.prod(call.shape[:shared])
    if is_unrolled(call, count) and (count <= _TILE or has_vector):
        return call.result(lambda at: totals([at])[0])
    buffer, tile = temporary(call.dtype, math.prod(call.shape), Kind.PRIVATE), _tile(call.shape)

    def fill_tile(which: list[Index]) -> None:
        sides = ([i * n + j for j in range(n)] for i, n in zip(which[0], tile, strict=True))
        places = list(itertools.product(*sides))
        for at, total in zip(places, totals(places), strict=True):
            buffer.store(total, flatten(at, call.shape))

    arrays.for_each(tuple(x // n for x, n in zip(call.shape, tile, strict=True)), fill_tile)
    return arrays.read(buffer, call.shape)


def _tile(shape: Shape) -> Shape:
    """Return the shape of a tile, whose sides divide those of the result."""
    tile = [1] * len(shape)
    for most, axis in itertools.product((_TILE_WIDTH, _TILE), reversed(range(len(shape)))):
        room = min(most, _TILE * tile[axis] // math.prod(tile))
        tile[axis] = max(n for n in range(1, max(room, tile[axis]) + 1) if shape[axis] % n == 0)
    return tuple(tile)
