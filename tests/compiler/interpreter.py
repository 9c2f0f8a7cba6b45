"""Runs a GPU kernel's MLIR in Python, one thread after another, and checks every address."""

import math
import operator

import jax.numpy as jnp
import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import arith, func
from jax.interpreters import mlir
from scipy import special

from jaxsurv._compiler import gpu

ON_FLOATS = {
    "addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide,
    "negf": np.negative, "absf": np.abs, "roundeven": np.rint, "powf": np.power,
    "asinh": np.arcsinh, "atan2": np.arctan2, "erf": special.erf, "erfc": special.erfc,
    "round": lambda x: np.trunc(float(x) + math.copysign(0.5, x)),
    "fma": lambda x, y, z: np.longdouble(x) * np.longdouble(y) + np.longdouble(z),
    "extf": float, "truncf": float,
}  # fmt: skip
ON_INTEGERS = {
    "addi": operator.add, "subi": operator.sub, "muli": operator.mul, "andi": operator.and_,
    "ori": operator.or_, "xori": operator.xor, "shli": operator.lshift, "shrui": operator.rshift,
    "shrsi": operator.rshift, "maxsi": max, "maxui": max, "minsi": min, "minui": min,
    "divui": operator.floordiv, "remui": operator.mod, "ctpop": int.bit_count,
    "divsi": lambda x, y: abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1),
    "remsi": lambda x, y: abs(x) % abs(y) * (-1 if x < 0 else 1),
} | dict.fromkeys(["extsi", "extui", "trunci", "sitofp", "uitofp", "index_cast"], int)  # fmt: skip
SIGNED = ("shrsi", "maxsi", "minsi", "divsi", "remsi", "extsi", "sitofp", "index_cast")


def dtype_of(type_):
    """Integers are held unsigned."""
    name = str(type_).replace("index", "i64")
    return np.dtype(f"{name[0].replace('i', 'u')}{max(1, int(name[1:]) // 8)}")


def as_type(value, type_):
    if str(type_)[0] == "f":
        return dtype_of(type_).type(value)
    return int(value) % 2 ** (1 if str(type_) == "i1" else 8 * dtype_of(type_).itemsize)


def signed(value, type_):
    half = 2 ** (8 * dtype_of(type_).itemsize - 1)
    return (value + half) % (2 * half) - half


def compare(operation, name, x, y):
    kinds = arith.CmpFPredicate if name == "cmpf" else arith.CmpIPredicate
    test = kinds(operation.attributes["predicate"].value).name.lower()
    if test == "uno":
        return x != x or y != y
    if test[0] == "s":
        x, y = (signed(value, operation.operands[0].type) for value in (x, y))
    return getattr(operator, test[-2:])(x, y)


def computed(operation, name, xs):
    first = operation.operands[0].type if xs else None
    if name == "constant":
        return operation.attributes["value"].value
    if name in ("cmpf", "cmpi"):
        return compare(operation, name, *xs)
    if name == "select":
        return xs[1] if xs[0] else xs[2]
    if name == "bitcast":
        return np.array(xs[0], dtype_of(first)).view(dtype_of(operation.result.type))
    if name in ("fptosi", "fptoui"):
        return int(xs[0]) if abs(xs[0]) < 2.0**64 else 12345  # which is undefined
    if operation.name.startswith("math.") and name not in ON_FLOATS | ON_INTEGERS:
        return getattr(np, name)(*xs)
    if name in ON_FLOATS:
        return ON_FLOATS[name](*xs)
    return ON_INTEGERS[name](*(signed(x, first) if name in SIGNED else x for x in xs))


def run(block, arguments, known):
    known.update(zip(block.arguments, arguments, strict=True))
    for view in block.operations:
        operation = view.operation
        name, xs = operation.name.partition(".")[2], [known[x] for x in operation.operands]
        if name in ("yield", "condition", "return"):
            return xs
        if name == "if" and xs[0]:
            run(operation.regions[0].blocks[0], [], known)
        elif name == "while":
            turn, again = (region.blocks[0] for region in operation.regions)
            while (result := run(turn, xs, known))[0]:
                xs = run(again, result[1:], known)
        elif name == "alloca":
            known[operation.result] = np.zeros((), dtype_of(operation.result.type.element_type))
        elif name == "load":  # an index is never negative here, so NumPy checks both ends
            known[operation.result] = as_type(xs[0][*xs[1:]], operation.result.type)
        elif name == "store":
            xs[1][*xs[2:]] = xs[0]
        elif name != "if":
            known[operation.result] = as_type(computed(operation, name, xs), operation.result.type)
    return None


def on_each_thread(write, threads, inputs, changed):
    arrays = [np.array(x) for x in (*inputs, *changed)]
    with mlir.make_ir_context(), ir.Location.unknown(), np.errstate(all="ignore"):
        module, types = ir.Module.create(), [gpu._type(x.dtype) for x in arrays]
        references = [ir.MemRefType.get(x.shape, y) for x, y in zip(arrays, types, strict=True)]
        with ir.InsertionPoint(module.body):

            @func.FuncOp.from_py_func(gpu._type(np.dtype("int32")), *references)
            def kernel(thread, *references):
                write(thread, references)

        module.operation.verify()
        views = [x.view(dtype_of(type_)) for x, type_ in zip(arrays, types, strict=True)]
        for thread in range(threads):
            run(module.body.operations[0].regions[0].blocks[0], [thread, *views], {})
    return [jnp.asarray(x) for x in arrays[len(inputs) :]]


def stand_in_for_the_gpu(monkeypatch):
    monkeypatch.setattr(gpu, "on_each_thread", on_each_thread)
    monkeypatch.setattr(gpu.GpuKernel, "launch", property(lambda self: self._launch))
