"""Each learner against steps worked by hand, and against an exact or a published value."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

import jaxsurv as js
from jaxsurv.agents import SARSA, DoubleQLearning, DynaQ, PosteriorSampling, QLearning, RMax
from jaxsurv.agents.counts import Successors
from jaxsurv.agents.sweeping import Sweep
from jaxsurv.envs import Tabular
from tests.helpers import briefing, taught, transition

KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, 20_000)
ROOM = js.envs.SurvivalGrid(4, 2, (0, 0), [(3, 1, 3)], reward_variance=0)
LEARNERS = [
    SARSA(),
    DoubleQLearning(learning_rate="1/n"),
    DynaQ(planning_steps=2),
    RMax(),
    PosteriorSampling(sweeps=3),
    js.agents.UCB1(),
    js.agents.AlarmedUCB(),
    js.agents.ThompsonSampling(),
    js.agents.EmpiricalSum(),
    pytest.param(js.agents.BanditGambler(), marks=pytest.mark.optimized),  # it has near ties
]


def test_sarsa_waits_for_the_next_action():
    agent = SARSA(initial_value=10, learning_rate=0.5, discount=0.9)
    steps = [(0, 1, 2, 1), (1, 0, -1, 0), (0, 0, 4, 2, True), (0, 1, 7, 1)]
    # 10 + (2 + 9 - 10)/2 = 10.5. The second step looks at Q(0, 0) = 10, and not at that maximum:
    # 10 + (-1 + 9 - 10)/2 = 9. The terminal one gives 10 + (4 - 10)/2 = 7, and the last one waits.
    q = agent.tables(taught(agent, steps))["q"]
    np.testing.assert_allclose(q, [[7, 10.5], [9, 10], [10, 10]], 1e-6)


def test_double_q_values_one_tables_best_action_by_the_other():
    agent = DoubleQLearning(learning_rate=0.5, discount=1)
    one, other = agent.init(KEY, briefing())
    one = one._replace(values=one.values.at[1, :, 0].set(jnp.array([5.0, 1])))
    other = other._replace(values=other.values.at[1, :, 0].set(jnp.array([2.0, 8])))
    after = jax.vmap(lambda key: agent.learn(key, (one, other), transition(0, 0, 4, 1)))(KEYS)
    pairs = np.stack([table.values[:, 0, 0, 0] for table in after], axis=1)
    found, counts = np.unique(pairs, axis=0, return_counts=True)
    assert found.tolist() == [[0, (4 + 1) / 2], [(4 + 2) / 2, 0]]
    assert counts[0] / len(KEYS) == pytest.approx(0.5, abs=0.02)


def test_double_q_escapes_the_maximization_bias_of_sutton_and_bartos_figure_6_5():
    """Action 0 leads to ten gambles of mean -0.1, and action 1 ends the episode at once."""
    successors = np.full((3, 10, 1), 2)
    successors[0, 0] = 1
    rewards, variance, available = np.zeros((3, 10)), np.zeros((3, 10)), np.ones((3, 10), bool)
    rewards[1], variance[1], available[0, 2:] = -0.1, 1, False
    fields = {"restart": True, "reward_variance": variance, "available_actions": available}
    world = Tabular(np.ones((3, 10, 1)), rewards, 0, successors, [2], **fields)
    agents = {"Q": QLearning(0, 0.1, 0.1, 1), "double": DoubleQLearning(0, 0.1, 0.1, 1)}
    runs = js.simulate(world, agents, lives=2000, horizon=600, episodes=300)
    gambles = (runs.episode_length == 2).mean("life")
    assert gambles.sel(agent="Q").max() > 0.85
    assert gambles.sel(agent="double").max() < 0.55
    assert 0.05 < gambles.sel(agent="double", episode=slice(280, 300)).mean() < 0.09


def test_dyna_q_repeats_a_remembered_step():
    agent = DynaQ(learning_rate=0.5, planning_steps=2)
    state = taught(agent, [(0, 1, 8, 1)])
    assert agent.tables(state)["q"][0].tolist() == [0, 4 + 2 + 1]
    state = agent.learn(KEY, state, transition(0, 1, -1, 2, True))  # it takes the other's place
    assert agent.tables(state)["q"][0].tolist() == [0, 7 - 4 - 2 - 1]


def test_dyna_q_and_r_max_reach_the_exact_values_of_a_certain_world():
    agents = {"Dyna": DynaQ(0, 1, 1, 0.9), "R-max": RMax(3, discount=0.9)}
    runs = js.simulate(ROOM, agents, lives=4, horizon=3000, tables=True)
    exact = js.solvers.q_values(ROOM, 0.9)
    np.testing.assert_allclose(runs.table_q.sel(agent="Dyna"), [exact] * 4, 1e-5)
    np.testing.assert_allclose(runs.table_value.sel(agent="R-max"), [exact.max(axis=1)] * 4, 1e-5)


def test_r_max_by_hand():
    agent = RMax(max_reward=5, known_after=2, discount=0.5)
    steps = [(0, 0, 1, 1), (0, 0, 3, 2, True), (0, 1, -4, 1)]
    assert agent.tables(taught(agent, steps))["value"].tolist() == [10, 10, 10]
    # Action 0 is worth 2 + (10 + 0)/2/2, as one try was terminal, and action 1 is worth -4 + 10/2.
    assert agent.tables(taught(agent, [*steps, steps[-1]]))["value"].tolist() == [4.5, 10, 10]


def test_posterior_sampling_draws_from_the_conjugate_posterior():
    agent = PosteriorSampling(prior_mean=1, prior_deviation=2, noise=2, concentration=1)
    state = taught(agent, [(0, 1, 3, 1), (0, 1, 5, 1), (0, 1, 7, 2)])
    worlds = jax.jit(jax.vmap(lambda key: agent.draw(key, state)))(KEYS)
    for drawn, truth in [
        (worlds.rewards[:, 0, 1], scipy.stats.norm((1 + 3 + 5 + 7) / 4, 1)),
        (worlds.rewards[:, 2, 0], scipy.stats.norm(1, 2)),
        (worlds.chances[:, 0, 0, 1], scipy.stats.beta(2, 2)),
        (worlds.elsewhere[:, 0, 1], scipy.stats.beta(1, 3)),
    ]:
        assert scipy.stats.kstest(drawn, truth.cdf).statistic < 0.02


def test_posterior_sampling_settles_on_the_best_policy():
    agent = PosteriorSampling(prior_mean=3, noise=0.01, concentration=0.01, discount=0.9)
    runs = js.simulate(ROOM, agent, lives=8, horizon=4000, tables=True)
    goal = js.solvers.q_values(ROOM, 0.9)[-1].max()
    np.testing.assert_allclose(runs.table_q.isel(state=-1).max("action"), goal, 0.01)


def test_counts_of_too_many_successors_are_unbiased():
    def counted(key):
        table = Successors.empty(5, 1, 2)
        for key_now, after in zip(jax.random.split(key, 7), [0, 0, 1, 2, 3, 3, 0], strict=True):
            table = table.plus(key_now, 0, 0, after)
        return table.total(0, lambda states: states == jnp.arange(4)[:, None])[:, 0]

    np.testing.assert_allclose(jax.jit(jax.vmap(counted))(KEYS).mean(0), [3, 1, 1, 2], atol=0.06)


@given(st.lists(st.integers(0, 5), max_size=8), st.integers(0, 5))
def test_a_whole_sweep_visits_each_state_seen_there_and_back(arrivals, start):
    def visit(visits, state):
        return visits.at[state].add(1)

    sweep = Sweep.from_start(6, jnp.int32(start))
    for state in arrivals:
        sweep = sweep.plus(jnp.int32(state))
    with jax.disable_jit():
        visits = sweep.run(100, visit, jnp.zeros(6), first=jnp.array([2]))[1]
    assert visits.tolist() == [2 * (x in (start, *arrivals)) + (x == 2) for x in range(6)]


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS, ids=lambda x: type(x).__name__)
def test_in_two_modes_it_acts_alike_on_both_back_ends_and_keeps_to_available_actions(learner):
    rng = np.random.default_rng(0)
    available = (rng.random((5, 3)) < 0.6) | (np.arange(3) == np.arange(5)[:, None] % 3)
    chances, rewards = rng.dirichlet(np.ones(5), (5, 3)), rng.normal(size=(5, 3))
    rewards[4] = 0
    world = Tabular(chances, rewards, terminal=[4], restart=True, available_actions=available)
    agent = js.agents.TwoModes(learner, QLearning(5), 50, 53)
    kernel, plain = (
        js.simulate(world, agent, 49, lives=16, horizon=60, trace=True, backend=backend)
        for backend in ("kernel", "jax")
    )
    assert set(np.unique(kernel.trace_mode)) >= {0, 1}
    assert (kernel.trace_action == plain.trace_action).all("step").mean() >= 0.75


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SARSA(epsilon=2), "epsilon"),
        (lambda: DynaQ(planning_steps=0), "planning_steps"),
        (lambda: RMax(discount=1), "discount"),
        (lambda: PosteriorSampling(noise=0), "noise"),
        (lambda: js.agents.BanditGambler(stake=-1), "stake"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
