"""Budget, ruin and endings, against values worked out by hand."""

from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import jaxsurv as js
from jaxsurv._life.balance import Balance
from tests.helpers import Fixed, Steady


def one(env, budget, horizon, **options):
    return js.simulate(env, Fixed(), budget, lives=1, horizon=horizon, **options).isel(life=0)


@given(st.integers(1, 999), st.integers(1, 3000))
@example(10, 1000)
@example(70, 100)
def test_rounding_never_decides_ruin(cents, steps):
    cost = Fraction(cents, 100)
    exact = one(Steady(-float(cost)), float(cost * steps), 4000)
    assert (exact.survival_time, exact.survived) == (steps, False)
    assert -1e-3 < exact.final_budget <= 0
    assert one(Steady(-float(cost)), float(cost * (steps + 0.01)), 4000).survival_time == steps + 1


@js.pytree
class Swinging(Steady):
    """Pays `reward`, and then takes it back."""

    def step(self, key, steps, action):
        return steps + 1, js.Outcome(0, jnp.where(steps % 2, -self.reward, self.reward))


@pytest.mark.parametrize(
    ("reward", "budget"),
    [(5000, 1), (-5000, 5001), (-1234567, 1234567.25), (-(2.0**40), 2.0**40 + 1), (5000.1, 1)],
)
def test_rewards_that_cancel_ruin_nobody(reward, budget):
    life = one(Swinging(reward), budget, 20_000)
    assert (life.survived, life.final_budget) == (True, budget)


def test_a_budget_that_is_off_by_rounding_is_spent_on_time():
    assert one(Steady(-1.0), (0.1 + 0.2) * 10, 9).survival_time == 3


@pytest.mark.parametrize("budget", [1e8 + 1, 1e18, 1e30, lambda key: 1e18])
def test_a_huge_budget_keeps_its_rewards(budget):
    life = one(Steady(-1.0), budget, 1000)
    assert (life.final_budget, life.total_reward) == (life.initial_budget - 1000, -1000)
    assert life.survival_time.dtype.kind == "i"


@pytest.mark.parametrize(
    ("budget", "reward", "length"),
    [(1e9, 0, np.inf), (1e18, 0, 50), (5, 1e6, np.inf), (5, 1e6, 50)],
)
def test_a_small_spread_shows_beside_a_large_mean(budget, reward, length):
    runs = js.simulate(Steady(reward, 1, length), Fixed(), budget, lives=300, horizon=400)
    assert runs.sd_budget.values[-1] == pytest.approx(runs.total_reward.values.std(ddof=1), 1e-5)
    assert runs.sd_budget.values[-1] == pytest.approx(min(length, 400) ** 0.5, rel=0.2)


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=50, max_size=50))
def test_a_balance_adds_like_exact_arithmetic(amounts):
    add = jax.jit(Balance.plus)
    balance = Balance.of(0.0)
    for amount in amounts:
        balance = add(balance, np.float32(amount))
    assert abs(balance.to_numpy() - float(sum(map(Fraction, amounts)))) < 1e-5


@pytest.mark.parametrize(
    ("budget", "length", "survived", "terminated", "steps"),
    [
        (10, np.inf, False, False, 10),  # exactly 0 on the last step is ruin
        (10.5, np.inf, True, False, 10),
        (10.5, 10, True, True, 10),
        (10.5, 4, True, True, 4),
        (4, 4, False, False, 4),  # ruin comes before the terminal state
    ],
)
def test_endings_are_told_apart(budget, length, survived, terminated, steps):
    life = one(Steady(length=length), budget, 10, trace=True, tables=True)
    assert (life.survived, life.terminated, life.survival_time) == (survived, terminated, steps)
    assert life.final_budget == budget - steps
    assert life.table_count == steps
    np.testing.assert_array_equal(life.trace_budget[:steps], budget - np.arange(1, steps + 1))
    assert np.isnan(life.trace_reward[steps:]).all()
    assert (life.trace_action[steps:] == -1).all()
    assert life.mean_budget[-1] == budget - steps


