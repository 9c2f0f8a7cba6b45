"""Runs a function of scalars and flat buffers as one GPU kernel, through JAX's Mosaic GPU.

XLA launches several kernels for each turn of a loop. Here the loop is inside the kernel.
"""

import functools
import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.mosaic import gpu as mgpu
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import arith, memref, scf
from jax.interpreters import mlir

from jaxsurv._compiler import instructions
from jaxsurv._compiler.values import Row, UnsupportedError, literal, read_at, written

GROUP = 128  # threads that are scheduled together

_log = logging.getLogger("jaxsurv")


def for_each_thread(function: Callable[..., Any], threads: int, given: Any, buffers: Any) -> Any:
    """Apply `buffers = function(thread, given, buffers)` for all thread numbers at once.

    Buffers are changed in place, so each thread must keep to cells of its own, and must not read
    a buffer again once it has made a newer version of it.
    """
    traced = jax.make_jaxpr(function)(np.uint32(0), given, buffers)
    inputs = [*map(jnp.asarray, traced.consts), *jax.tree.leaves(given)]
    changed = jax.tree.leaves(buffers)
    group = math.gcd(threads, GROUP)

    def kernel(context: Any, *references: Any) -> None:
        first = arith.muli(mgpu.utils.block_idx(), instructions.constant(np.uint32(group)))
        values = [x if x.type.shape else memref.load(x, []) for x in references[:-1]]
        constants = len(traced.consts)
        thread = arith.addi(first, mgpu.utils.thread_idx())
        _emit(traced.jaxpr, values[:constants], [thread, *values[constants:]])

    with mlir.make_ir_context(), ir.Location.unknown():
        launch = mgpu.as_gpu_kernel(
            kernel,
            grid=(threads // group, 1, 1),
            block=(group, 1, 1),
            in_shape=[jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs],
            out_shape=(),
            inout_shape=[jax.ShapeDtypeStruct(x.shape, x.dtype) for x in changed],
            smem_scratch_shape=(),
        )
    return jax.tree.unflatten(jax.tree.structure(buffers), launch(*inputs, *changed))


@functools.cache
def runs_on(device: Any) -> bool:
    """Try a small kernel: which cards Mosaic GPU serves changes with the version of JAX."""

    def square_root(thread: Array, given: Array, roots: Array) -> Array:
        return written(roots, [Row(thread, [jnp.sqrt(read_at(given, thread[None]))])])

    numbers = np.arange(GROUP, dtype=np.float32)
    try:
        with jax.default_device(device):
            roots = for_each_thread(square_root, GROUP, numbers**2, 0 * numbers)
        return np.allclose(roots, numbers)
    except Exception as reason:
        _log.info("this device runs a step as several kernels, because of: %s", reason)
        return False


def _emit(jaxpr: Any, constants: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    """Write the instructions of a traced function, and return its results."""
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def value_of(atom: Any) -> Any:
        return instructions.constant(literal(atom)) if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        results = _emit_one(equation, [value_of(atom) for atom in equation.invars])
        known |= zip(equation.outvars, results, strict=True)
    return [value_of(atom) for atom in jaxpr.outvars]


def _call(function: ClosedJaxpr, arguments: Sequence[Any]) -> list[Any]:
    return _emit(function.jaxpr, [instructions.constant(x) for x in function.consts], arguments)


def _emit_one(equation: JaxprEqn, inputs: list[Any]) -> list[Any]:
    name, params = equation.primitive.name, equation.params
    match name:
        case "jit":
            return _call(params["jaxpr"], inputs)
        case "while":
            return _emit_loop(inputs, **params)
        case "gather":
            return [memref.load(inputs[0], [_index(inputs[1])])]
        case "dynamic_update_slice":
            memref.store(inputs[1], inputs[0], [_index(inputs[2])])
            return inputs[:1]
    if equation.outvars[0].aval.size != 1:  # type: ignore[attr-defined]
        raise UnsupportedError(f"{name} on an array")
    operands = [atom.aval for atom in equation.invars]
    if name in instructions.IN_SIMPLER_TERMS:
        simpler = functools.partial(instructions.IN_SIMPLER_TERMS[name], **params)
        return _call(jax.make_jaxpr(simpler)(*operands), inputs)
    return [instructions.apply(name, inputs, operands[-1], equation.outvars[0].aval, params)]


def _index(address: Any) -> Any:
    return arith.index_castui(ir.IndexType.get(), address)


def _emit_loop(
    inputs: list[Any],
    cond_jaxpr: ClosedJaxpr,
    body_jaxpr: ClosedJaxpr,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Any]:
    for_test, for_body = inputs[:cond_nconsts], inputs[cond_nconsts:][:body_nconsts]
    carried = inputs[cond_nconsts + body_nconsts :]
    moving = [i for i, x in enumerate(carried) if not isinstance(x.type, ir.MemRefType)]
    types = [carried[i].type for i in moving]

    def with_buffers(scalars: Any) -> list[Any]:
        return list((dict(enumerate(carried)) | dict(zip(moving, scalars, strict=True))).values())

    loop = scf.WhileOp(types, [carried[i] for i in moving])
    test, body = loop.before.blocks.append(*types), loop.after.blocks.append(*types)
    with ir.InsertionPoint(test):
        (holds,) = _call(cond_jaxpr, for_test + with_buffers(test.arguments))
        scf.condition(holds, list(test.arguments))
    with ir.InsertionPoint(body):
        results = _call(body_jaxpr, for_body + with_buffers(body.arguments))
        scf.yield_([results[i] for i in moving])
    return with_buffers(loop.results)
