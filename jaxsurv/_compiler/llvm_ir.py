"""Writes a scheduled program as LLVM IR, in which a vector holds one scalar of several lanes."""

import contextlib
import itertools
import struct
from collections import ChainMap
from collections.abc import Iterator, Sequence

import numpy as np

from jaxsurv._compiler.instructions import CASTS, instruction
from jaxsurv._compiler.program import Region
from jaxsurv._compiler.scalars import BOOL, INT32, Scalar

Value = str | list[str]  # a register that all lanes share, or a vector for each part of the lanes

# To spare registers, LLVM would finish one chain of operations before it starts the next, and the
# core would wait for each result. A use that costs nothing keeps these where they were written.
_KEPT_IN_ORDER = ("add", "sub", "div", "fma", "sqrt", "xor", "select", "to_float")


def element_type(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return {4: "float", 8: "double"}[dtype.itemsize]
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def type_of(dtype: np.dtype, width: int = 0) -> str:
    """Name the type of a vector, or of a scalar if the width is 0."""
    return f"<{width} x {element_type(dtype)}>" if width else element_type(dtype)


def literal(value: float, dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", value).hex()
    return str(value).lower()


class Writer:
    """Collects the instructions of one function.

    The lanes are cut into `parts` vectors of `width`. Each operation is written for all parts in a
    row, so that a core always has independent work.
    """

    def __init__(self, width: int, parts: int) -> None:
        self.width, self.parts, self.lanes = width, parts, width * parts
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.known: ChainMap[object, Value] = ChainMap()  # in this region and those around it
        self.mask: Value | None = None  # the lanes that take part, unless all do
        self._numbers = itertools.count()

    def emit(self, text: str) -> str:
        self.lines.append(f"{(name := f'%v{next(self._numbers)}')} = {text}")
        return name

    def allocate(self, type_: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.entry += [f"{name} = alloca {type_}", f"store {type_} zeroinitializer, ptr {name}"]
        return name

    def call(self, function: str, result: str, *arguments: tuple[str, str]) -> str:
        types = ", ".join(type_ for type_, _ in arguments)
        self.declarations.add(f"declare {result} @{function}({types})")
        return self.emit(f"call {result} @{function}({', '.join(map(' '.join, arguments))})")

    def value(self, scalar: Scalar) -> Value:
        return self.known[scalar] if scalar.value is None else literal(scalar.value, scalar.dtype)

    def vectors(self, value: Value, dtype: np.dtype) -> list[str]:
        if isinstance(value, list):
            return value
        if not value.startswith("%"):
            return [f"splat ({type_of(dtype)} {value})"] * self.parts
        first = self.joined([value], dtype)
        return [self.shuffled(dtype, 1, first, first, [0] * self.width)] * self.parts

    def joined(self, elements: Sequence[str], dtype: np.dtype) -> str:
        vector, type_ = "poison", type_of(dtype, len(elements))
        for i, element in enumerate(elements):
            vector = self.emit(
                f"insertelement {type_} {vector}, {type_of(dtype)} {element}, i32 {i}"
            )
        return vector

    def elements(self, vector: str, dtype: np.dtype) -> list[str]:
        type_ = type_of(dtype, self.width)
        return [self.emit(f"extractelement {type_} {vector}, i32 {i}") for i in range(self.width)]

    def shuffled(self, dtype: np.dtype, width: int, x: str, y: str, order: Sequence[int]) -> str:
        type_, mask = type_of(dtype, width), ", ".join(f"i32 {i}" for i in order)
        return self.emit(f"shufflevector {type_} {x}, {type_} {y}, <{len(order)} x i32> <{mask}>")

    def apply(self, operation: str, dtype: np.dtype, *operands: tuple[np.dtype, Value]) -> Value:
        """Write one row of the table of instructions, on scalars or on each part."""
        dtypes, values = zip(*operands, strict=True)
        if all(isinstance(value, str) for value in values):
            return self._apply(operation, dtype, dtypes, values, 0)
        parts = zip(*map(self.vectors, values, dtypes, strict=True), strict=True)
        return [self._apply(operation, dtype, dtypes, part, self.width) for part in parts]

    def _apply(
        self,
        operation: str,
        dtype: np.dtype,
        dtypes: Sequence[np.dtype],
        xs: Sequence[str],
        width: int,
    ) -> str:
        name, result = instruction(operation, dtypes[-1]).llvm, type_of(dtype, width)
        typed = [(type_of(own, width), x) for own, x in zip(dtypes, xs, strict=True)]
        if name.startswith("libm.") and width:
            lanes = zip(*map(self.elements, xs, dtypes, strict=True), strict=True)
            return self.joined([self._apply(operation, dtype, dtypes, x, 0) for x in lanes], dtype)
        if name.startswith("libm."):
            function = name.removeprefix("libm.") + ("f" if dtype.itemsize == 4 else "")
            return self.call(function, result, *typed)
        if name.startswith("llvm."):
            element = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else element_type(dtype)
            return self.call(f"{name}.{f'v{width}' if width else ''}{element}", result, *typed)
        if operation in CASTS:
            return self.emit(f"{name} {' '.join(typed[0])} to {result}")
        if operation == "select":
            return self.emit(f"select {', '.join(map(' '.join, typed))}")
        return self.emit(f"{name} {typed[0][0]} {', '.join(xs)}")

    def compute(self, scalar: Scalar) -> None:
        operands = [(x.dtype, self.value(x)) for x in scalar.operands]
        self.known[scalar] = value = self.apply(scalar.operation, scalar.dtype, *operands)
        if isinstance(value, list) and scalar.operation in _KEPT_IN_ORDER and scalar.dtype != BOOL:
            self.declarations.add("declare void @llvm.fake.use(...)")
            type_ = type_of(scalar.dtype, self.width)
            self.lines += [f"call void (...) @llvm.fake.use({type_} {part})" for part in value]

    def _masked(self, condition: Value) -> Value:
        if self.mask is None:
            return condition
        return self.apply("and", BOOL, (BOOL, self.mask), (BOOL, condition))

    def _any(self, mask: Value) -> str:
        if isinstance(mask, str):
            return mask
        type_, either = type_of(BOOL, self.width), mask[0]
        for part in mask[1:]:
            either = self.emit(f"or {type_} {either}, {part}")
        return self.call(f"llvm.vector.reduce.or.v{self.width}i1", "i1", (type_, either))

    def _new_block(self) -> str:
        return f"block{next(self._numbers)}"

    def _branch(self, condition: str, taken: str, otherwise: str, following: str) -> None:
        self.lines += [f"br i1 {condition}, label %{taken}, label %{otherwise}", f"{following}:"]

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        known, mask, self.known = self.known, self.mask, self.known.new_child()
        yield
        self.known, self.mask = known, mask

    @contextlib.contextmanager
    def when(self, region: Region) -> Iterator[None]:
        assert region.condition is not None
        holds, inside, after = self.value(region.condition), self._new_block(), self._new_block()
        if isinstance(holds, list):
            holds = self.mask = self._masked(holds)
        skips = region.kind == "when" or isinstance(holds, str)
        self._branch(self._any(holds) if skips else "true", inside, after, inside)
        yield
        self._branch("true", after, after, after)

    @contextlib.contextmanager
    def loop(self, counter: object, condition: Scalar | None) -> Iterator[None]:
        """Write a loop. Without a condition, it has one turn for each lane."""
        turn, inside, after = self.allocate("i32"), self._new_block(), self._new_block()
        type_, masks = type_of(BOOL, self.width), []
        if condition is not None and condition.varies and "lane" not in self.known:
            masks = [self.allocate(type_) for _ in range(self.parts)]

        def keep(mask: Value) -> None:
            for at, part in zip(masks, self.vectors(mask, BOOL), strict=False):
                self.lines.append(f"store {type_} {part}, ptr {at}")

        keep(self.mask or "true")
        self.lines.append(f"store i32 0, ptr {turn}")
        self._branch("true", inside, inside, inside)
        # Frozen, or LLVM spends most of its time on rewriting the addresses of nested loops.
        self.known[counter] = now = self.emit(f"freeze i32 {self.emit(f'load i32, ptr {turn}')}")
        self.mask = [self.emit(f"load {type_}, ptr {at}") for at in masks] or self.mask
        yield
        following = self.emit(f"add i32 {now}, 1")
        self.lines.append(f"store i32 {following}, ptr {turn}")
        if condition is None:
            goes_on = self.apply("lt", BOOL, (INT32, following), (INT32, str(self.lanes)))
        else:
            goes_on = self._masked(self.value(condition)) if masks else self.value(condition)
        if masks:
            keep(goes_on)
        self._branch(self._any(goes_on), inside, after, after)
