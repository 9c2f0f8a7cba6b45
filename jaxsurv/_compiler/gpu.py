"""Compiles a program for an NVIDIA GPU through JAX's Mosaic GPU. Each lane is a thread."""

import functools
import math
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.mosaic import gpu as mgpu
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import arith, memref, scf
from jax.interpreters import mlir

from jaxsurv._compiler.instructions import UnsupportedError, instruction
from jaxsurv._compiler.program import Address, Buffer, Kind, Load, Program, Region, Statement, Store
from jaxsurv._compiler.scalars import BOOL, INT32, Scalar

_THREADS = 128  # that are scheduled together
_BYTE, _POSITION = np.dtype(np.int8), np.dtype(np.int64)


def _stored(buffer: Buffer) -> np.dtype:
    return _BYTE if buffer.dtype == BOOL else buffer.dtype


def _type(dtype: np.dtype) -> ir.Type:
    if dtype.kind == "f":
        return ir.F32Type.get() if dtype.itemsize == 4 else ir.F64Type.get()
    return ir.IntegerType.get_signless(1 if dtype == BOOL else 8 * dtype.itemsize)


def _constant(value: float, dtype: np.dtype) -> ir.Value:
    if dtype.kind == "f":
        return mgpu.c(value, _type(dtype))
    return mgpu.c(np.array(value, dtype).view(f"i{dtype.itemsize}").item(), _type(dtype))


def _apply(operation: str, dtype: np.dtype, last: np.dtype, *operands: ir.Value) -> ir.Value:
    """Write one row of the table of instructions."""
    name, _, test = str(instruction(operation, last).mlir).partition(" ")
    if name == "arith.cmpf":
        return arith.cmpf(arith.CmpFPredicate[test], *operands)
    if name == "arith.cmpi":
        return arith.cmpi(arith.CmpIPredicate[test], *operands)
    return ir.Operation.create(name, [_type(dtype)], list(operands)).result


