"""The cores and memory that this process may use. A container or a Slurm job gets only some."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil


def own_cores() -> frozenset[int]:
    """Return the cores on which this thread may run."""
    has_affinity = hasattr(os, "sched_getaffinity")
    return frozenset(os.sched_getaffinity(0) if has_affinity else range(os.cpu_count() or 1))


def core_count() -> int:
    """Return how many threads can run at once."""
    return math.ceil(min(len(own_cores()), cpu_quota()))


@functools.cache
def cpu_quota(root: Path = Path("/")) -> float:
    """Return the cores' worth of time that Linux's control groups allow, or infinity."""
    quotas = [math.inf]
    for group in _groups(root, "cpu"):
        words = _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():  # and not "max" or -1
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


@functools.cache
def memory(root: Path = Path("/")) -> int:
    """Return the bytes of memory that the machine has, or that its control groups allow."""
    limits = [
        int(word)
        for group in _groups(root, "memory")
        for word in _words(group, "memory.max", "memory.limit_in_bytes")
        if word.isdigit()
    ]
    return min([psutil.virtual_memory().total, *limits])


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """Yield the folders of this process's control group, of version 1 or 2, and of those above."""
    for line in _words(root / "proc/self", "cgroup"):
        _, controllers, path = [*line.split(":", 2), "", ""][:3]
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / x for x in (own, *own.parents))


def _words(folder: Path, *names: str) -> list[str]:
    files = [folder / name for name in names if os.access(folder / name, os.R_OK)]
    return [word for file in files for word in file.read_text().split()]
