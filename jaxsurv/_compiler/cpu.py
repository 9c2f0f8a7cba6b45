"""Compiles a program for a CPU through llvmlite, and runs it on NumPy's arrays."""

import ctypes
import functools
import itertools
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from jaxsurv._compiler.llvm_ir import Writer
from jaxsurv._compiler.llvm_memory import Memory
from jaxsurv._compiler.program import Load, Program, Region, Statement, Store
from jaxsurv._compiler.scalars import Scalar

_LANES = {4: 16, 8: 16, 16: 32}  # by the width of a vector: as many as the registers allow
_MOST_SCRATCH = 2**28  # bytes for all lanes, unless one alone needs more
_ALIGNMENT = 64
_HAS_JITLINK = sys.platform != "win32"  # LLVM's newer linker, which keeps constants near the code

# XLA flushes denormal numbers to zero, and they are slow. Each entry has the IR that reads the
# control register into %old, that sets its bits for flushing, and that restores it.
_FLUSH_DENORMALS = {
    "x86_64": (
        """%control = alloca i32
        call void @llvm.x86.sse.stmxcsr(ptr %control)
        %old = load i32, ptr %control
        %new = or i32 %old, 32832
        store i32 %new, ptr %control
        call void @llvm.x86.sse.ldmxcsr(ptr %control)""",
        """store i32 %old, ptr %control
        call void @llvm.x86.sse.ldmxcsr(ptr %control)""",
        """declare void @llvm.x86.sse.stmxcsr(ptr)
        declare void @llvm.x86.sse.ldmxcsr(ptr)""",
    ),
    "aarch64": (
        """%old = call i64 @llvm.aarch64.get.fpcr()
        %new = or i64 %old, 16777216
        call void @llvm.aarch64.set.fpcr(i64 %new)""",
        "call void @llvm.aarch64.set.fpcr(i64 %old)",
        """declare i64 @llvm.aarch64.get.fpcr()
        declare void @llvm.aarch64.set.fpcr(i64)""",
    ),
}
_library_numbers = itertools.count()


class Target(NamedTuple):
    """A kind of CPU, in LLVM's terms."""

    triple: str
    cpu: str
    features: str

    @property
    def width(self) -> int:
        """How many float32s a vector register holds."""
        features = self.features.split(",")
        return 16 if "+avx512f" in features else 8 if "+avx2" in features else 4

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(self.triple)
        model = "small" if _HAS_JITLINK else "large"  # which takes a twentieth more time
        return target.create_target_machine(self.cpu, self.features, 2, "pic", model, jit=True)


@functools.cache
def host() -> Target:
    return Target(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )


class CpuKernel:
    """A program as one function, which runs a group of `lanes` lanes in the calling thread."""

    def __init__(self, program: Program, target: Target | None = None) -> None:
        self._target, self._constants = target or host(), program.constants
        lanes = _LANES[self._target.width] if program.is_light else self._target.width
        while lanes > 1 and lanes * program.private_bytes > _MOST_SCRATCH:
            lanes = min(lanes // 2, self._target.width)
        self.lanes, width = lanes, min(lanes, self._target.width)
        self._writer = Writer(width, lanes // width)
        self._memory = Memory(self._writer, program.kernel)
        self._writer.known[program.group] = "0"
        self._write(program.kernel.body)
        self._library: llvm.ResourceTracker | None = None
        self._compiling = threading.Lock()

    def _write(self, statements: Sequence[Statement]) -> None:
        writer = self._writer
        for statement in statements:
            match statement:
                case Scalar():
                    writer.compute(statement)
                case Load(address, targets):
                    writer.known.update(
                        zip(targets, self._memory.load(address, len(targets)), strict=True)
                    )
                case Store(address, values):
                    self._memory.store(address, [writer.value(x) for x in values])
                case Region():
                    with writer.scope():
                        self._write_region(statement)

    def _write_region(self, region: Region) -> None:
        if region.kind == "all_lanes":
            return self._write(region.body)
        writer = self._writer
        counter = "lane" if region.kind == "each_lane" else region.counter
        with writer.when(region) if counter is None else writer.loop(counter, region.condition):
            self._write(region.body)

    @property
    def llvm_ir(self) -> str:
        architecture = self._target.triple.partition("-")[0].replace("arm64", "aarch64")
        before, after, declarations = _FLUSH_DENORMALS.get(architecture, ("", "", ""))
        writer = self._writer
        parameters = "ptr noalias %arguments, ptr noalias align 64 %scratch"
        head = f'define void @kernel({parameters}) nounwind alignstack(64) "no-builtins" {{'
        body = [*writer.entry, before, *writer.lines, after, "ret void"]
        return "\n".join([declarations, *sorted(writer.declarations), head, *body, "}"])

    def optimized(self) -> llvm.ModuleRef:
        """Little is left to do, as the scalar form is simplified and its order is deliberate."""
        machine = self._target.machine()
        module = llvm.parse_assembly(self.llvm_ir, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return module

    def compiled(self) -> Callable[[object, int], None]:
        with self._compiling:
            if self._library is None:
                code = self._target.machine().emit_object(self.optimized())
                library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
                name = f"kernel{next(_library_numbers)}"
                self._library = library.export_symbol("kernel").link(_linker(), name)
        return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(self._library["kernel"])

    def start(self, arguments: Mapping[str, np.ndarray], groups: int) -> dict[str, np.ndarray]:
        """Return the memory for a run: its arguments, and its lanes' private buffers as zeros."""
        assert groups == 1
        self.compiled()
        scratch = np.zeros(self._memory.scratch_bytes + _ALIGNMENT, np.uint8)
        scratch = scratch[-scratch.ctypes.data % _ALIGNMENT :]
        return {**arguments, **self._constants, "scratch": scratch}

    def __call__(self, memory: dict[str, np.ndarray], groups: int) -> dict[str, np.ndarray]:
        """Run the program once, in place. Other Python threads go on meanwhile."""
        pointers = []
        for buffer in self._memory.arguments:
            array = memory[buffer.name]
            assert array.dtype == buffer.dtype, buffer.name
            assert array.flags.c_contiguous, buffer.name
            assert array.size >= buffer.size, buffer.name
            pointers.append(array.ctypes.data)
        self.compiled()((ctypes.c_void_p * len(pointers))(*pointers), memory["scratch"].ctypes.data)
        return memory


@functools.cache
def _linker() -> llvm.LLJIT:
    return llvm.create_lljit_compiler(host().machine(), use_jit_link=_HAS_JITLINK)
