import math

import psutil
import pytest

from jaxsurv._core import machine

VERSION_2 = {
    "proc/self/cgroup": "0::/slurm/job_1/task",
    "sys/fs/cgroup/slurm/job_1/memory.max": "1000000",
    "sys/fs/cgroup/slurm/job_1/task/memory.max": "max",
    "sys/fs/cgroup/slurm/cpu.max": "150000 100000",
    "sys/fs/cgroup/slurm/job_1/task/cpu.max": "max 100000",
}
VERSION_1 = {  # in a container, whose own group is mounted as the root
    "proc/self/cgroup": "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000000",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "75000",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "50000",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_the_tightest_control_group_sets_the_limits(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (machine.memory(tmp_path), machine.cpu_quota(tmp_path)) == (1_000_000, 1.5)


def test_without_control_groups_the_machine_is_the_limit(tmp_path):
    assert machine.memory(tmp_path) == psutil.virtual_memory().total
    assert machine.cpu_quota(tmp_path) == math.inf


def test_a_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(machine, "own_cores", lambda: frozenset(range(64)))
    monkeypatch.setattr(machine, "cpu_quota", lambda: 2.5)
    assert machine.core_count() == 3
