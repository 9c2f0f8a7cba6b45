import jax
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv._life.streams import Stream, life_words, stream_key
from tests.helpers import Fixed

gymnax = pytest.importorskip("gymnax")


@pytest.mark.parametrize("name", ["CartPole-v1", "Acrobot-v1", "Catch-bsuite", "FourRooms-misc"])
def test_a_life_is_what_stepping_gymnax_gives(name):
    env, params = gymnax.make(name)
    params = params.replace(max_steps_in_episode=15)
    world = js.envs.from_gymnax(env, params, cost=0.25)
    life = js.simulate(world, js.agents.Random(), lives=1, horizon=50, trace=True, episodes=50)
    life, words, ends = life.isel(life=0), life_words(js.life_key(0, 0)), [0]
    seen, state = env.reset(stream_key(words, Stream.RESET), params)
    for time, action in enumerate(life.trace_action.values):
        np.testing.assert_allclose(life.trace_state[time], seen, atol=1e-4)
        key = stream_key(words, Stream.WORLD, time)
        seen, state, reward, terminated, truncated, _ = env.step(key, state, action, params)
        assert life.trace_reward[time] == reward - 0.25
        ends += [time + 1] * bool(terminated | truncated)
    assert life.episode_length.values[: len(ends) - 1].tolist() == np.diff(ends).tolist()


def pole(end, limit=500):
    env, params = gymnax.make("CartPole-v1")
    return js.envs.from_gymnax(env, params.replace(max_steps_in_episode=limit), end=end)


def test_the_user_says_what_an_end_means_and_truncation_is_none():
    # Pushed one way, the pole falls after 8 to 11 steps.
    worlds = {end: pole(end) for end in ("ruin", "success", "restart")} | {"cut": pole("ruin", 5)}
    runs = js.simulate(worlds, Fixed(), lives=20, horizon=40)
    assert runs.survived.mean("life").values.tolist() == [0, 1, 1, 1]
    assert runs.terminated.mean("life").values.tolist() == [0, 1, 0, 0]
    assert (runs.survival_time[:2] <= 11).all()
    assert (runs.survival_time[2:] == 40).all()
    world, key = pole("ruin", 1), jax.random.key(0)
    outcome = world.step(key, world.reset(key)[0], 0)[1]
    assert (outcome.terminal, outcome.restarted) == (False, True)


def test_parameters_can_be_swept():
    runs = js.simulate(pole("ruin"), Fixed(), lives=20, over={"env.params.force_mag": [2.5, 10]})
    weak, strong = runs.survival_time.mean("life")
    assert weak / strong == pytest.approx(2, rel=0.2)  # the time goes as 1 / sqrt(force)


def test_bins_take_the_bounds_that_exist():
    with pytest.raises(ValueError, match=r"low\[1\] must be given"):
        js.envs.Binned(pole("ruin"), 4)
    car = js.envs.Binned(js.envs.from_gymnax(*gymnax.make("MountainCar-v0")), [18, 2])
    assert car.state_of(np.array([-0.55, 0.01])) == 6 * 2 + 1
    js.check_agent(js.agents.STQ(), car)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="discrete actions"):
        js.envs.from_gymnax(*gymnax.make("Pendulum-v1"))
    with pytest.raises(TypeError, match=r"\*gymnax.make"):
        js.envs.from_gymnax(gymnax.make("CartPole-v1"))
    with pytest.raises(TypeError, match="those of CartPole"):
        js.envs.from_gymnax(gymnax.make("CartPole-v1")[0], gymnax.make("Acrobot-v1")[1])
    with pytest.raises(ValueError, match="'ruin'"):
        pole("ruined")
