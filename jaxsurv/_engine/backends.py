"""Chooses each setting's back end, and keeps those that have been compiled."""

import functools
import logging
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import jax

from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._core.built_in import standard_promotion
from jaxsurv._engine.jax_backend import JaxBackend
from jaxsurv._engine.jax_options import JaxOptions
from jaxsurv._engine.kernel_backend import KernelBackend, facts_about
from jaxsurv._engine.kernel_loop import Facts
from jaxsurv._engine.tracing import TracedLife, form_of, traced
from jaxsurv._engine.work import Backend, Work
from jaxsurv._life.life import Setting

NAMES = ("auto", "jax", "kernel")

_log = logging.getLogger("jaxsurv")


def backends_for(work: Work, name: str, tables: bool, device: Any) -> list[Backend]:
    """Return each setting's back end. One is built anew only if it would compute something else."""
    alike: dict[Hashable, list[int]] = defaultdict(list)
    for number, setting in enumerate(work.settings):
        alike[form_of(setting)].append(number)
    chosen: dict[int, Backend] = {}
    for numbers in alike.values():
        settings = [work.settings[number] for number in numbers]
        chosen |= dict.fromkeys(numbers, _choose(name, settings, tables, work.trace, device))
    return [chosen[number] for number in range(len(work.settings))]


def _choose(name: str, settings: list[Setting], tables: bool, trace: bool, device: Any) -> Backend:
    """Return the back end for settings that differ only in their numbers."""
    first, options = settings[0], JaxOptions.current()
    with jax.disable_jit(False):
        life = traced(first, tables, options)
        if name != "jax":
            kernel = _kernel(life, facts_about(settings), device, trace, options)
            reason = kernel if isinstance(kernel, str) else name == "auto" and _why_slower(kernel)
            if not isinstance(kernel, str) and not reason:
                return kernel
            what = f"{type(first.agent).__name__} in {type(first.env).__name__}"
            if name == "kernel":
                raise ValueError(f"{what} cannot run as a kernel, because of {reason}")
            _log.info("%s runs on the jax back end, because of %s", what, reason)
    return _jax(life, device, trace, options)


def _why_slower(kernel: KernelBackend) -> str:
    return ""


@functools.lru_cache(maxsize=64)
@standard_promotion()
def _kernel(
    life: TracedLife, facts: Facts, device: Any, trace: bool, options: JaxOptions
) -> KernelBackend | str:
    """Return the kernel back end, or why there can be none."""
    if options.debugging:
        return "JAX's debugging options"
    try:
        return KernelBackend(life, facts, device, trace)
    except UnsupportedError as reason:
        return str(reason)


@functools.lru_cache(maxsize=64)
def _jax(life: TracedLife, device: Any, trace: bool, options: JaxOptions) -> JaxBackend:
    return JaxBackend(life, device, trace, options.debugging)
