"""Moves values between vectors and single lanes, for accesses that have an index in each lane."""

from collections.abc import Iterator, Sequence

import numpy as np

from jaxsurv._compiler.llvm_ir import Writer, type_of
from jaxsurv._compiler.scalars import INT32


def indices_in(writer: Writer, vector: str) -> Iterator[str]:
    """Yield each lane's index. Leaving the vector registers is slow, so two leave at a time."""
    if writer.width == 1:
        yield from writer.elements(vector, INT32)
        return
    pairs = f"<{writer.width // 2} x i64>"
    vector = writer.emit(f"bitcast {type_of(INT32, writer.width)} {vector} to {pairs}")
    for i in range(writer.width // 2):
        pair = writer.emit(f"extractelement {pairs} {vector}, i32 {i}")
        # An empty instruction stops LLVM from extracting each half. `freeze` would too, but LLVM 22
        # then leaves the truncation out, as random program 15 shows with vectors of four.
        pair = writer.emit(f'call i64 asm "", "=r,0"(i64 {pair}) nounwind memory(none)')
        for half in (pair, writer.emit(f"ashr i64 {pair}, 32")):
            yield writer.emit(f"trunc i64 {half} to i32")


def to_vectors(writer: Writer, runs: list[str], dtype: np.dtype, size: int) -> list[str]:
    """Transpose each lane's run of 1, 2 or 4 into as many vectors, by shuffles within 128 bits."""
    width = writer.width

    def mixed(x: str, y: str, pattern: tuple[int, ...]) -> str:
        order = [i + j for i in range(0, width, 4) for j in pattern]
        return writer.shuffled(dtype, width, x, y, order)

    if size == 1:
        return [writer.joined(runs, dtype)]
    if size == 2:
        halves = ([x for i, x in enumerate(runs) if i // 2 % 2 == half] for half in (0, 1))
        a, b = (_concatenated(writer, half, dtype, 2) for half in halves)
        return [mixed(a, b, (i, i + 2, width + i, width + i + 2)) for i in (0, 1)]
    a, b, c, d = (_concatenated(writer, runs[i::4], dtype, 4) for i in range(4))
    singles = [(i, width + i, i + 1, width + i + 1) for i in (0, 2)]
    doubles = [(i, i + 1, width + i, width + i + 1) for i in (0, 2)]
    zipped = [(mixed(a, b, pattern), mixed(c, d, pattern)) for pattern in singles]
    return [mixed(x, y, pattern) for x, y in zipped for pattern in doubles]


def to_runs(writer: Writer, vectors: Sequence[str], dtype: np.dtype) -> list[tuple[str, str]]:
    """Undo `to_vectors`, and return each lane's run with its type."""
    width, size = writer.width, len(vectors)
    whole = _concatenated(writer, vectors, dtype, width)
    if size == 4:
        orders = (range(lane, 4 * width, width) for lane in range(width))
        runs = [writer.shuffled(dtype, 4 * width, whole, whole, order) for order in orders]
        return [(type_of(dtype, 4), run) for run in runs]
    if size == 2:  # as one number, which a single instruction extracts and stores
        order = [i // 2 + i % 2 * width for i in range(2 * width)]
        pairs = writer.shuffled(dtype, 2 * width, whole, whole, order)
        whole = writer.emit(f"bitcast {type_of(dtype, 2 * width)} {pairs} to <{width} x double>")
        dtype = np.dtype(np.float64)
    return [(type_of(dtype), run) for run in writer.elements(whole, dtype)]


def _concatenated(writer: Writer, vectors: Sequence[str], dtype: np.dtype, width: int) -> str:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [writer.shuffled(dtype, width, x, y, range(2 * width)) for x, y in pairs]
        width *= 2
    return vectors[0]
