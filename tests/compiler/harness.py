"""Runs a JAX function as a kernel, with one lane for each row of its arguments."""

import jax
import numpy as np

from jaxsurv._compiler import arrays, cpu
from jaxsurv._compiler.build import build
from jaxsurv._compiler.program import Buffer, Kind, current, repeat
from jaxsurv._compiler.walker import walk


class SixteenWide(cpu.Target):
    """Has the vectors of AVX-512, which LLVM cuts up for this machine."""

    width = 16


class FourWide(cpu.Target):
    width = 4


RUNNABLE = {
    "host": cpu.host(),
    "16 wide": SixteenWide(*cpu.host()),
    "4 wide": FourWide(*cpu.host()),
}
FOREIGN = {  # each with the name of a vector register
    "zmm": cpu.Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx2,+avx512f"),
    "ymm": cpu.Target("x86_64-pc-windows-msvc", "haswell", "+avx2"),
    ".4s": cpu.Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"),
}


def assembly(program, target):
    return target.machine().emit_assembly(cpu.CpuKernel(program, target).optimized())


def program_of(function, *arguments):
    traced = jax.make_jaxpr(function)(*(x[0] for x in arguments))

    def buffers(name, kind, shapes):
        return [Buffer(f"{name} {i}", kind, x.dtype, x.size) for i, x in enumerate(shapes)]

    def one_by_one(name, copy):
        lane = Buffer(name, Kind.OUTPUT, np.dtype("int32"))
        with current().inside("each_lane"):
            count = lane.load(0, current().group)
            copy(count + current().group)
            lane.store(count + 1, 0, current().group)

    def write():
        given, own = (buffers("in", x, traced.in_avals) for x in (Kind.INPUT, Kind.PRIVATE))
        made, shown = (buffers("out", x, traced.out_avals) for x in (Kind.PRIVATE, Kind.OUTPUT))

        def copy_in(row):
            for source, target in zip(given, own, strict=True):
                arrays.fill(target, arrays.read(source, (source.size,), row))

        def copy_out(row):
            for source, target in zip(made, shown, strict=True):
                arrays.fill(target, arrays.read(source, (source.size,)), row)

        one_by_one("read", copy_in)
        with current().inside("all_lanes"), repeat(1):  # in a loop, tables are updated in place
            inputs = [arrays.read(x, y.shape) for x, y in zip(own, traced.in_avals, strict=True)]
            arrays.assign(made, walk(traced, inputs))
        one_by_one("written", copy_out)

    return build(write), traced.out_avals


def run(kernel, shapes, arguments, groups=1):
    """The arguments have a row for each lane of the kernel."""
    memory = {f"in {i}": np.ascontiguousarray(x) for i, x in enumerate(arguments)}
    rows = len(arguments[0])
    memory |= {f"out {i}": np.zeros((rows, *x.shape), x.dtype) for i, x in enumerate(shapes)}
    memory |= {name: np.zeros(groups, np.int32) for name in ("read", "written")}
    memory = kernel(kernel.start(memory, groups), groups)
    return [np.asarray(memory[f"out {i}"]) for i in range(len(shapes))]


def on_cpu(function, *arguments, targets=("host",)):
    """Yield the results for each target."""
    program, shapes = program_of(function, *arguments)
    for target in targets:
        kernel, count = cpu.CpuKernel(program, RUNNABLE[target]), len(arguments[0])
        rows = [np.arange(i, i + kernel.lanes) % count for i in range(0, count, kernel.lanes)]
        parts = [run(kernel, shapes, [x[own] for x in arguments]) for own in rows]
        yield [np.concatenate(results)[:count] for results in zip(*parts, strict=True)]
