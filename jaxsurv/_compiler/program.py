"""The memory and the statements of the scalar form, and the builder that collects them."""

import contextlib
import math
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple

import numpy as np

from jaxsurv._compiler import scalars
from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._compiler.ranges import Range
from jaxsurv._compiler.scalars import INT32, Operand, Scalar, clip, constant, split_offset

_current: ContextVar[Builder] = ContextVar("builder")


class Kind(Enum):
    INPUT = auto()  # an argument of the kernel that it only reads
    OUTPUT = auto()  # an argument that it also writes, one lane at a time
    PRIVATE = auto()  # each lane has its own, which lasts from one call to the next
    REGISTERS = auto()  # likewise, but small, with constant indices, and lost after a call


@dataclass(eq=False)
class Buffer:
    """A flat array in memory. An argument has any number of rows, each of `size` elements.

    If it has `limits`, loads are taken to lie within them. The caller has to check an argument,
    and the builder checks each store.
    """

    name: str
    kind: Kind
    dtype: np.dtype
    size: int = 1
    limits: Range | None = None

    def address(self, index: Operand, row: Scalar | None) -> Address:
        """Place an index inside the buffer. The row is the engine's own, and is trusted."""
        base, offset = split_offset(clip(constant(0).like(index), 0, self.size - 1))
        if row is not None:
            base = row * self.size + base.astype(row.dtype)
        return Address(self, base, offset)

    def load(self, index: Operand = 0, row: Scalar | None = None) -> Scalar:
        return current().load(self.address(index, row))

    def store(self, value: Operand, index: Operand = 0, row: Scalar | None = None) -> None:
        current().store(self.address(index, row), constant(0, self.dtype).like(value))


class Address(NamedTuple):
    buffer: Buffer
    base: Scalar
    offset: int

    def plus(self, distance: int) -> Address:
        return self._replace(offset=self.offset + distance)


@dataclass(eq=False)
class Store:
    """Writes neighbours, from an address on."""

    address: Address
    values: list[Scalar]
    number: int = field(default_factory=scalars.next_number)


@dataclass(eq=False)
class Load:
    """Reads neighbours, from an address on. Only `schedule` makes these."""

    address: Address
    targets: list[Scalar]


RegionKind = Literal["kernel", "all_lanes", "each_lane", "when", "usually", "loop"]


@dataclass(eq=False)
class Region:
    """Statements that run together.

    The kinds are the whole kernel; all lanes at once, in vectors; one lane after another; the lanes
    for which a condition holds, if any ("when") or without asking ("usually"); and a loop that
    tests its condition after each turn.
    """

    kind: RegionKind
    parent: Region | None
    depth: int
    condition: Scalar | None = None
    counter: Scalar | None = None  # of a loop's turns
    turns: float = 1  # how often it is expected to run, each time that its parent does
    body: list[Statement] = field(default_factory=list)
    number: int = 0
    restarts: Scalar | None = None  # see `repeat`

    def walk(self, turns: float = 1) -> Iterator[tuple[Statement, float]]:
        """Yield the statements at any depth, each with how often it is expected to run."""
        for statement in self.body:
            yield statement, turns
            if isinstance(statement, Region):
                yield from statement.walk(turns * statement.turns)

    def buffers(self) -> list[Buffer]:
        accesses = (x for x, _ in self.walk() if isinstance(x, Load | Store))
        return list(dict.fromkeys(access.address.buffer for access in accesses))


Statement = Scalar | Load | Store | Region


@dataclass(frozen=True)
class Program:
    """A scheduled kernel, with the arrays that it has to be given beside its arguments."""

    kernel: Region
    group: Scalar
    constants: dict[str, np.ndarray]
    size: int  # the scalars that were built for all lanes at once. LLVM's time grows with it

    @property
    def is_light(self) -> bool:
        return self.size < 6000

    @property
    def private_bytes(self) -> int:
        private = [x for x in self.kernel.buffers() if x.kind == Kind.PRIVATE]
        return sum(buffer.size * buffer.dtype.itemsize for buffer in private)


class TooLargeError(UnsupportedError):
    pass


class RebuildError(Exception):
    """The builder has learned that a choice was wrong, and has to start again."""


