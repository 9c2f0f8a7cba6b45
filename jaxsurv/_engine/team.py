"""Keeps the processes of `jax.distributed` in step. With one process it does nothing.

Messages go through the key-value store of JAX's coordinator. Unlike a collective operation, that
lets a process wait for as long as it takes, and learn meanwhile that another has failed.
"""

import atexit
import contextlib
import itertools
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import jax

from jaxsurv._core import processes

_MESSAGE_BYTES = 2**26
_LONGEST_PAUSE = 0.2  # seconds between two looks at the store
_MINUTES_TO_START = 24 * 60
_TERMINATED = "SIGTERM"

_calls = itertools.count()
_current: ContextVar[Team | None] = ContextVar("team", default=None)

# Handlers run last in, first out, and this one has to come before JAX's.
atexit.register(processes.announce_exit)


class Team:
    """The processes that take part in one call. Given no state of JAX's, this one alone."""

    def __init__(self, state: Any = None) -> None:
        self.index: int = state.process_id if state else 0
        self.size: int = state.num_processes if state else 1
        self._store = state and state.client
        self._prefix, self._round = f"jaxsurv/{next(_calls)}" if state else "", 0

    def gather(self, data: bytes = b"") -> list[bytes]:
        """Wait for all processes, and return what each has passed."""
        if self.size == 1:
            return [data]
        before, self._round = self._round, self._round + 1
        here, starts = f"{self._prefix}/{self._round}", range(0, len(data), _MESSAGE_BYTES)
        for part, start in enumerate(starts):
            message = data[start : start + _MESSAGE_BYTES]
            self._store.key_value_set_bytes(f"{here}/data/{self.index}/{part}", message)
        self._store.key_value_set(f"{here}/parts/{self.index}", str(len(starts)))
        parts = self._wait_for_all(f"{here}/parts/")
        self._store.key_value_delete(f"{self._prefix}/{before}/data/{self.index}/")
        read = self._store.key_value_try_get_bytes
        return [
            b"".join(read(f"{here}/data/{process}/{part}") for part in range(int(parts[process])))
            for process in range(self.size)
        ]

    def check(self) -> None:
        """Raise an error if another process has failed or exited."""
        if self.size > 1:
            self._raise_for(self._gone())

    def report_failure(self, reason: str) -> None:
        self._store.key_value_set(f"{self._prefix}/failed/{self.index}", reason, True)

    def _by_process(self, folder: str) -> dict[int, str]:
        entries = self._store.key_value_dir_get(folder)
        return {int(key.rpartition("/")[2]): value for key, value in entries}

    def _gone(self) -> dict[int, str]:
        exited = dict.fromkeys(self._by_process(processes.EXITED), "it has exited")
        failed = self._by_process(f"{self._prefix}/failed/")
        return failed or exited

    def _raise_for(self, gone: dict[int, str]) -> None:
        if _TERMINATED in gone.values():
            os.kill(os.getpid(), signal.SIGTERM)
        for process, reason in gone.items():
            raise processes.OtherProcessError(f"process {process} has stopped: {reason}")

    def _wait_for_all(self, folder: str) -> dict[int, str]:
        pause = 0.001
        while True:
            gone = self._gone()  # first, as a process may write its entry and then exit
            if len(entries := self._by_process(folder)) == self.size:
                return entries
            self._raise_for(gone)
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


@contextlib.contextmanager
def together() -> Iterator[Team]:
    """Run a block in all processes. All leave it when the last is done, or when one fails."""
    processes.check_not_forked()
    state, outer = processes.distributed_state(), _current.get()
    if outer or state is None:
        yield outer or Team()
        return
    team, processes.has_shared_work = Team(state), True
    token = _current.set(team)
    try:
        _start_jax()
        with _passing_sigterm_on(team):
            yield team
            team.gather()
    except processes.OtherProcessError:
        raise
    except BaseException as error:
        team.report_failure(f"{type(error).__name__}: {error}")
        raise
    finally:
        _current.reset(token)


def _start_jax() -> None:
    """Wait for the others' devices, however late they are, in a way that SIGTERM can end."""
    if threading.current_thread() is threading.main_thread():
        # JAX's preemption service has taken the signal, unknown to Python.
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
    for scope in ("local", "global"):
        jax.config.update(f"jax_cpu_get_{scope}_topology_timeout_minutes", _MINUTES_TO_START)
    jax.local_devices()


@contextlib.contextmanager
def _passing_sigterm_on(team: Team) -> Iterator[None]:
    def stop_all(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        try:
            team.report_failure(_TERMINATED)
        finally:
            signal.raise_signal(signal.SIGTERM)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, stop_all)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
