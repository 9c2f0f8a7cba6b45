"""Processes for a command whose parts each compile for long."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor

import jax
from tqdm.auto import tqdm

from jaxsurv._core import machine

_BYTES_A_PROCESS = 2**31


@contextlib.contextmanager
def process_pool() -> Iterator[Executor | None]:
    """Yield a pool that ends with the block, or None if a GPU or the machine allows only one."""
    count = min(machine.core_count(), machine.memory() // _BYTES_A_PROCESS)
    if count < 2 or jax.default_backend() != "cpu":
        yield None
        return
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent) as pool:
        try:
            yield pool
        except BaseException:
            pool.terminate_workers()
            raise


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end if it is killed."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a stopped process would leak
    threading.Thread(target=end_with_parent, daemon=True).start()
