"""Cuts the work into jobs, and spreads them over cores and devices."""

import functools
import itertools
import logging
import queue
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import jax

from jaxsurv._core import machine
from jaxsurv._engine.blocks import Block, Job, Record, Runner, Work
from jaxsurv._engine.jax_options import JaxOptions
from jaxsurv._engine.layout import blocks_at_once
from jaxsurv._engine.program import Program

_log = logging.getLogger("jaxsurv")


def default_devices() -> list[Any]:
    """Return the device that the user has made JAX's default, or else all local ones."""
    chosen = jax.default_device.value
    if isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return jax.local_devices() if chosen is None else [chosen]


def suits_wide_batches(device: Any) -> bool:
    return device.platform != "cpu"


def has_gpu_kernel(device: Any) -> bool:
    """Tell whether a device can run a whole loop over time as one kernel."""
    if device.platform != "gpu":
        return False
    try:
        from jaxsurv._compiler import mosaic  # slow to import
    except (ImportError, AttributeError) as reason:  # Mosaic GPU is experimental, and may move
        _log.info("steps run as several kernels, because of: %s", reason)
        return False
    return mosaic.runs_on(device)


@functools.lru_cache(maxsize=1)
def _threads_on(cores: frozenset[int]) -> ThreadPoolExecutor:
    """Keep threads, which are slow to start, for as long as the cores they inherit are right."""
    return ThreadPoolExecutor(sys.maxsize, "jaxsurv")  # it starts one only if none is idle


def workers_on(devices: Sequence[Any]) -> list[Any]:
    """Return a device for each thread. A GPU gets two, so that host work overlaps with kernels."""
    if suits_wide_batches(devices[0]):
        return list(devices) * 2
    threads = max(machine.core_count(), len(devices))
    return list(itertools.islice(itertools.cycle(devices), threads))


def cut_into_blocks(programs: Sequence[Program], lives: int, workers: int) -> list[Block]:
    """Cut each setting's lives into whole tiles, and into enough blocks to keep workers even."""
    blocks = []
    for setting, program in enumerate(programs):
        lanes, capacity = program.layout.lanes, program.layout.capacity
        tiles, parts = -(-lives // lanes), -(-lives // capacity)
        if len(programs) < 8 * workers:
            parts = min(tiles, -(-parts // workers) * workers)
        edges = [min(lives, tiles * part // parts * lanes) for part in range(parts + 1)]
        blocks += [Block(setting, start, stop) for start, stop in itertools.pairwise(edges)]
    return blocks


def group_into_jobs(
    programs: Sequence[Program], blocks: Sequence[Block], workers: Sequence[Any]
) -> list[Job]:
    """Give each block a job of its own on a CPU, and pack many into one on a GPU."""
    by_program = defaultdict(list)
    for block in blocks:
        by_program[programs[block.setting]].append(block)
    queues = []
    for program, own in by_program.items():
        width = 1
        if program.options.wide:
            share = -(-len(own) // len(set(workers)))
            width = blocks_at_once(program.block_bytes, workers[0], share, program.pads_cheaply)
        queues.append([Job(program, own[i : i + width], width) for i in range(0, len(own), width)])
    # The first job of each program goes early, so that threads compile side by side.
    return [jobs[0] for jobs in queues] + [job for jobs in queues for job in jobs[1:]]


def run_jobs(
    work: Work,
    jobs: Sequence[Job],
    workers: Sequence[Any],
    deliver: Callable[[Block, Record], None],
    report: Callable[[int], None],
    check: Callable[[], None],
) -> None:
    """Run jobs from a pool of threads.

    `deliver` and `report` are never called at the same time. `check` is called twice a second, and
    stops the jobs if it raises an error.
    """
    waiting: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
    workers = workers[: len(jobs)]
    for job in [*jobs, *[None] * len(workers)]:
        waiting.put(job)
    stop, lock, options = threading.Event(), threading.Lock(), JaxOptions.current()

    def report_in_turn(steps: int) -> None:
        with lock:
            report(steps)

    def serve(device: Any) -> None:
        with jax.default_device(device), options.applied():
            for job in iter(waiting.get, None):
                records = Runner(work, job, report_in_turn, stop).run(device)
                with lock:
                    for block, record in zip(job.blocks, records, strict=True):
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
