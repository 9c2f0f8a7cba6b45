"""Fresh memory costs more than a short run does, so the last few small pools are used again."""

import threading
from collections import deque
from typing import Any

from jaxsurv._engine.program import Program
from jaxsurv._engine.spans import Slot

_LARGEST_KEPT = 2**25  # bytes

_spare: deque[tuple[Any, Slot]] = deque(maxlen=8)
_lock = threading.Lock()


def take(program: Program, width: int, device: Any) -> Slot:
    with _lock:
        for position, (key, pool) in enumerate(_spare):
            if key == (program, width, device):
                del _spare[position]
                return pool
    return program.empty((*(width,) * program.options.wide, program.layout.capacity))


def give_back(pool: Slot, program: Program, width: int, device: Any) -> None:
    if program.life_bytes * program.layout.capacity * width <= _LARGEST_KEPT:
        with _lock:
            _spare.append(((program, width, device), pool))
