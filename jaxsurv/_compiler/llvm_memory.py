"""Where a CPU kernel keeps its buffers, and the LLVM IR for loads and stores."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from jaxsurv._compiler.llvm_ir import Value, Writer, type_of
from jaxsurv._compiler.program import Address, Buffer, Kind, Load, Region, Store
from jaxsurv._compiler.scalars import BOOL, INT32

_LINE = 64  # bytes
_BYTE, _PAIR = np.dtype(np.int8), np.dtype(np.float64)


class Memory:
    """Private buffers lie in one block of scratch memory, in either of two layouts.

    A buffer that is mostly used at the same index in all lanes is interleaved, so that a vector is
    one load. In any other, such as a table of values, each lane's elements lie together.
    """

    def __init__(self, writer: Writer, kernel: Region) -> None:
        self.writer, self.scratch_bytes = writer, 0
        self.arguments = [x for x in kernel.buffers() if x.kind in (Kind.INPUT, Kind.OUTPUT)]
        votes: Counter[Buffer] = Counter()
        for region, _ in kernel.walk():
            if isinstance(region, Region) and region.kind == "all_lanes":
                for access, turns in region.walk():
                    if isinstance(access, Load | Store):
                        buffer, base, _ = access.address
                        votes[buffer] += -turns if base.varies else turns  # type: ignore[assignment]
        self._interleaved = {x for x in votes if votes[x] > 0 and x not in self.arguments}
        self._starts: dict[Buffer, str] = {}
        for buffer in kernel.buffers():
            self._starts[buffer] = self._allocate(buffer)

    def _allocate(self, buffer: Buffer) -> str:
        writer = self.writer
        if buffer in self.arguments:
            entry = writer.emit(
                f"getelementptr ptr, ptr %arguments, i32 {self.arguments.index(buffer)}"
            )
            return writer.emit(f"load ptr, ptr {entry}")
        if buffer.kind == Kind.REGISTERS:
            width = writer.width if buffer in self._interleaved else 0
            count = buffer.size * (writer.parts if width else 1)
            return writer.allocate(f"[{count} x {type_of(self._stored(buffer), width)}]")
        start = writer.emit(f"getelementptr i8, ptr %scratch, i64 {self.scratch_bytes}")
        size = (
            writer.lanes * self._strides(buffer)[0]
            if buffer not in self._interleaved
            else writer.lanes * buffer.size
        )
        self.scratch_bytes += _whole_lines(size * self._stored(buffer).itemsize)
        return start

    def _stored(self, buffer: Buffer) -> np.dtype:
        """A boolean is a byte, as in NumPy, or in a vector as wide as the numbers that it masks."""
        if buffer.dtype != BOOL:
            return buffer.dtype
        return INT32 if buffer in self._interleaved else _BYTE

    def _strides(self, buffer: Buffer) -> tuple[int, int]:
        """Return the distances between lanes and between elements."""
        if buffer in self._interleaved:
            return 1, self.writer.lanes
        if buffer.kind != Kind.PRIVATE:
            return 0, 1
        # An odd number of lines, or the lanes would compete for the same sets of the cache.
        lines = _whole_lines(buffer.size * buffer.dtype.itemsize) // _LINE | 1
        return lines * _LINE // buffer.dtype.itemsize, 1

    def _pointer(self, address: Address, base: str, lane: int | str = 0) -> str:
        emit, (buffer, _, offset) = self.writer.emit, address
        element, (per_lane, per_element) = type_of(self._stored(buffer)), self._strides(buffer)
        at, base_type = self._starts[buffer], type_of(address.base.dtype)
        if isinstance(lane, str):
            at, lane = emit(f"getelementptr [{per_lane} x {element}], ptr {at}, i32 {lane}"), 0
        at = emit(f"getelementptr [{per_element} x {element}], ptr {at}, {base_type} {base}")
        return emit(
            f"getelementptr {element}, ptr {at}, i64 {lane * per_lane + offset * per_element}"
        )

    def _pointers(self, address: Address, part: int) -> Iterator[str]:
        """Yield a pointer for each lane of a part."""
        writer, base = self.writer, self.writer.value(address.base)
        if isinstance(base, str):
            indices = [base] * writer.width
        elif writer.width == 1:
            indices = writer.elements(base[part], INT32)
        else:
            # Two at a time, as leaving the vector registers is what takes the time.
            indices, pairs = [], f"<{writer.width // 2} x i64>"
            vector = writer.emit(f"bitcast {type_of(INT32, writer.width)} {base[part]} to {pairs}")
            for i in range(writer.width // 2):
                pair = writer.emit(f"extractelement {pairs} {vector}, i32 {i}")
                pair = writer.emit(f"freeze i64 {pair}")  # or LLVM extracts each half
                halves = pair, writer.emit(f"ashr i64 {pair}, 32")
                indices += [writer.emit(f"trunc i64 {half} to i32") for half in halves]
        for i, index in enumerate(indices):
            yield self._pointer(address, index, part * writer.width + i)

    def _access(self, address: Address) -> Literal["scalar", "vector", "by lane"]:
        if "lane" in self.writer.known or (
            address.buffer in self.arguments and not address.base.varies
        ):
            return "scalar"
        return (
            "vector"
            if address.buffer in self._interleaved and not address.base.varies
            else "by lane"
        )

    def _together(self, address: Address, count: int) -> list[int]:
        """Cut some neighbours into the runs that a lane moves at once."""
        buffer, sizes = address.buffer, list[int]()
        is_row = (
            buffer.dtype.itemsize == 4
            and buffer.kind != Kind.REGISTERS
            and buffer not in self._interleaved
        )
        for size in (4, 2, 1) if is_row and self.writer.width >= 4 else (1,):
            sizes, count = sizes + [size] * (count // size), count % size
        return sizes

    def _read(self, at: str, offset: int, dtype: np.dtype, width: int = 0) -> str:
        at = self.writer.emit(f"getelementptr {type_of(dtype)}, ptr {at}, i32 {offset}")
        return self.writer.emit(f"load {type_of(dtype, width)}, ptr {at}, align 1")

    def _write(self, at: str, value: str, dtype: np.dtype, width: int = 0, how: str = "") -> None:
        self.writer.lines.append(f"store {how} {type_of(dtype, width)} {value}, ptr {at}, align 1")

    def load(self, address: Address, count: int) -> list[Value]:
        """Return the values of some neighbours."""
        writer, stored, sizes = (
            self.writer,
            self._stored(address.buffer),
            self._together(address, count),
        )
        access, base = self._access(address), str(writer.value(address.base))
        values: list[Value]
        if access == "by lane" and address.buffer not in self._interleaved:
            parts = [self._gathered(address, sizes, part) for part in range(writer.parts)]
            values = [list(column) for column in zip(*parts, strict=True)]
        elif count > 1:
            return [self.load(address.plus(i), 1)[0] for i in range(count)]
        elif access == "scalar":
            values = [
                self._read(
                    self._pointer(address, base, str(writer.known.get("lane", 0))), 0, stored
                )
            ]
        elif access == "vector":
            starts = (self._pointer(address, base, i) for i in range(0, writer.lanes, writer.width))
            values = [[self._read(at, 0, stored, writer.width) for at in starts]]
        else:
            values = [[self._gathered(address, [1], part)[0] for part in range(writer.parts)]]
        if address.buffer.dtype != BOOL:
            return values
        test = "lt" if stored == INT32 else "ne"
        return [writer.apply(test, BOOL, (stored, x), (stored, "0")) for x in values]

    def _gathered(self, address: Address, sizes: list[int], part: int) -> list[str]:
        """Load runs of neighbours in each lane of a part, and transpose them into vectors."""
        writer, dtype, vectors = self.writer, self._stored(address.buffer), []
        pointers = list(self._pointers(address, part))
        for size, offset in zip(sizes, itertools.accumulate(sizes, initial=0), strict=False):
            if size == 1:
                vectors.append(
                    writer.joined([self._read(at, offset, dtype) for at in pointers], dtype)
                )
            else:
                vectors += _transposed(
                    writer, [self._read(at, offset, dtype, size) for at in pointers], dtype, size
                )
        return vectors

    def store(self, address: Address, values: Sequence[Value]) -> None:
        writer, dtype, stored = self.writer, address.buffer.dtype, self._stored(address.buffer)
        if writer.mask is not None:
            values = [
                writer.apply("select", dtype, (BOOL, writer.mask), (dtype, new), (dtype, old))
                for new, old in zip(values, self.load(address, len(values)), strict=True)
            ]
        if dtype == BOOL:
            true = (stored, "-1" if stored == INT32 else "1")
            values = [
                writer.apply("select", stored, (BOOL, x), true, (stored, "0")) for x in values
            ]
        offset = 0
        for size in self._together(address, len(values)):
            self._store_run(address.plus(offset), values[offset : offset + size])
            offset += size

    def _store_run(self, address: Address, values: Sequence[Value]) -> None:
        writer, dtype, access = self.writer, self._stored(address.buffer), self._access(address)
        base, width, size = str(writer.value(address.base)), writer.width, len(values)
        if access == "scalar":
            at = self._pointer(
                address, base, str(writer.known["lane"]) if "lane" in writer.known else 0
            )
            return self._write(at, writer.joined(list(map(str, values)), dtype), dtype, size)
        for part, vectors in enumerate(
            zip(*(writer.vectors(x, dtype) for x in values), strict=True)
        ):
            if access == "vector":
                # Volatile, or a select becomes a masked store, which is slow on AMD's CPUs.
                how = "" if address.buffer.kind == Kind.REGISTERS else "volatile"
                self._write(
                    self._pointer(address, base, part * width), vectors[0], dtype, width, how
                )
                continue
            whole = _concatenated(writer, list(vectors), dtype, width)
            if size == 2:  # as one number, which a single instruction extracts and stores
                pairs = writer.shuffled(
                    dtype,
                    2 * width,
                    whole,
                    whole,
                    [i // 2 + i % 2 * width for i in range(2 * width)],
                )
                whole = writer.emit(
                    f"bitcast {type_of(dtype, 2 * width)} {pairs} to <{width} x double>"
                )
            for i, at in enumerate(self._pointers(address, part)):
                if size == 4:
                    self._write(
                        at,
                        writer.shuffled(dtype, 4 * width, whole, whole, range(i, 4 * width, width)),
                        dtype,
                        4,
                    )
                else:
                    own = _PAIR if size == 2 else dtype
                    self._write(
                        at,
                        writer.emit(f"extractelement {type_of(own, width)} {whole}, i32 {i}"),
                        own,
                    )
        return None


def _transposed(writer: Writer, runs: list[str], dtype: np.dtype, size: int) -> list[str]:
    """Turn each lane's run of 2 or 4 into as many vectors, by shuffles within 128 bits."""
    width = writer.width

    def mixed(x: str, y: str, pattern: tuple[int, ...]) -> str:
        return writer.shuffled(
            dtype, width, x, y, [i + j for i in range(0, width, 4) for j in pattern]
        )

    if size == 2:
        a, b = (
            _concatenated(writer, [x for i, x in enumerate(runs) if i // 2 % 2 == half], dtype, 2)
            for half in (0, 1)
        )
        return [mixed(a, b, (i, i + 2, width + i, width + i + 2)) for i in (0, 1)]
    a, b, c, d = (_concatenated(writer, runs[i::4], dtype, 4) for i in range(4))
    halves = [
        [mixed(*pair, (i, width + i, i + 1, width + i + 1)) for pair in ((a, b), (c, d))]
        for i in (0, 2)
    ]
    return [mixed(x, y, (i, i + 1, width + i, width + i + 1)) for x, y in halves for i in (0, 2)]


def _concatenated(writer: Writer, vectors: list[str], dtype: np.dtype, width: int) -> str:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors, width = (
            [writer.shuffled(dtype, width, *pair, range(2 * width)) for pair in pairs],
            2 * width,
        )
    return vectors[0]


def _whole_lines(size: int) -> int:
    return size + -size % _LINE
