"""A life depends only on its seed, its number and its settings."""

import json

import jax
import numpy as np
import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv._engine import jax_backend, kernel_backend, scheduler
from tests.helpers import Fixed, Steady, python

ENV, AGENT = js.envs.SurvivalGrid(), js.agents.STQ()


def run(**options):
    return js.simulate(ENV, AGENT, 100, **{"lives": 257, "horizon": 600} | options)


@pytest.mark.parametrize("backend", ["jax", "kernel"])
def test_a_life_is_the_same_in_any_company(backend):
    many = run(backend=backend).drop_dims("time")
    for lives in ([0, 1, 2, 3], [200, 3]):
        few = run(lives=lives, backend=backend).drop_dims("time")
        xr.testing.assert_equal(few, many.sel(life=lives))


@pytest.mark.parametrize("backend", ["jax", "kernel"])
@pytest.mark.parametrize(("seconds", "cores"), [(1e-9, 1), (1e-3, 3), (100, 5)])
def test_chunks_and_cores_change_nothing(monkeypatch, backend, seconds, cores):
    expected = run(backend=backend)
    monkeypatch.setattr(jax_backend, "CALL_SECONDS", seconds)
    monkeypatch.setattr(kernel_backend, "CALL_SECONDS", seconds)
    monkeypatch.setattr(scheduler, "workers_on", lambda devices: devices[:1] * cores)
    xr.testing.assert_identical(run(backend=backend), expected)


def test_replay_and_live_repeat_a_life():
    runs = run(seed=2**40)
    again = js.replay(runs, 3)
    assert again.final_budget == runs.final_budget[3]
    keys = jax.vmap(js.life_key, (None, 0))(2**40, np.arange(8))
    lives = jax.jit(jax.vmap(lambda key: js.live(key, ENV, AGENT, 100, 600)))(keys)
    np.testing.assert_array_equal(lives.survival_time, runs.survival_time[:8])
    np.testing.assert_allclose(lives.final_budget, runs.final_budget[:8], atol=1e-3)
    np.testing.assert_array_equal(lives.trace.action[3], again.trace_action)


def test_replay_runs_only_the_selected_settings():
    agents = {"STQ": AGENT, "other": js.agents.STQ(10, 20)}
    runs = js.simulate(ENV, agents, [50, 90], over={"env.slip": [0, 0.5]}, lives=4, horizon=300)
    chosen = runs.sel({"agent": "other", "env.slip": 0.5})
    again = js.replay(chosen, 2)
    assert again.trace_state.dims == ("budget", "step")
    np.testing.assert_array_equal(again.final_budget, chosen.final_budget.sel(life=2))


@pytest.mark.slow
@pytest.mark.parametrize(
    "setup",
    [
        "jax.config.update('jax_num_cpu_devices', 2)",
        "jax.config.update('jax_default_prng_impl', 'rbg')",
        "jax.config.update('jax_enable_x64', True)",
    ],
)
def test_users_configuration_changes_nothing(setup):
    printed = python(f"""
        import json, sys
        import jaxsurv as js
        js.simulate, js.agents, js.envs, js.solvers, js.plots, js.papers
        import jax
        assert not jax.config.jax_enable_x64 and "matplotlib.pyplot" not in sys.modules
        {setup}
        runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), 100, lives=257, horizon=600)
        print(json.dumps([runs.final_budget.values.tolist(), runs.mean_budget.values.tolist()]))
    """)
    expected = run()
    final, curve = json.loads(printed)
    assert final == expected.final_budget.values.tolist()
    assert curve == expected.mean_budget.values.tolist()


def test_different_seeds_and_lives_share_no_noise():
    def noise(seed):
        runs = js.simulate(Steady(0.0, 1.0), Fixed(), lives=9, horizon=50, seed=seed, trace=True)
        return runs.trace_reward.values

    draws = np.concatenate([noise(seed) for seed in (0, 1, 3, 2**32, 2**32 + 1, 2**64 - 1)])
    pairs = draws[:, :-1] + 1j * draws[:, 1:]  # single float32 draws would collide by chance
    assert len(np.unique(pairs)) == pairs.size


def test_agents_face_the_same_noise_however_much_they_draw():
    agents = {"none": Fixed(), "some": js.agents.Random()}
    runs = js.simulate(Steady(0.0, 1.0), agents, lives=9, horizon=50, trace=True)
    np.testing.assert_array_equal(*runs.trace_reward)
