"""Compilations, memory, progress and interruption."""

import _thread
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv._engine import blocks, pacing
from jaxsurv._engine.program import Options, programs_for
from jaxsurv._engine.spans import Span
from jaxsurv._study.study import Study
from tests.helpers import Fixed, Steady, compilations, python


def test_numbers_seeds_and_sizes_share_one_compilation():
    def run(number, **options):
        env = js.envs.SurvivalGrid(width=27, spread=number, slip=number / 2, cost=(-number, -1))
        agent = js.agents.STQ(initial_value=number, epsilon=number)
        js.simulate(env, agent, **{"budget": 5, "lives": 3, "horizon": 20} | options)

    with compilations() as first:
        run(1)
    with compilations() as later:
        run(1.0, seed=2**50)
        run(np.float32(1), lives=3000, horizon=7)
        run(np.float64(0), budget=None)
        run(np.int64(1), budget=[1, 2.5], over={"agent.discount": [0, 1], "env.spread": [0, 0.5]})
    assert first
    assert not later


@pytest.mark.parametrize("options", [Options(), Options(tables=True), Options(wide=True)])
def test_a_step_makes_no_copy_of_its_tables(options):
    on_cpu = jax.default_backend() == "cpu"
    if not (options.wide or on_cpu):
        pytest.skip("the CPU's plan")
    if options.wide and on_cpu and jax.__version_info__ < (0, 12):
        pytest.skip("this CPU compiler drops the barrier that the GPU's plan relies on")
    env, agent = js.envs.SurvivalGrid(width=100, height=100), js.agents.STQ()
    (setting,) = Study(env, agent, 100).work().settings
    program = programs_for([setting], options)[0]
    assert program.scalar
    leading = (2,) * options.wide
    shape = (*leading, program.layout.capacity)
    pool = program.empty.eval_shape(shape)
    given = jax.tree.map(lambda x: np.broadcast_to(x, leading + x.shape), setting)
    call = program.advance.lower(pool, given, np.int32(1), Span(*np.int32([0, 1, 1])))
    scratch = call.compile().memory_analysis().temp_size_in_bytes
    assert scratch < np.prod(shape) * program.life_bytes / 10


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="this XLA never declines")
def test_xla_builds_the_loop_as_one_routine():
    log = python(
        """
        import os, jax, numpy as np, jaxsurv as js
        from jaxsurv._compiler import codegen
        os.dup2(1, 2)
        def too_wide(x, y):
            return jax.lax.fori_loop(0, 9, lambda _, xy: (xy[0] ** 2, xy[1] + 1), (x, y))
        jax.jit(codegen.as_one_kernel(too_wide))(*np.ones((2, 10**6), np.float32))
        print("THE ENGINE", flush=True)
        js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), 9, lives=1, horizon=1)
        """,
        JAX_PLATFORMS="cpu",
        TF_CPP_MIN_LOG_LEVEL="0",
        TF_CPP_VMODULE="thunk_emitter=3",
    )
    # Which is twenty times slower. The first function shows that XLA still words it so.
    declined = [bool(re.search(r"jit_call\S* as a call thunk", x)) for x in log.split("THE ENGINE")]
    assert declined == [True, False]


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


def test_the_bar_ends_at_its_total_and_changes_nothing(capsys):
    def run(progress):
        return js.simulate(Steady(noise=1), Fixed(), [5, 500], horizon=100, progress=progress)

    xr.testing.assert_identical(run(True), run(False))
    assert "100k/100k" in capsys.readouterr().err


def test_ctrl_c_stops_the_workers_after_their_current_call(monkeypatch):
    first, started, run = threading.Lock(), [], blocks.Runner.run

    def watched(runner, device):
        ended = threading.Event()
        started.append(ended)
        try:
            return run(runner, device)
        finally:
            ended.set()

    def interrupt(pace, tiles):
        if first.acquire(blocking=False):
            _thread.interrupt_main()
        return 1000

    monkeypatch.setattr(pacing.Pace, "call_length", interrupt)
    monkeypatch.setattr(blocks.Runner, "run", watched)
    with pytest.raises(KeyboardInterrupt):
        js.simulate(Steady(), Fixed(), lives=10**5, horizon=10**9)  # days of work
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
    seen, run, allowed = [], blocks.Runner.run, os.sched_getaffinity(0)

    def watched(runner, device):
        seen.append((threading.current_thread(), os.sched_getaffinity(0)))
        return run(runner, device)

    js.simulate(Steady(), Fixed(), lives=1, horizon=1)  # XLA starts its own threads unpinned
    monkeypatch.setattr(blocks.Runner, "run", watched)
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