class Builder:
    """Collects a program. Its choices are optimistic, and `build` starts again if one fails.

    Attributes:
        unrolled: Arrays up to this size are loose scalars, and larger ones are worked on in loops.
        largest: The size that the program may have.
        copied: The places at which an array may not be updated in place.
        distrusted: The names of buffers whose limits a store may break.
    """

    def __init__(
        self, unrolled: int, largest: int, copied: set[Hashable], distrusted: set[str]
    ) -> None:
        self.unrolled, self.largest = unrolled, largest
        self.copied, self.distrusted = copied, distrusted
        self.region = self.kernel = Region("kernel", None, 0)
        self.group = Scalar("group", INT32)  # its number among the groups of lanes
        self.constants: dict[str, np.ndarray] = {}
        self.overwritten: dict[Hashable, Hashable] = {}  # versions of arrays, and by which place
        self.size, self._size_from = 0, math.inf  # see `Program`
        self._loaded: dict[Address, Scalar] = {}

    def check_size(self) -> int:
        size = int(max(self.size, len(scalars.built.get()) - self._size_from))
        if size > self.largest:
            raise TooLargeError(f"over {self.largest:,} scalar operations in a step")
        return size

    def load(self, address: Address) -> Scalar:
        buffer, known = address.buffer, self._loaded
        if buffer.kind == Kind.INPUT:
            known = scalars.built.get()  # type: ignore[assignment]
        if address not in known:
            known[address] = scalar = Scalar("load", buffer.dtype, address.base)
            scalar.source = address
            scalar.varies |= buffer.kind in (Kind.PRIVATE, Kind.REGISTERS)
            if buffer.limits and buffer.name not in self.distrusted:
                scalar.range = buffer.limits
            if buffer.kind != Kind.INPUT:
                scalar.depth = self.region.depth
        return known[address]

    def store(self, address: Address, value: Scalar) -> None:
        buffer = address.buffer
        assert value.dtype == buffer.dtype, buffer.name
        if buffer.limits and not value.range.within(buffer.limits):
            self.distrusted.add(buffer.name)
        if self._loaded.get(address) is not value:
            self.region.body.append(Store(address, [value]))
            self._loaded = {
                other: x
                for other, x in self._loaded.items()
                if other.buffer is not buffer or other.base is address.base
            } | {address: value}

    @contextlib.contextmanager
    def inside(self, kind: RegionKind, condition: Scalar | None = None) -> Iterator[Region]:
        outer, loaded = self.region, self._loaded
        if kind == "all_lanes":
            self._size_from = len(scalars.built.get())
        self.region = region = Region(kind, outer, outer.depth + 1, condition)
        self._loaded = dict(loaded) if kind in ("when", "usually") else {}
        yield region
        region.number = scalars.next_number()
        outer.body.append(region)
        if kind == "all_lanes":
            self.size, self._size_from = self.check_size(), math.inf
        changed = {x.address.buffer for x, _ in region.walk() if isinstance(x, Store)}
        self._loaded = {at: x for at, x in loaded.items() if at.buffer not in changed}
        self.region = outer


def current() -> Builder:
    return _current.get()


def temporary(dtype: np.dtype, size: int = 1, kind: Kind = Kind.REGISTERS) -> Buffer:
    return Buffer("temporary", kind, dtype, size)


@contextlib.contextmanager
def when(condition: Scalar) -> Iterator[None]:
    """Run a block in the lanes for which a condition holds, and skip it if there is none."""
    with current().inside("when", condition) as region:
        region.turns = 0.25
        yield


@contextlib.contextmanager
def loop() -> Iterator[Region]:
    """Run a block, and then again for as long as the `condition` that it gives the region holds."""
    with current().inside("loop") as region:
        region.counter, region.turns = Scalar("counter", INT32), 4
        region.counter.depth = region.depth
        yield region


@contextlib.contextmanager
def repeat(count: Operand, restarts: Scalar | None = None) -> Iterator[Scalar]:
    """Run a block with a counter from 0. The count is at least 1, and the same in all lanes.

    With `restarts`, each turn works ahead for the next. That is a promise that in each lane where
    it is false, the loop's first turn goes on from the last turn of its run before.
    """
    count = constant(0).like(count)
    with loop() as region:
        assert region.counter is not None
        region.counter.range, region.turns = (
            Range(0, max(0, count.range.high - 1)),
            count.range.high,
        )
        region.restarts = restarts
        yield region.counter
        region.condition = Scalar("lt", scalars.BOOL, region.counter + 1, count)


@contextlib.contextmanager
def building(builder: Builder) -> Iterator[None]:
    tokens = _current.set(builder), scalars.built.set({})
    try:
        yield
    finally:
        _current.reset(tokens[0])
        scalars.built.reset(tokens[1])
