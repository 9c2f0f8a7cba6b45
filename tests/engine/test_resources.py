"""Compilations, memory, progress and interruption."""

import _thread
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv._engine.jax_backend import JaxBackend
from jaxsurv._engine.kernel_backend import KernelBackend
from tests.helpers import Fixed, Steady, compilations, python


@pytest.mark.parametrize("backend", ["jax", "kernel"])
def test_numbers_seeds_and_sizes_share_one_compilation(backend):
    def run(number, **options):
        env = js.envs.SurvivalGrid(
            width=27, spread=number, slip=0.1 + number / 2, cost=(-number, -1)
        )
        agent = js.agents.STQ(initial_value=number, epsilon=number)
        js.simulate(
            env, agent, backend=backend, **{"budget": 5, "lives": 3, "horizon": 20} | options
        )

    with compilations() as first:
        run(1)
    with compilations() as later:
        run(1.0, seed=2**50)
        run(np.float32(1), lives=3000, horizon=7)
        run(np.float64(0), budget=None)
        run(np.int64(1), budget=[1, 2.5], over={"agent.discount": [0, 1]})
    with compilations() as for_worlds:  # a kernel for one world assumes that lanes share its tables
        run(1, over={"env.spread": [0, 0.5]})
        run(1, over={"env.slip": [0, 0.5, 1]})
    assert first
    assert not later
    assert for_worlds == ["kernel"] * (backend == "kernel")


@pytest.mark.slow
def test_memory_is_flat_in_the_horizon():
    growth = python("""
        import psutil, jaxsurv as js
        sizes = []
        for horizon in (10**3, 10**3, 10**6):
            runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), lives=64, horizon=horizon)
            sizes.append(psutil.Process().memory_info().rss)
        assert runs.nbytes < 10**5
        print(sizes[2] - sizes[1])
    """)
    assert int(growth) < 30e6  # one float32 a step would take 256 MB


@pytest.mark.parametrize("backend", ["jax", "kernel"])
def test_the_bar_ends_at_its_total_and_changes_nothing(capsys, backend):
    def run(progress):
        return js.simulate(
            Steady(noise=1), Fixed(), [5, 500], horizon=100, progress=progress, backend=backend
        )

    xr.testing.assert_identical(run(True), run(False))
    assert "100k/100k" in capsys.readouterr().err


@pytest.mark.parametrize("backend", [JaxBackend, KernelBackend])
def test_ctrl_c_stops_the_workers_after_their_current_call(monkeypatch, request, backend):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    first, started, run = threading.Lock(), [], backend.run

    def watched(*arguments):
        started.append(ended := threading.Event())
        if first.acquire(blocking=False):
            _thread.interrupt_main()
        try:
            return run(*arguments)
        finally:
            ended.set()

    monkeypatch.setattr(backend, "run", watched)
    with pytest.raises(KeyboardInterrupt):  # from days of work
        js.simulate(Steady(), Fixed(), lives=10**5, horizon=10**9, backend=backend.name)
    assert started
    assert all(ended.wait(timeout=300) for ended in started)


def test_calls_may_overlap():
    def run(seed):
        return js.simulate(Steady(noise=1), Fixed(), 50, horizon=100, seed=seed)

    expected = [run(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as callers:
        for runs, alone in zip(callers.map(run, range(4)), expected, strict=True):
            xr.testing.assert_identical(runs, alone)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="cores cannot be chosen here")
def test_workers_are_kept_and_follow_the_callers_cores(monkeypatch):
    seen, run, allowed = [], KernelBackend.run, os.sched_getaffinity(0)

    def watched(*arguments):
        seen.append((threading.current_thread(), os.sched_getaffinity(0)))
        return run(*arguments)

    js.simulate(Steady(), Fixed(), lives=1, horizon=1)  # XLA starts its own threads unpinned
    monkeypatch.setattr(KernelBackend, "run", watched)
    masks = [{min(allowed)}, {max(allowed)}, *[allowed] * 20]
    try:
        for mask in masks:
            os.sched_setaffinity(0, mask)
            js.simulate(Steady(), Fixed(), lives=1, horizon=1)
    finally:
        os.sched_setaffinity(0, allowed)
    threads, cores = zip(*seen, strict=True)
    assert list(cores) == masks
    assert len(set(threads)) < len(masks)
