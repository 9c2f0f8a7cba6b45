"""Chooses each setting's back end, and keeps those that have been compiled."""

import functools
import logging
from collections import defaultdict

import jax

from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._core.built_in import standard_promotion
from jaxsurv._engine.jax_backend import JaxBackend
from jaxsurv._engine.jax_options import JaxOptions
from jaxsurv._engine.kernel_backend import KernelBackend, facts_about
from jaxsurv._engine.kernel_loop import Facts
from jaxsurv._engine.tracing import Form, TracedLife, form_of, traced
from jaxsurv._engine.work import Backend, Work
from jaxsurv._life.life import Setting

NAMES = ("auto", "jax", "kernel")

_MOST_MULTIPLICATIONS = 2**17
_log = logging.getLogger("jaxsurv")


def backends_for(work: Work, name: str, tables: bool, platform: str) -> list[Backend]:
    """Return each setting's back end. One is built anew only if it would compute something else."""
    alike: dict[Form, list[int]] = defaultdict(list)
    for number, setting in enumerate(work.settings):
        alike[form_of(setting)].append(number)
    chosen: dict[int, Backend] = {}
    for numbers in alike.values():
        settings = [work.settings[number] for number in numbers]
        chosen |= dict.fromkeys(numbers, _choose(work, settings, name, tables, platform))
    return [chosen[number] for number in range(len(work.settings))]


def _choose(work: Work, settings: list[Setting], name: str, tables: bool, platform: str) -> Backend:
    """Return the back end for settings that differ only in their numbers."""
    options = JaxOptions.current()
    with jax.disable_jit(False):
        life = traced(settings[0], tables, options)
    reference = _jax(life, platform, work.trace, options)
    if name == "jax":
        return reference
    reason = "JAX's debugging options" if options.debugging else None
    if name == "auto":
        reason = reason or _why_slower(life)
    if not reason:
        kernel = _kernel(life, facts_about(settings), platform, work.trace, options)
        if isinstance(kernel, str):
            reason = kernel
        elif not (reason := kernel.fault(reference, settings[0], work)):
            return kernel
    agent = type(settings[0].agent).__name__
    if name == "kernel":
        raise ValueError(f"{agent} cannot run as a kernel here, because of {reason}")
    _log.info("%s runs on the jax back end, because of %s", agent, reason)
    return reference


def _why_slower(life: TracedLife) -> str | None:
    """A kernel compiles faster than XLA does, and runs faster but for these two cases.

    The number of lives plays no part, or a life's rounding would depend on its company.
    """
    if life.multiplications > _MOST_MULTIPLICATIONS:
        return f"matrix products of {life.multiplications:,} multiplications a step"
    return "a rule of its own for vmap" if "custom_vmap_call" in life.primitives else None


@functools.lru_cache(maxsize=64)
@standard_promotion()
def _kernel(
    life: TracedLife, facts: Facts, platform: str, trace: bool, options: JaxOptions
) -> KernelBackend | str:
    """Return the kernel back end, or why there can be none."""
    kind: type[KernelBackend] = KernelBackend
    if platform != "cpu":
        try:  # Mosaic GPU is slow to import, and experimental, so it may move
            from jaxsurv._engine.gpu_kernel_backend import GpuKernelBackend
        except (ImportError, AttributeError) as error:
            return f"this JAX's Mosaic GPU: {error}"
        kind = GpuKernelBackend
    try:
        return kind(life, facts, trace)
    except UnsupportedError as reason:
        return str(reason)


@functools.lru_cache(maxsize=64)
def _jax(life: TracedLife, platform: str, trace: bool, options: JaxOptions) -> JaxBackend:
    return JaxBackend(life, platform == "cpu", trace, options.debugging)
