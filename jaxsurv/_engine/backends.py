"""Chooses each setting's back end, and keeps those that have been compiled."""

import functools
import logging
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._core.built_in import standard_promotion
from jaxsurv._engine.jax_backend import JaxBackend
from jaxsurv._engine.jax_options import JaxOptions
from jaxsurv._engine.kernel_backend import KernelBackend
from jaxsurv._engine.tracing import TracedLife
from jaxsurv._engine.work import Backend, Work
from jaxsurv._life.life import Setting

NAMES = ("auto", "jax", "kernel")

_log = logging.getLogger("jaxsurv")


class _Form(NamedTuple):
    """A setting without its numbers, but for which leaves hold only numbers of states."""

    structure: Any
    shapes: tuple[Hashable, ...]
    holds_states: tuple[bool, ...]


def backends_for(work: Work, name: str, tables: bool, device: Any) -> list[Backend]:
    """Return each setting's back end. One is built anew only if it would compute something else."""
    options, checked = JaxOptions.current(), {}

    def holds_states(leaf: jax.Array, n_states: int) -> bool:
        if (id(leaf), n_states) not in checked:
            values = np.asarray(leaf)
            checked[id(leaf), n_states] = (
                values.min(initial=0) == 0 and values.max(initial=0) < n_states
            )
        return bool(checked[id(leaf), n_states])

    def form_of(setting: Setting) -> _Form:
        leaves, structure = jax.tree.flatten(setting)
        shapes, n_states = (
            tuple([(leaf.shape, leaf.dtype) for leaf in leaves]),
            setting.env.n_states,
        )
        states = [
            bool(shape) and dtype == np.int32 and holds_states(leaf, n_states)
            for leaf, (shape, dtype) in zip(leaves, shapes, strict=True)
        ]
        return _Form(structure, shapes, tuple(states))

    @functools.cache
    def backend(form: _Form) -> Backend:
        setting = form.structure.unflatten(jax.ShapeDtypeStruct(*leaf) for leaf in form.shapes)
        with jax.disable_jit(False):
            life = TracedLife.of(setting, tables)
            if name != "jax":
                kernel = _kernel(life, form.holds_states, device, options)
                reason = (
                    kernel if isinstance(kernel, str) else name == "auto" and _why_slower(kernel)
                )
                if not reason:
                    return kernel
                what = f"{type(setting.agent).__name__} in {type(setting.env).__name__}"
                if name == "kernel":
                    raise ValueError(f"{what} cannot run as a kernel, because of {reason}")
                _log.info("%s runs on the jax back end, because of %s", what, reason)
            return _jax(life, device, work.trace, options)

    return [backend(form_of(setting)) for setting in work.settings]


def _why_slower(kernel: KernelBackend) -> str:
    return ""


@functools.lru_cache(maxsize=64)
@standard_promotion()
def _kernel(
    life: TracedLife, holds_states: Sequence[bool], device: Any, options: JaxOptions
) -> KernelBackend | str:
    """Return the kernel back end, or why there can be none."""
    if options.debugging:
        return "JAX's debugging options"
    try:
        return KernelBackend(life, holds_states, device)
    except UnsupportedError as reason:
        return str(reason)


@functools.lru_cache(maxsize=64)
def _jax(life: TracedLife, device: Any, trace: bool, options: JaxOptions) -> JaxBackend:
    return JaxBackend(life, device, trace, options.debugging)
