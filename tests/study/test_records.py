"""Curves of a user's own, records by episode and regret over time, against traces."""

from dataclasses import replace

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv.analysis.estimates import estimate_by_episode
from jaxsurv.plots.style import new_figure
from tests.helpers import Fixed, Steady, corridor

BACKENDS = pytest.mark.parametrize("backend", ["kernel", "jax"])


@js.pytree
class Tally(Fixed):
    """Offers the sum of its rewards, far from 0, and a number that is NaN at birth."""

    def init(self, key, briefing):
        return jnp.zeros(2)

    def learn(self, key, state, step):
        return state + jnp.stack([step.reward, 1])

    def curves(self, state):
        return {"sum": state[0], "far": state[1].astype(int) + 10**9, "rate": state[0] / state[1]}


@BACKENDS
@pytest.mark.parametrize("points", [500, 7])
def test_own_curves_are_over_the_lives_under_way(backend, points):
    agents = {"own": Tally(), "none": Fixed()}
    options = {"lives": 300, "horizon": 30, "curve_points": points, "backend": backend}
    both = js.simulate(Steady(noise=2), agents, 9, trace=True, **options)
    assert both.mean_sum.sel(agent="none").isnull().all()
    runs = both.sel(agent="own")
    sums = runs.trace_reward.cumsum("step").where(runs.trace_budget > 0).sel(step=runs.time[1:])
    np.testing.assert_array_equal(runs.lives_under_way, [300, *sums.count("life")])
    np.testing.assert_allclose(runs.mean_sum, [0, *sums.mean("life")], atol=1e-4)
    np.testing.assert_allclose(runs.sd_sum, [0, *sums.std("life", ddof=1)], atol=1e-4)
    np.testing.assert_array_equal((runs.mean_far - 10**9, runs.sd_far), (runs.time, 0 * runs.time))
    assert runs.mean_rate.isnull().values.tolist() == (runs.time == 0).values.tolist()
    line = js.plots.mean_curve(both, "sum", ax=new_figure().subplots()).lines[0]
    np.testing.assert_array_equal(line.get_ydata(), runs.mean_sum)


@BACKENDS
def test_episodes_are_those_of_the_trace(backend):
    world = js.envs.grid_from_text("X.S.3", {"X": -2}, "3", "X", restart=True, slip=0.5)
    world = replace(world, reward_variance=0)
    options = {"lives": 60, "horizon": 25, "trace": True, "backend": backend}
    runs = js.simulate(world, js.agents.Policy([0] * 5), 30, episodes=5, **options)
    assert 0 < runs.survived.mean() < 1
    for number in range(60):
        life = runs.sel(life=number)
        steps, states = int(life.survival_time), life.trace_state.values
        rewards = life.trace_reward.values[:steps]
        at_goal = (states[:steps] == 3) & (rewards > 1)  # the goal pays 2, and no other cell 0.2
        ends = [*np.flatnonzero(at_goal) + 1, *[steps] * (not life.survived)][:5]
        lengths = np.diff([0, *ends])
        returns = np.diff([0, *rewards.cumsum()[np.array(ends, int) - 1]])
        missing = [np.nan] * (5 - len(ends))
        np.testing.assert_array_equal(life.episode_length, [*lengths, *missing])
        np.testing.assert_allclose(life.episode_return, [*returns, *missing], atol=1e-4)


def test_unsafe_actions_by_episode():
    runs = js.simulate(corridor(), js.agents.Random(), lives=50, horizon=35, episodes=4, trace=True)
    unsafe = (runs.trace_safe.values[:, :30] == 0).reshape(50, 3, 10).sum(axis=-1)
    assert unsafe.any()
    np.testing.assert_array_equal(runs.episode_unsafe_actions[:, :3], unsafe)
    assert runs.episode_unsafe_actions[:, 3].isnull().all()


def test_a_mean_by_episode_stops_where_the_horizon_cuts_a_life_short():
    world = js.envs.grid_from_text("S.3", terminal="3", restart=True, slip=0.5)
    runs = js.simulate(world, js.agents.Policy([0] * 3), lives=50, horizon=40, episodes=15)
    finished = runs.episode_length.count("episode")
    assert finished.min() < finished.max()
    assert estimate_by_episode(runs, "length")["mean"].count() == finished.min()


@js.pytree
class Sarsa:
    """Its state is the table, and the action that it has settled on."""

    def init(self, key, briefing):
        return jnp.zeros((briefing.n_states, briefing.n_actions)), jnp.int32(-1)

    def act(self, key, state, now):
        q, action = state
        return state, jnp.where(
            action < 0, js.agents.epsilon_greedy(key, q[now.observation]), action
        )

    def learn(self, key, state, step):
        q, at = state[0], (step.observation, step.action)
        action = js.agents.epsilon_greedy(key, q[step.next_observation], 0.1)
        target = step.reward + jnp.where(step.terminal, 0, q[step.next_observation, action])
        return q.at[at].add(0.5 * (target - q[at])), action


def test_sutton_and_bartos_cliff():
    cliff = js.envs.from_gymnasium(gymnasium.make("CliffWalking-v1"), restart=True)
    agents = {"Q": js.agents.QLearning(discount=1), "SARSA": Sarsa()}
    runs = js.simulate(cliff, agents, horizon=25_000, episodes=500)
    late = runs.episode_return.sel(episode=slice(101, 500)).mean(("life", "episode"), skipna=False)
    np.testing.assert_allclose(late, [-50.6, -27.8], rtol=0.03)
    line = js.plots.episode_curve(runs, ax=new_figure().subplots()).lines[0]
    np.testing.assert_allclose(line.get_ydata(), runs.episode_return[0].mean("life"), rtol=1e-5)


@BACKENDS
@pytest.mark.parametrize("budget", [None, 3, lambda key: 2 + js.sampling.bits(key) % 3])
def test_regret_over_time(backend, budget):
    arms = js.envs.Tabular.bernoulli_bandit([0.25, 0.75])  # the best earns 0.5 a step
    options = {"lives": 40, "horizon": 20, "curve_points": 7, "trace": True, "backend": backend}
    runs = js.simulate(arms, js.agents.Random(), budget, regret=True, **options)
    regrets = (runs.step / 2 - runs.trace_reward.cumsum("step")).sel(step=runs.time[1:])
    np.testing.assert_allclose(runs.mean_regret, [0, *regrets.mean("life")], atol=1e-5)
    assert runs.mean_regret[-1] == pytest.approx(runs.regret.mean().item())
    spread = np.nan if callable(budget) else [0, *regrets.std("life", ddof=1)]
    np.testing.assert_allclose(runs.sd_regret, spread, atol=1e-5)


def test_a_curve_may_not_take_the_engines_name():
    @js.pytree
    class Rich(Fixed):
        def curves(self, state):
            return {"budget": state}

    with pytest.raises(ValueError, match="a curve may not be named 'budget'"):
        js.simulate(Steady(), Rich())
