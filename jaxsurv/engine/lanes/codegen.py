"""Steers XLA's CPU compiler towards one tight loop with vector instructions.

Left alone, it launches a kernel for each group of operations at each step, and recomputes shared
values in every group that uses them. The hints here change the speed and never the result.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var

from jaxsurv.engine.lanes.values import Write, literal, read_at

_LONGEST_LOOP = 60  # operations; a longer chain leaves the core waiting on its own results

_WORTH_STORING = 6  # operations saved, above which a store and a load are cheaper
_WRITES_UNROLLED = 96


def compiler_options(one_kernel: bool) -> dict[str, Any]:
    """Return XLA's options for a CPU program, which has one core to itself."""
    # A routine inside the routine that `as_one_kernel` asks for would undo it.
    skipped = ["cpu-parallel-task-assigner"] + ["small-while-loop-hoisting"] * one_kernel
    return {"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": ",".join(skipped)}


def apart(function: Callable[..., Any], **hints: str) -> Callable[..., Any]:
    """Keep XLA from merging a function with its surroundings.

    Every access to a large buffer needs this inside `as_one_kernel`: JAX 0.12 otherwise sees work
    to spread over threads, and declines to build the routine.
    """

    def call(*arguments: Any) -> Any:
        (first, *rest), structure = jax.tree.flatten(jax.jit(function)(*arguments))
        # A hint on one result marks the call alone, and not the operations within.
        marked = set_xla_metadata(first, inlineable="false", **hints)
        return jax.tree.unflatten(structure, [marked, *rest])

    return call


def as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function, loops included, to a single routine. It must hold no scatter."""
    # XLA aborts on such a routine if it ignores an argument, so this one hands them all on.
    return apart(apart(function), xla_cpu_small_call="true")


@apart
def stored(value: Array) -> Array:
    """Have a value computed once and kept."""
    return value


def _inputs(equation: JaxprEqn) -> list[Var]:
    return [atom for atom in equation.invars if not isinstance(atom, Literal)]


def _is_read(equation: JaxprEqn) -> bool:
    return equation.primitive.name == "gather"


def _changes_type(equation: JaxprEqn) -> bool:
    """Tell where a stage ends, such as hashing, so that nothing else of it has to be stored."""
    return equation.primitive.name == "convert_element_type"


def _plan(function: ClosedJaxpr) -> tuple[list[JaxprEqn], set[Var]]:
    """Return the operations that the results need, and the values that are worth storing."""
    results = {atom for atom in function.jaxpr.outvars if not isinstance(atom, Literal)}
    loops: dict[Var, set[Var]] = {result: {result} for result in results}  # that use each value
    needed = []
    for equation in reversed(function.jaxpr.eqns):
        (value,) = equation.outvars
        if value in loops:
            needed.append(equation)
            ends_a_loop = len(loops[value]) > 1 or _is_read(equation)
            for source in _inputs(equation):
                loops.setdefault(source, set()).update({value} if ends_a_loop else loops[value])
    needed.reverse()

    keep: set[Var] = set()
    work: dict[Var, set[Var]] = {}  # what recomputing each value would take
    for equation in needed:
        (value,) = equation.outvars
        work[value] = {value}.union(*(work.get(source, ()) for source in _inputs(equation)))
        saved = len(work[value]) * (len(loops[value]) - 1)
        narrows = len(work[value]) > _LONGEST_LOOP and _changes_type(equation)
        if _is_read(equation) or saved > _WORTH_STORING or narrows:
            keep.add(value)
            del work[value]
    return needed, keep


def run_storing(function: ClosedJaxpr, *arguments: Array) -> tuple[list[Array], list[Array]]:
    """Run a scalar program, storing shared values. Return its results, and all that it read."""
    needed, keep = _plan(function)
    known: dict[Any, Any] = dict(zip(function.jaxpr.invars, arguments, strict=True))
    known |= zip(function.jaxpr.constvars, function.consts, strict=True)
    reads = []

    def value_of(atom: Any) -> Any:
        return literal(atom) if isinstance(atom, Literal) else known[atom]

    for equation in needed:
        (value,), inputs = equation.outvars, [value_of(atom) for atom in equation.invars]
        if _is_read(equation):
            known[value] = apart(read_at)(*inputs)
            reads.append(known[value])
        else:
            result = equation.primitive.bind(*inputs, **equation.params)
            known[value] = stored(result) if value in keep else result
    return [value_of(atom) for atom in function.jaxpr.outvars], reads


def write_in_a_loop(
    buffers: Sequence[Array], writes: Sequence[Sequence[Write]], after: Sequence[Array] = ()
) -> list[Array]:
    """Apply each buffer's writes lane by lane, in place, once the values `after` have been read."""
    if not any(writes):
        return list(buffers)
    writes = jax.tree.map(stored, writes)
    # XLA copies a buffer unless the writes depend on the reads, so make a 0 out of them all.
    first_lane = functools.reduce(
        lambda zero, read: lax.min(zero, read[0].astype(np.uint32)), after, stored(jnp.uint32(0))
    )

    vectors = jax.tree.leaves(writes)
    lanes = len(vectors[0])
    unrolled = _WRITES_UNROLLED if after else 1
    # At least two groups, or the loop and its dependence on the reads are optimised away.
    group = math.gcd(max(1, lanes // 2), 2 ** int(math.log2(max(1, unrolled // len(vectors)))))

    def write_group(carry: tuple[Array, list[Array]], _: None) -> tuple[Any, None]:
        lane, before = carry

        def part(vector: Array) -> Array:
            cut = lax.dynamic_slice(vector, [lane], [group], allow_negative_indices=False)
            return stored(cut) if group > 1 else cut

        written = [
            apart(_write_lanes)(buffer, jax.tree.map(part, own)) if own else buffer
            for buffer, own in zip(before, writes, strict=True)
        ]
        return (lane + group, written), None

    start: Any = (first_lane, list(buffers))
    return lax.scan(write_group, start, length=lanes // group)[0][1]


def _write_lanes(buffer: Array, writes: Sequence[Write]) -> Array:
    for lane, (at, value) in itertools.product(range(len(writes[0].at)), writes):
        start = lax.index_in_dim(at, lane, keepdims=False)
        update = lax.slice(value, [lane], [lane + 1])
        buffer = lax.dynamic_update_slice(buffer, update, [start], allow_negative_indices=False)
    return buffer
