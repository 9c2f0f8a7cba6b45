import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy
from hypothesis import example, given
from hypothesis import strategies as st

import jaxsurv as js
from jaxsurv.agents import UCB1, AlarmedUCB, BanditGambler, EmpiricalSum, ThompsonSampling
from jaxsurv.agents.bandit_gambler import log_ruin
from tests.helpers import taught

KEYS = jax.random.split(jax.random.key(0), 20_000)


def shares(agent, pulls, budget=5):
    """Return how often each of three arms is pulled next, after some (arm, reward)."""
    state = taught(agent, [(0, arm, reward, 0) for arm, reward in pulls], 1, 3)
    now = js.Situation(jnp.int32(0), jnp.float32(budget), jnp.int32(len(pulls)))
    actions = jax.jit(jax.vmap(lambda key: agent.act(key, state, now)[1]))(KEYS)
    return pytest.approx(np.bincount(actions, minlength=3) / len(KEYS), abs=0.015)


PULLS = [(0, 1), (0, 1), (0, 1), (1, 0), (2, -1)]


def test_ucb1_by_hand():
    assert shares(UCB1(), PULLS[:3]) == [0, 0.5, 0.5]
    # With sqrt(2 log 5) = 1.794 the first two indices are 1 + 1.036 w and 1.794 w, equal at 1.319.
    assert shares(UCB1(1.31), PULLS) == [1, 0, 0]
    assert shares(UCB1(1.33), PULLS) == [0, 1, 0]


def test_ucb1_keeps_to_auers_bound_on_pulls():
    arms = js.envs.Tabular.bernoulli_bandit([0.9, 0.6], win=1, loss=0)
    runs = js.simulate(arms, UCB1(1), lives=100, horizon=10_000, tables=True)
    scale = np.log(10_000) / 0.3**2
    assert scale < runs.table_pulls.sel(action=1).mean() < 8 * scale + 1 + np.pi**2 / 3


def test_alarmed_ucb_is_greedy_at_its_threshold():
    assert shares(AlarmedUCB(5), PULLS, budget=5) == [1, 0, 0]
    assert shares(AlarmedUCB(5), PULLS, budget=5.5) == [0, 1, 0]
    assert shares(AlarmedUCB(5), [(0, -1)], budget=5) == [0, 0.5, 0.5]


def test_thompson_pulls_each_arm_with_its_chance_of_being_best():
    # Beta(2, 1) beats two uniforms with the chance of the integral of 2 p p^2.
    assert shares(ThompsonSampling(), [(0, 1)]) == [0.5, 0.25, 0.25]
    # N(1, 4/2) against N(0, 4). The third arm is out of the race.
    first = scipy.stats.norm.cdf(1 / 6**0.5)
    assert shares(ThompsonSampling(2, gaussian=True), [(0, 2), (2, -99)]) == [first, 1 - first, 0]


def test_the_empirical_sum_is_ruined_only_if_every_arm_loses_its_share():
    assert shares(EmpiricalSum(), [(0, 1), (0, 1), (1, 1.5)]) == [1, 0, 0]
    arms = js.envs.Tabular.bernoulli_bandit([0.3, 0.6, 0.65])
    runs = js.simulate(arms, EmpiricalSum(), 6, lives=20_000, horizon=2000)
    exact = (0.4 / 0.6) ** 2 * (0.35 / 0.65) ** 2
    assert 1 - runs.survived.mean() == pytest.approx(exact, abs=0.01)


def test_the_gambler_by_hand():
    one = jnp.ones(1)
    assert np.exp(log_ruin(one, one, 1.0)) == pytest.approx(np.log(2), rel=1e-5)
    # From a budget of 1, one win gives 1/4 + 1/4, and a sure 0.6 gives 2/3. From 20 they give
    # about 1/4 and 0: the budget changes the order.
    pulls = [(0, 1), (2, -1)] + [(1, 1)] * 120 + [(1, -1)] * 80
    assert shares(BanditGambler(), pulls, budget=1) == [1, 0, 0]
    assert shares(BanditGambler(), pulls, budget=20) == [0, 1, 0]


@given(st.integers(1, 300), st.integers(1, 300), st.floats(0.1, 500))
@example(3000, 2000, 1000.0)
def test_the_gamblers_index_is_the_integral(wins, losses, budget):
    p = (np.arange(400_000) + 0.5) / 400_000
    terms = scipy.stats.beta.logpdf(p, wins, losses) + budget * np.log((1 - p) / p).clip(max=0)
    found = jax.jit(log_ruin)(jnp.float32([wins]), jnp.float32([losses]), budget)
    assert found == pytest.approx(scipy.special.logsumexp(terms) - np.log(len(p)), 1e-4, 1e-3)