def test_without_a_budget_nobody_is_ruined():
    life = one(Steady(-5.0), None, 20)
    assert (life.survived, life.total_reward, life.mean_total_reward[-1]) == (True, -100, -100)
    assert "final_budget" not in life


def draw_budget(key):
    return jax.random.uniform(key, minval=10, maxval=20)


def test_a_function_draws_each_budget():
    runs = js.simulate(Steady(), Fixed(), draw_budget, horizon=30)
    np.testing.assert_array_equal(runs.survival_time, np.ceil(runs.initial_budget))
    assert runs.initial_budget.mean() == pytest.approx(15, abs=0.6)
    assert runs.initial_budget.std() == pytest.approx(10 / 12**0.5, abs=0.3)
    assert runs.mean_budget[0] == pytest.approx(runs.initial_budget.mean())


@pytest.mark.parametrize(("lives", "points"), [(7, 500), (300, 7)])
def test_curves_are_the_means_of_the_traces(lives, points):
    arguments = js.envs.SurvivalGrid(), js.agents.STQ(), 60
    runs = js.simulate(*arguments, lives=lives, horizon=300, curve_points=points)
    traced = js.simulate(*arguments, lives=lives, horizon=300, trace=True)
    assert runs.sizes["life"] == lives
    assert (runs.time[0], runs.time[-1]) == (0, 300)
    assert runs.sizes["time"] <= points + 1
    budgets = traced.trace_budget.fillna(0).clip(0).sel(step=runs.time[1:])
    np.testing.assert_allclose(runs.mean_budget[1:], budgets.mean("life"), 1e-5)
    np.testing.assert_allclose(runs.sd_budget[1:], budgets.std("life", ddof=1), 1e-4)
    np.testing.assert_allclose(runs.survival[1:], (budgets > 0).mean("life"), 1e-6)
    assert runs.mean_exploration[-1] == pytest.approx(runs.exploration.mean())
    assert runs.sd_exploration[-1] == pytest.approx(runs.exploration.std(ddof=1))


@pytest.mark.parametrize(
    ("env", "agent", "budget", "message"),
    [
        (Steady(), Fixed(4), 9, r"Fixed.act returned an action outside 0 to 3 \(life 0, step 1\)"),
        (Steady(), Fixed(-1), 9, "action outside 0 to 3"),
        (Steady(np.nan), Fixed(), 9, "reward that is NaN or infinite"),
        (Steady(-np.inf), Fixed(), 9, "reward that is NaN or infinite"),
        (Steady(1e31), Fixed(), 9, r"reward that .* past 1e\+30"),
        (Steady(shown=1), Fixed(), 9, "observation outside 0 to 0"),
        (Steady(), Fixed(), lambda key: 0.0, "budget function must return a finite number above 0"),
    ],
)
def test_faults_are_named(env, agent, budget, message):
    with pytest.raises(ValueError, match=message):
        js.simulate(env, agent, budget, lives=3, horizon=5)
    assert js.live(jax.random.key(0), env, agent, budget, 5).status > js.Status.ABSENT


@js.pytree
class Drift:
    """Its observation is a point in the plane, and it draws as only Threefry keys can."""

    n_states: int = 0
    n_actions: int = 2

    def reset(self, key):
        return jnp.zeros(2), js.Start(jnp.zeros(2))

    def step(self, key, point, action):
        point = point.at[action].add(1.0)
        return point, js.Outcome(point, jax.random.poisson(key, 3.0))


def test_observations_need_not_be_state_numbers():
    runs = js.simulate(Drift(), Fixed(1), lives=200, horizon=10, trace=True)
    np.testing.assert_array_equal(runs.trace_state[0, -1], [0, 9])
    assert runs.total_reward.mean() == pytest.approx(30, abs=2)
    assert runs.exploration.isnull().all()
    with pytest.raises(ValueError, match="numbered states"):
        js.simulate(Drift(), js.agents.STQ())
