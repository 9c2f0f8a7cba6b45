"""Steers XLA's CPU compiler towards one tight loop with vector instructions.

Left alone, it launches a kernel for each group of operations at each step, and recomputes shared
values in every group that uses them. The hints here change the speed and never the result.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata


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
