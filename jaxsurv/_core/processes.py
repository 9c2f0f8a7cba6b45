"""What has to happen when a process forks or exits. Importing this does not import JAX.

JAX has no public way to ask whether it has started, nor to reach its coordination service.
"""

import atexit
import contextlib
import os
import sys
import time
from typing import Any

EXITED = "jaxsurv/exited/"

_forked_from_jax = False
has_shared_work = False  # then every process will say when it exits


class OtherProcessError(RuntimeError):
    """Another process of a distributed run has failed."""


def check_not_forked() -> None:
    """Refuse to wait for JAX's threads, which a fork leaves behind."""
    if _forked_from_jax:
        raise RuntimeError(
            "this process was forked after JAX had started, and JAX would hang in it. Start "
            'processes with "spawn": multiprocessing.get_context("spawn"), or context="spawn" '
            "for Gymnasium's AsyncVectorEnv"
        )


def distributed_state() -> Any:
    """Return the state of `jax.distributed`, or None unless there are several processes."""
    module = sys.modules.get("jax._src.distributed")
    state = module and module.global_state
    return state if state and state.client and state.num_processes > 1 else None


def announce_exit() -> None:
    """Tell the other processes not to wait for this one, and let them finish what they do.

    JAX's own barrier would keep them waiting after an error, and stop them after five minutes.
    """
    state = distributed_state()
    if state is None:
        return
    state.client.key_value_set(f"{EXITED}{state.process_id}", "yes", allow_overwrite=True)
    with contextlib.suppress(RuntimeError):
        sys.modules["jax"].local_devices()  # the others cannot start JAX until this one has
    if has_shared_work and not hasattr(sys, "last_exc"):
        while len(state.client.key_value_dir_get(EXITED)) < state.num_processes:
            time.sleep(0.1)


def _note_fork() -> None:
    global _forked_from_jax
    bridge = sys.modules.get("jax._src.xla_bridge")
    _forked_from_jax = bool(bridge and bridge._backends)


atexit.register(announce_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
