"""Timing on a noisy machine: contenders take turns, and are compared by medians."""

import platform
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxsurv._compiler import cpu
from jaxsurv._engine import scheduler


def machine() -> str:
    devices = jax.local_devices()
    cores = len(scheduler.workers_on(jax.devices("cpu")))
    cards = "" if devices[0].platform == "cpu" else f"{len(devices)} x {devices[0].device_kind}, "
    software = f"Python {platform.python_version()}, JAX {jax.__version__}"
    target = cpu.host()
    return f"{cards}{cores} cores of {target.cpu} ({target.width} floats a vector), {software}"


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = jax.block_until_ready(function())
    return time.perf_counter() - began, result


def rates(contenders: dict[str, Callable[[], float]], repeats: int) -> dict[str, np.ndarray]:
    """Return each contender's work a second in each turn. A contender returns the work it did."""
    for contender in contenders.values():
        timed(contender)
    turns = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            time.sleep(0.05)  # Numba's threads spin for a while after their work
            seconds, work = timed(contender)
            turns[name].append(float(work) / seconds)
    return {name: np.array(values) for name, values in turns.items()}


def report(title: str, measured: dict[str, np.ndarray], unit: str = "live steps") -> None:
    """Print median rates, and the first contender's lead over each of the others."""
    (first, ours), *_ = measured.items()
    print(title)
    for name, theirs in measured.items():
        low, lead, high = np.quantile(ours / theirs, [0, 0.5, 1])
        ratio = (
            "" if theirs is ours else f"   {first} leads by {lead:.2f} ({low:.2f} to {high:.2f})"
        )
        print(f"  {name:10} {np.median(theirs):14,.0f} {unit} a second{ratio}", flush=True)