class ThreadWriter:
    """Writes what one thread does, given a flat `memref` for each buffer but the registers."""

    def __init__(
        self, program: Program, memory: Mapping[Buffer, ir.Value], thread: ir.Value, threads: int
    ) -> None:
        self._memory, self._threads = memory, threads
        self._thread = _apply("widen", _POSITION, INT32, thread)
        self._known: ChainMap[Scalar, ir.Value] = ChainMap({program.group: thread})
        accesses = [
            x.address.plus(i)
            for x, _ in program.kernel.walk()
            if isinstance(x, Load | Store)
            for i in range(len(x.targets if isinstance(x, Load) else x.values))
        ]
        self._by_rows = {at.buffer for at in accesses if at.base.varies}
        indexed = {at.buffer for at in accesses if at.base.value is None}
        # What a thread owns and reaches by constants alone is in registers while the kernel runs.
        held = dict.fromkeys(
            (at.buffer, at.offset)
            for at in accesses
            if at.buffer.kind in (Kind.PRIVATE, Kind.REGISTERS) and at.buffer not in indexed
        )
        self._registers = {
            place: memref.alloca(ir.MemRefType.get([], _type(_stored(place[0]))), [], [])
            for place in held
        }
        for (buffer, offset), register in self._registers.items():
            first = _constant(0, _stored(buffer))
            if buffer in memory:
                first = memref.load(*self._in_memory(buffer, _constant(offset, _POSITION)))
            memref.store(first, register, [])
        self._write(program.kernel.body)
        for (buffer, offset), register in self._registers.items():
            if buffer in memory:
                place = self._in_memory(buffer, _constant(offset, _POSITION))
                memref.store(memref.load(register, []), *place)

    def _value(self, scalar: Scalar) -> ir.Value:
        return (
            self._known[scalar] if scalar.value is None else _constant(scalar.value, scalar.dtype)
        )

    def _in_memory(self, buffer: Buffer, index: ir.Value) -> tuple[ir.Value, list[ir.Value]]:
        """A thread's table lies together. Anything else is interleaved, so that loads coalesce."""
        if buffer.kind == Kind.PRIVATE and buffer in self._by_rows:
            index = arith.addi(arith.muli(self._thread, _constant(buffer.size, _POSITION)), index)
        elif buffer.kind == Kind.PRIVATE:
            index = arith.addi(arith.muli(index, _constant(self._threads, _POSITION)), self._thread)
        return self._memory[buffer], [arith.index_cast(ir.IndexType.get(), index)]

    def _place(self, address: Address) -> tuple[ir.Value, list[ir.Value]]:
        buffer, base, offset = address
        if (buffer, offset) in self._registers:
            return self._registers[buffer, offset], []
        index = self._value(base)
        if base.dtype != _POSITION:
            index = _apply("widen", _POSITION, base.dtype, index)
        return self._in_memory(buffer, arith.addi(index, _constant(offset, _POSITION)))

    def _write(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            match statement:
                case Scalar(operation=operation, dtype=dtype, operands=operands):
                    values = map(self._value, operands)
                    self._known[statement] = _apply(operation, dtype, operands[-1].dtype, *values)
                case Load(address, targets):
                    for i, target in enumerate(targets):
                        value: ir.Value = memref.load(*self._place(address.plus(i)))
                        if target.dtype == BOOL:
                            value = _apply("ne", BOOL, _BYTE, value, _constant(0, _BYTE))
                        self._known[target] = value
                case Store(address, sources):
                    for i, source in enumerate(sources):
                        value = self._value(source)
                        if source.dtype == BOOL:
                            value = _apply("widen", _BYTE, BOOL, value)
                        memref.store(value, *self._place(address.plus(i)))
                case Region():
                    self._known = self._known.new_child()
                    self._write_region(statement)
                    self._known = self._known.parents

    def _write_region(self, region: Region) -> None:
        if region.condition is None:
            self._write(region.body)
        elif region.counter is None:
            branch = ir.Operation.create("scf.if", [], [self._value(region.condition)], regions=2)
            with ir.InsertionPoint(branch.regions[0].blocks.append()):
                self._write(region.body)
                scf.yield_([])
        else:
            loop = scf.WhileOp([_type(INT32)], [_constant(0, INT32)])
            turn, again = (part.blocks.append(_type(INT32)) for part in (loop.before, loop.after))
            with ir.InsertionPoint(turn):
                self._known[region.counter] = turn.arguments[0]
                self._write(region.body)
                following = arith.addi(turn.arguments[0], _constant(1, INT32))
                scf.condition(self._value(region.condition), [following])
            with ir.InsertionPoint(again):
                scf.yield_(list(again.arguments))


class GpuKernel:
    """A program as one kernel, with a thread for each group. Call it with float64 enabled."""

    def __init__(self, program: Program) -> None:
        for x, _ in program.kernel.walk():
            if isinstance(x, Scalar) and not instruction(x.operation, x.operands[-1].dtype).mlir:
                raise UnsupportedError(f"the operation {x.operation} on a GPU")
        self._program = program
        buffers = [x for x in program.kernel.buffers() if x.kind != Kind.REGISTERS]
        self._inputs = {x.name: x for x in buffers if x.kind == Kind.INPUT}
        self._changed = {x.name: x for x in buffers if x.kind == Kind.OUTPUT}
        self._private = {f"private {i}": x for i, x in enumerate(buffers) if x.kind == Kind.PRIVATE}
        self._changed |= self._private

    @functools.cached_property
    def launch(self) -> Callable[[int, list[Array], list[Array]], list[Array]]:
        return jax.jit(self._launch, static_argnums=0, donate_argnums=2)

    def start(self, arguments: Mapping[str, np.ndarray | Array], groups: int) -> dict[str, Array]:
        """Return the memory for a run: its arguments, and its threads' private buffers as zeros."""
        private = {name: jnp.zeros(groups * x.size, x.dtype) for name, x in self._private.items()}
        return jax.device_put({**arguments, **self._program.constants, **private})

    def __call__(self, memory: dict[str, Array], groups: int) -> dict[str, Array]:
        inputs, changed = ([memory[x] for x in names] for names in (self._inputs, self._changed))
        return memory | dict(zip(self._changed, self.launch(groups, inputs, changed), strict=True))

    def _launch(self, threads: int, inputs: list[Array], changed: list[Array]) -> list[Array]:
        buffers = [*self._inputs.values(), *self._changed.values()]
        flat = [
            x.ravel().astype(_stored(y)) for x, y in zip(inputs + changed, buffers, strict=True)
        ]

        def write(thread: ir.Value, references: Sequence[ir.Value]) -> None:
            ThreadWriter(
                self._program, dict(zip(buffers, references, strict=True)), thread, threads
            )

        results = on_each_thread(write, threads, flat[: len(inputs)], flat[len(inputs) :])
        return [
            x.reshape(old.shape).astype(old.dtype) for x, old in zip(results, changed, strict=True)
        ]


def on_each_thread(
    write: Callable[[ir.Value, Sequence[ir.Value]], None],
    threads: int,
    inputs: list[Array],
    changed: list[Array],
) -> Sequence[Array]:
    """Launch what `write` emits for a thread's number and the arrays, and return those changed."""
    together = math.gcd(threads, _THREADS)

    def kernel(context: object, *references: ir.Value) -> None:
        first = arith.muli(mgpu.utils.block_idx(), _constant(together, INT32))
        write(arith.addi(first, mgpu.utils.thread_idx()), references[:-1])

    with mlir.make_ir_context(), ir.Location.unknown():
        launch = mgpu.as_gpu_kernel(
            kernel,
            grid=(threads // together, 1, 1),
            block=(together, 1, 1),
            in_shape=[jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs],
            out_shape=(),
            inout_shape=[jax.ShapeDtypeStruct(x.shape, x.dtype) for x in changed],
            smem_scratch_shape=(),
        )
    return launch(*inputs, *changed)
