"""Observations may be any pytree."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxsurv as js
from tests.helpers import Fixed


class Lights(NamedTuple):
    on: jax.Array
    levels: jax.Array


def seen_at(time):
    lights = Lights(time % 2 == 1, time * jnp.ones((2, 3)))
    return {"clock": time, "room/1": lights, "pair": (0.5 * time, None)}


@js.pytree
class Clock:
    observe: object = js.static(seen_at)
    n_states: int = 0
    n_actions: int = 2

    def reset(self, key):
        return jnp.int32(0), js.Start(self.observe(jnp.int32(0)))

    def step(self, key, time, action):
        return time + 1, js.Outcome(self.observe(time + 1), -1.0)


@js.pytree
class Adder(Fixed):
    def init(self, key, briefing):
        return jnp.zeros_like(briefing.observation_shapes["room/1"].levels)

    def learn(self, key, total, step):
        return total + step.next_observation["room/1"].levels - step.observation["pair"][0]


@pytest.mark.parametrize("backend", ["jax", "kernel"])
def test_each_array_gets_a_trace_that_is_saved(backend, tmp_path):
    size = {"lives": 1, "horizon": 4, "trace": True, "tables": True}
    runs = js.simulate(Clock(), Adder(), 3, backend=backend, **size)
    js.save(runs, tmp_path / "runs.nc")
    xr.testing.assert_equal(js.load(tmp_path / "runs.nc"), runs)
    life = runs.isel(life=0)
    assert life.trace_state_clock.values.tolist() == [0, 1, 2, -1]
    assert life.trace_state_room_1_on.values.tolist() == [0, 1, 0, -1]
    np.testing.assert_equal(life.trace_state_pair_0.values, [0, 0.5, 1, np.nan])
    assert life.trace_state_room_1_levels.shape == (4, 2, 3)
    assert life.trace_reward.values[:3].tolist() == [-1] * 3
    assert (life.table_count == (1 + 2 + 3) - (0 + 0.5 + 1)).all()


def test_live_and_the_checkers_take_a_pytree():
    js.check_agent(Adder(), Clock())
    trace = js.live(jax.random.key(0), Clock(), Adder(), 2, horizon=3).trace
    assert trace.state["clock"].tolist() == [0, 1, -1]


def test_gymnasium_gets_spaces_to_match():
    env = js.envs.to_gymnasium(Clock())
    assert env.reset(seed=0)[0] in env.observation_space
    seen = env.step(0)[0]
    assert seen in env.observation_space
    assert (seen["clock"], seen["room/1"][0]) == (1, True)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Clock(n_states=5), "got a dict: set n_states to 0"),
        (Clock(lambda time: {"name": "x"}), r"\['name'\] must be an array"),
        (Clock(lambda time: {"a_b": time, "a": {"b": time}}), "both trace_state_a_b"),
    ],
)
def test_a_bad_observation_is_named(env, message):
    with pytest.raises((TypeError, ValueError), match=message):
        js.simulate(env, Fixed(), horizon=2, trace=True)
