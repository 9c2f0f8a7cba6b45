"""Cuts the work into blocks, and spreads them over cores and devices."""

import functools
import itertools
import queue
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import Any

import jax

from jaxsurv._core import machine
from jaxsurv._core.integers import ceil_div
from jaxsurv._engine.jax_options import JaxOptions
from jaxsurv._engine.work import Backend, Block, Record, Report, Work

type Device = Any  # JAX has no stub for its class

_BLOCKS_A_CORE = 8  # so that the cores finish at nearly the same time
_FILLS = 16  # times that a block should fill its lanes, as they run part empty at its end


def default_devices() -> list[Device]:
    """Return the device that the user has made JAX's default, or else all local ones."""
    chosen = jax.default_device.value
    if isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return jax.local_devices() if chosen is None else [chosen]


def platform_of(devices: Sequence[Device]) -> str:
    return devices[0].platform


@functools.lru_cache(maxsize=1)
def _threads_on(cores: frozenset[int]) -> ThreadPoolExecutor:
    """Keep threads, which are slow to start, for as long as the cores they inherit are right."""
    return ThreadPoolExecutor(sys.maxsize, "jaxsurv")  # it starts one only if none is idle


def workers_on(devices: Sequence[Device]) -> list[Device]:
    """Return a device for each thread. A GPU gets two, so that host work overlaps with kernels."""
    if platform_of(devices) != "cpu":
        return list(devices) * 2
    threads = max(machine.core_count(), len(devices))
    return list(itertools.islice(itertools.cycle(devices), threads))


def cut_into_blocks(
    work: Work, backends: Sequence[Backend], workers: int, on_cpu: bool
) -> list[Block]:
    """Cut up settings of many lives, and join those of few, into enough blocks for the workers."""
    lives, by_backend = len(work.lives), defaultdict(list)
    for setting, backend in enumerate(backends):
        by_backend[backend].append(setting)
    queues = []
    for backend, own in by_backend.items():
        limits = backend.limits(work)
        units = ceil_div(lives, limits.multiple)
        parts, together = (
            ceil_div(units, limits.lives // limits.multiple),
            ceil_div(len(own), workers),
        )
        if on_cpu:
            if len(backends) < 2 * workers:
                parts = min(units, ceil_div(parts, workers) * workers)
            filling = ceil_div(_FILLS * limits.multiple, lives)
            together = min(together, max(filling, len(backends) // (_BLOCKS_A_CORE * workers)))
        together = min(together, limits.settings)
        edges = [min(lives, units * part // parts * limits.multiple) for part in range(parts + 1)]
        joined = [tuple(own[i : i + together]) for i in range(0, len(own), together)]
        queues.append([Block(x, *ends) for x in joined for ends in itertools.pairwise(edges)])
    # A back end's first block compiles it, so it goes ahead while other threads have work to do.
    ordered = [blocks[0] for blocks in queues[:workers]]
    for number, blocks in enumerate(queues):
        ordered += blocks[1:]
        if number + workers < len(queues):
            ordered.append(queues[number + workers][0])
    return ordered


def run_blocks(
    work: Work,
    backends: Sequence[Backend],
    blocks: Sequence[Block],
    workers: Sequence[Device],
    deliver: Callable[[Block, Record], None],
    report: Report,
    check: Callable[[], None],
) -> None:
    """Run blocks from a pool of threads.

    `deliver` and `report` are never called at the same time. `check` is called twice a second, and
    stops the work if it raises an error.
    """
    waiting: queue.SimpleQueue[Block | None] = queue.SimpleQueue()
    workers = workers[: len(blocks)]
    for block in [*blocks, *[None] * len(workers)]:
        waiting.put(block)
    stop, lock, options = threading.Event(), threading.Lock(), JaxOptions.current()

    def report_in_turn(steps: int) -> None:
        if stop.is_set():
            raise CancelledError
        with lock:
            report(steps)

    def serve(device: Device) -> None:
        with jax.default_device(device), options.applied():
            for block in iter(waiting.get, None):
                record = backends[block.settings[0]].run(work, block, report_in_turn)
                with lock:
                    deliver(block, record)

    threads = _threads_on(machine.own_cores())
    try:
        running = {threads.submit(serve, device) for device in workers}
        while running:  # with a timeout, as Windows would not otherwise notice Ctrl-C
            done, running = wait(running, timeout=0.5, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
            check()
    finally:
        stop.set()
