import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxsurv as js
from tests.helpers import Steady, briefing, transition

KEY = jax.random.key(0)


@pytest.fixture(params=["eager", "jit"])
def call(request):
    return jax.jit if request.param == "jit" else lambda function: function


def test_q_learning_by_hand(call):
    agent = js.agents.QLearning(initial_value=10, learning_rate=0.5, discount=0.9)
    state = agent.init(KEY, briefing())
    for step in [(0, 1, 2, 1), (1, 0, -1, 0), (0, 1, 0, 0), (0, 0, 4, 2, True)]:
        state = call(agent.learn)(KEY, state, transition(*step))
    # 10 + (2 + 9 - 10)/2 = 10.5;  10 + (-1 + 9.45 - 10)/2 = 9.225
    # 10.5 + (0 + 9.45 - 10.5)/2 = 9.975;  the terminal step has no bootstrap: 10 + (4 - 10)/2 = 7
    np.testing.assert_allclose(agent.tables(state)["q"], [[7, 9.975], [9.225, 10], [10, 10]], 1e-6)


@pytest.mark.parametrize(
    "agent", [js.agents.QLearning(0, 0, 0.5, 0), js.agents.STQ(0, 0, 0, 0, 0.5, 0)]
)
def test_a_learner_goes_by_its_arguments_as_in_a_users_replay_agent(agent):
    state = agent.init(KEY, briefing())
    for step in [(0, 1, 10, 1), (0, 1, 10, 1), (2, 0, 4, 1), (1, 1, -2, 0)]:
        state = agent.learn(KEY, state, transition(*step))
    assert agent.tables(state)["q"].tolist() == [[0, 7.5], [0, -1], [2, 0]]
    situations = [js.Situation(jnp.int32(at), jnp.float32(9), jnp.int32(0)) for at in range(3)]
    assert [agent.act(KEY, state, now)[1] for now in situations] == [1, 0, 0]


def test_stq_tables_each_bootstrap_from_themselves(call):
    agent = js.agents.STQ(initial_value=100, learning_rate=0.5, discount=0.95)
    state = call(agent.learn)(KEY, agent.init(KEY, briefing()), transition(0, 1, 2, 1))
    np.testing.assert_allclose(agent.tables(state)["q"][0], [0, 1])
    np.testing.assert_allclose(agent.tables(state)["k"][0], [100, 98.5])


def test_the_thermostat_keeps_its_mode_between_the_thresholds(call):
    agent = js.agents.STQ(50, 800)
    state, modes = agent.init(KEY, briefing()), []
    for budget in [100, 50, 49, 400, 800, 801, 400]:
        state, _ = call(agent.act)(KEY, state, js.Situation(0, jnp.float32(budget), 0))
        modes.append(int(agent.mode(state)))
    assert modes == [0, 0, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(("budget", "share_of_second"), [(10, 1.0), (1000, 0.1)])
def test_survival_mode_is_greedy_on_q_and_normal_mode_explores_on_k(budget, share_of_second):
    agent = js.agents.STQ(epsilon=0.2)
    state = agent.learn(KEY, agent.init(KEY, briefing()), transition(0, 1, 2, 0))
    now = js.Situation(0, jnp.float32(budget), 0)
    actions = jax.vmap(lambda key: agent.act(key, state, now)[1])(jax.random.split(KEY, 20_000))
    assert actions.mean() == pytest.approx(share_of_second, abs=0.01 * (budget > 10))


def test_the_engine_learns_what_a_plain_loop_learns_from_the_same_trace():
    runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), 60, lives=40, horizon=400)
    life = js.replay(runs, int(runs.survival_time.argmin("life")))
    steps = int(life.survival_time)
    assert steps < 400
    states, actions, rewards = (life[f"trace_{x}"].values for x in ("state", "action", "reward"))
    successors = np.asarray(js.envs.SurvivalGrid().prepare().successors)[..., 0]
    for name, initial in [("q", 0.0), ("k", 100.0)]:
        table = np.full((125, 4), initial)
        for s, a, r in zip(states[:steps], actions[:steps], rewards[:steps], strict=True):
            table[s, a] += 0.5 * (r + 0.95 * table[successors[s, a]].max() - table[s, a])
        np.testing.assert_allclose(life[f"table_{name}"], table, atol=1e-4)
    assert life.exploration == len({*zip(states[:steps], actions[:steps], strict=True)}) / 500


def test_epsilon_may_be_a_schedule():
    agent = js.agents.QLearning(epsilon=optax.piecewise_constant_schedule(1.0, {50: 0.0}))
    actions = js.simulate(Steady(1.0), agent, lives=200, horizon=100, trace=True).trace_action
    switched = actions.diff("step") != 0
    assert switched[:, :48].mean() == pytest.approx(0.75, abs=0.02)
    assert not switched[:, 51:].any()


def test_random_is_uniform():
    runs = js.simulate(Steady(n_actions=3), js.agents.Random(), horizon=60, trace=True)
    np.testing.assert_allclose(np.bincount(runs.trace_action.values.ravel()), 10_000, rtol=0.04)
