"""Where a CPU kernel keeps its buffers, and the LLVM IR for loads and stores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from jaxsurv._compiler.llvm_ir import Value, Writer, type_of
from jaxsurv._compiler.llvm_lanes import indices_in, to_runs, to_vectors
from jaxsurv._compiler.program import Address, Buffer, Kind, Load, Region, Store
from jaxsurv._compiler.scalars import BOOL, INT32

_LINE = 64  # bytes
_BYTE = np.dtype(np.int8)


class Memory:
    """Private buffers lie in one block of scratch memory, in either of two layouts.

    A buffer that is mostly used at the same index in all lanes is interleaved, so that a vector is
    one load. In any other, such as a table of values, each lane's elements lie together.
    """

    def __init__(self, writer: Writer, kernel: Region) -> None:
        self.writer, self.scratch_bytes = writer, 0
        self.arguments = [x for x in kernel.buffers() if x.kind in (Kind.INPUT, Kind.OUTPUT)]
        votes: dict[Buffer, float] = defaultdict(float)
        for region, _ in kernel.walk():
            if isinstance(region, Region) and region.kind == "all_lanes":
                for access, turns in region.walk():
                    if isinstance(access, Load | Store):
                        buffer, base, _ = access.address
                        votes[buffer] += -turns if base.varies else turns
        self._interleaved = {x for x in votes if votes[x] > 0 and x not in self.arguments}
        self._starts: dict[Buffer, str] = {}
        for buffer in kernel.buffers():
            self._starts[buffer] = self._allocate(buffer)

    def _allocate(self, buffer: Buffer) -> str:
        writer = self.writer
        if buffer in self.arguments:
            number = self.arguments.index(buffer)
            entry = writer.emit(f"getelementptr ptr, ptr %arguments, i32 {number}")
            return writer.emit(f"load ptr, ptr {entry}")
        if buffer.kind == Kind.REGISTERS:
            width = writer.width if buffer in self._interleaved else 0
            count = buffer.size * (writer.parts if width else 1)
            return writer.allocate(f"[{count} x {type_of(self._stored(buffer), width)}]")
        start = writer.emit(f"getelementptr i8, ptr %scratch, i64 {self.scratch_bytes}")
        size = writer.lanes * max(buffer.size, self._strides(buffer)[0])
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

    def _pointer(self, address: Address, base: Value, lane: int = 0) -> str:
        emit, (buffer, _, offset) = self.writer.emit, address
        element, (per_lane, per_element) = type_of(self._stored(buffer)), self._strides(buffer)
        at, base_type = self._starts[buffer], type_of(address.base.dtype)
        if own_lane := self.writer.known.get("lane"):
            at = emit(f"getelementptr [{per_lane} x {element}], ptr {at}, i32 {own_lane}")
        at = emit(f"getelementptr [{per_element} x {element}], ptr {at}, {base_type} {base}")
        distance = lane * per_lane + offset * per_element
        return emit(f"getelementptr {element}, ptr {at}, i64 {distance}")

    def _pointers(self, address: Address, part: int) -> list[str]:
        """Return a pointer for each lane of a part."""
        writer, base = self.writer, self.writer.value(address.base)
        indices = [base] * writer.width if isinstance(base, str) else indices_in(writer, base[part])
        return [self._pointer(address, x, i) for i, x in enumerate(indices, part * writer.width)]

    def _access(self, address: Address) -> Literal["scalar", "vector", "by lane"]:
        if "lane" in self.writer.known:
            return "scalar"
        if not address.base.varies and address.buffer in self.arguments:
            return "scalar"
        if not address.base.varies and address.buffer in self._interleaved:
            return "vector"
        return "by lane"

    def _runs(self, buffer: Buffer, count: int) -> Iterator[slice]:
        """Cut some neighbours into the runs that a lane moves at once."""
        lie_together = buffer.kind != Kind.REGISTERS and buffer not in self._interleaved
        can_shuffle = buffer.dtype.itemsize == 4 and self.writer.width >= 4
        start = 0
        for size in (4, 2, 1) if lie_together and can_shuffle else (1,):
            while start + size <= count:
                yield slice(start, start := start + size)

    def _read(self, at: str, dtype: np.dtype, width: int = 0) -> str:
        return self.writer.emit(f"load {type_of(dtype, width)}, ptr {at}, align 1")

    def _write(self, at: str, type_: str, value: str, how: str = "store") -> None:
        self.writer.lines.append(f"{how} {type_} {value}, ptr {at}, align 1")

    def load(self, address: Address, count: int) -> list[Value]:
        """Return the values of some neighbours."""
        writer, stored = self.writer, self._stored(address.buffer)
        values: list[Value]
        if self._access(address) == "by lane":
            parts = [self._gathered(address, count, part) for part in range(writer.parts)]
            values = [list(column) for column in zip(*parts, strict=True)]
        else:
            values = [self._load_one(address.plus(i)) for i in range(count)]
        if address.buffer.dtype != BOOL:
            return values
        test = "lt" if stored == INT32 else "ne"
        return [writer.apply(test, BOOL, (stored, x), (stored, "0")) for x in values]

    def _load_one(self, address: Address) -> Value:
        writer, dtype = self.writer, self._stored(address.buffer)
        base, lanes = writer.value(address.base), range(0, writer.lanes, writer.width)
        if self._access(address) == "scalar":
            return self._read(self._pointer(address, base), dtype)
        return [self._read(self._pointer(address, base, i), dtype, writer.width) for i in lanes]

    def _gathered(self, address: Address, count: int, part: int) -> list[str]:
        dtype, vectors = self._stored(address.buffer), []
        for run in self._runs(address.buffer, count):
            size, pointers = run.stop - run.start, self._pointers(address.plus(run.start), part)
            loaded = [self._read(at, dtype, size if size > 1 else 0) for at in pointers]
            vectors += to_vectors(self.writer, loaded, dtype, size)
        return vectors

    def store(self, address: Address, values: Sequence[Value]) -> None:
        """Store some neighbours. A lane that is masked stores what it has already."""
        writer, dtype, stored = self.writer, address.buffer.dtype, self._stored(address.buffer)
        if writer.mask is not None:
            values = [
                writer.apply("select", dtype, (BOOL, writer.mask), (dtype, new), (dtype, old))
                for new, old in zip(values, self.load(address, len(values)), strict=True)
            ]
        if dtype == BOOL:
            true, false = (stored, "-1" if stored == INT32 else "1"), (stored, "0")
            values = [writer.apply("select", stored, (BOOL, x), true, false) for x in values]
        for run in self._runs(address.buffer, len(values)):
            self._store_run(address.plus(run.start), values[run])

    def _store_run(self, address: Address, values: Sequence[Value]) -> None:
        writer, dtype, access = self.writer, self._stored(address.buffer), self._access(address)
        base, width = writer.value(address.base), writer.width
        if access == "scalar":
            run = writer.joined(list(map(str, values)), dtype)
            self._write(self._pointer(address, base), type_of(dtype, len(values)), run)
            return
        parts = zip(*(writer.vectors(x, dtype) for x in values), strict=True)
        for part, vectors in enumerate(parts):
            if access == "vector":
                # Volatile, or a select becomes a masked store, which is slow on AMD's CPUs.
                how = "store" if address.buffer.kind == Kind.REGISTERS else "store volatile"
                at = self._pointer(address, base, part * width)
                self._write(at, type_of(dtype, width), vectors[0], how)
            else:
                runs = to_runs(writer, vectors, dtype)
                for at, typed in zip(self._pointers(address, part), runs, strict=True):
                    self._write(at, *typed)


def _whole_lines(size: int) -> int:
    return size + -size % _LINE
