"""Where a CPU kernel keeps its buffers, and the LLVM IR for loads and stores."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from jaxsurv._compiler.llvm_ir import Value, Writer, type_of
from jaxsurv._compiler.program import Address, Buffer, Kind, Load, Region, Store
from jaxsurv._compiler.scalars import BOOL, INT32

_LINE = 64  # bytes
_BYTE, _POSITION = np.dtype(np.int8), np.dtype(np.int64)
ROW = 4  # neighbours that one lane loads at once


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

    def _pointer(self, address: Address, base: str, lane: int | str) -> str:
        emit, (buffer, _, offset) = self.writer.emit, address
        element, (per_lane, per_element) = type_of(self._stored(buffer)), self._strides(buffer)
        at = self._starts[buffer]
        if isinstance(lane, str):
            at, lane = emit(f"getelementptr [{per_lane} x {element}], ptr {at}, i32 {lane}"), 0
        at = emit(f"getelementptr [{per_element} x {element}], ptr {at}, i64 {base}")
        return emit(
            f"getelementptr {element}, ptr {at}, i64 {lane * per_lane + offset * per_element}"
        )

    def _bases(self, address: Address) -> Value:
        """Return an address's base in 64 bits: one for all lanes, or one for each."""
        writer, dtype, base = self.writer, address.base.dtype, self.writer.value(address.base)
        key = "bases", address.base
        if key not in writer.known:

            def widened(x: str) -> str:
                return x if dtype == _POSITION else writer.emit(f"sext i32 {x} to i64")

            if isinstance(base, str):
                return widened(base)
            # Through memory, which is faster than extracting them and which LLVM would undo.
            bases, vector = [], type_of(dtype, writer.width)
            for part in base:
                spot = writer.allocate(vector)
                writer.lines.append(f"store volatile {vector} {part}, ptr {spot}")
                bases += [
                    writer.emit(f"getelementptr {type_of(dtype)}, ptr {spot}, i32 {i}")
                    for i in range(writer.width)
                ]
            writer.known[key] = bases
        return [
            writer.emit(f"sext i32 {writer.emit(f'load volatile i32, ptr {x}')} to i64")
            for x in writer.known[key]
        ]

    def _is_shared(self, address: Address) -> bool:
        """Tell whether an access is one scalar: in one lane's code, or the same for all lanes."""
        is_uniform = address.buffer in self.arguments and not address.base.varies
        return is_uniform or "lane" in self.writer.known

    def _is_vector(self, address: Address) -> bool:
        return address.buffer in self._interleaved and not address.base.varies

    def _pointers(self, address: Address) -> list[str]:
        """Return a pointer for the one scalar, for each vector, or for each lane."""
        writer, bases = self.writer, self._bases(address)
        if self._is_shared(address):
            return [self._pointer(address, str(bases), str(writer.known.get("lane", 0)))]
        lanes = range(0, writer.lanes, writer.width if self._is_vector(address) else 1)
        return [
            self._pointer(address, bases if isinstance(bases, str) else bases[i], i) for i in lanes
        ]

    def _read(self, at: str, dtype: np.dtype, width: int = 0) -> str:
        return self.writer.emit(f"load {type_of(dtype, width)}, ptr {at}, align {dtype.itemsize}")

    def _write(self, at: str, value: str, dtype: np.dtype, width: int = 0) -> None:
        self.writer.lines.append(
            f"store {type_of(dtype, width)} {value}, ptr {at}, align {dtype.itemsize}"
        )

    def _by_part(self, lanes: Sequence[str]) -> list[Sequence[str]]:
        return [lanes[i : i + self.writer.width] for i in range(0, len(lanes), self.writer.width)]

    def load(self, address: Address) -> Value:
        writer, stored, pointers = (
            self.writer,
            self._stored(address.buffer),
            self._pointers(address),
        )
        value: Value
        if self._is_shared(address):
            value = self._read(pointers[0], stored)
        elif self._is_vector(address):
            value = [self._read(at, stored, writer.width) for at in pointers]
        else:
            value = [
                writer.joined([self._read(at, stored) for at in part], stored)
                for part in self._by_part(pointers)
            ]
        if address.buffer.dtype != BOOL:
            return value
        return writer.apply("lt" if stored == INT32 else "ne", BOOL, (stored, value), (stored, "0"))

    def has_rows(self, address: Address) -> bool:
        """Tell whether neighbours of this element are best moved together, lane by lane."""
        buffer = address.buffer
        fits = (
            buffer.dtype.itemsize == 4
            and self.writer.width >= ROW
            and buffer.kind != Kind.REGISTERS
        )
        return fits and buffer not in self._interleaved

    def load_row(self, address: Address) -> list[Value]:
        """Load four neighbours in each lane, and transpose them into four vectors."""
        writer, dtype, width = self.writer, address.buffer.dtype, self.writer.width
        if self._is_shared(address):
            return [self.load(address._replace(offset=address.offset + i)) for i in range(ROW)]

        def mixed(x: str, y: str, pattern: tuple[int, ...]) -> str:
            return writer.shuffled(
                dtype, width, x, y, [i + j for i in range(0, width, ROW) for j in pattern]
            )

        low, high = (0, width, 1, width + 1), (2, width + 2, 3, width + 3)
        first, second = (0, 1, width, width + 1), (2, 3, width + 2, width + 3)
        columns = []
        for part in self._by_part(self._pointers(address)):
            a, b, c, d = (
                self._concatenated([self._read(at, dtype, ROW) for at in part[i::ROW]], dtype)
                for i in range(ROW)
            )
            halves = [(mixed(a, b, half), mixed(c, d, half)) for half in (low, high)]
            columns.append(
                [mixed(*half, pattern) for half in halves for pattern in (first, second)]
            )
        return [list(column) for column in zip(*columns, strict=True)]

    def _concatenated(self, vectors: list[str], dtype: np.dtype) -> str:
        width = ROW
        while len(vectors) > 1:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [
                self.writer.shuffled(dtype, width, *pair, range(2 * width)) for pair in pairs
            ]
            width *= 2
        return vectors[0]

    def store(self, address: Address, values: Sequence[Value]) -> None:
        """Store neighbours, if the address `has_rows`, and else one value."""
        writer, dtype, stored = self.writer, address.buffer.dtype, self._stored(address.buffer)
        ready = []
        for i, value in enumerate(values):
            if writer.mask is not None:
                old = self.load(address._replace(offset=address.offset + i))
                value = writer.apply(
                    "select", dtype, (BOOL, writer.mask), (dtype, value), (dtype, old)
                )
            if dtype == BOOL:
                true = "-1" if stored == INT32 else "1"
                value = writer.apply("select", stored, (BOOL, value), (stored, true), (stored, "0"))
            ready.append(value)
        pointers, width = self._pointers(address), writer.width
        if self._is_shared(address):
            return self._write(
                pointers[0], writer.joined(list(map(str, ready)), stored), stored, len(ready)
            )
        parts = list(zip(*(writer.vectors(value, stored) for value in ready), strict=True))
        if self._is_vector(address):
            for at, (vector,) in zip(pointers, parts, strict=True):
                self._write(at, vector, stored, width)
            return None
        for lanes, vectors in zip(self._by_part(pointers), parts, strict=True):
            for i in range(0, len(vectors), 2):
                self._scatter(lanes, i, vectors[i : i + 2], stored)
        return None

    def _scatter(
        self, lanes: Sequence[str], offset: int, vectors: Sequence[str], dtype: np.dtype
    ) -> None:
        """Store one vector, or two as pairs of twice the size."""
        writer, width, vector = self.writer, self.writer.width, vectors[0]
        if offset:
            lanes = [
                writer.emit(f"getelementptr {type_of(dtype)}, ptr {at}, i32 {offset}")
                for at in lanes
            ]
        if len(vectors) == 2:
            order = [i // 2 + i % 2 * width for i in range(2 * width)]
            pairs = writer.shuffled(dtype, width, vectors[0], vectors[1], order)
            vector = writer.emit(
                f"bitcast {type_of(dtype, 2 * width)} {pairs} to <{width} x double>"
            )
            dtype = np.dtype(np.float64)
        for at, element in zip(lanes, writer.elements(vector, dtype), strict=True):
            writer.lines.append(f"store {type_of(dtype)} {element}, ptr {at}, align 1")


def _whole_lines(size: int) -> int:
    return size + -size % _LINE
