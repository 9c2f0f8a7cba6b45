import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv.agents import STQ, Policy, QLearning
from tests.helpers import Steady, compilations

GRID = js.envs.SurvivalGrid(5, 2, (0, 0), ((4, 1, 3.0),))
TABLE = np.arange(40.0).reshape(10, 4)


@pytest.mark.parametrize("backend", ["kernel", "jax"])
def test_tables_start_where_they_are_told_to(backend):
    named = xr.DataArray(TABLE.T, dims=("action", "state"))
    agents = {"Q": QLearning(named, learning_rate=0), "STQ": STQ(0, 0, -TABLE, 0, 0, 0.9, named)}
    runs = js.simulate(GRID, agents, lives=2, horizon=3, tables=True, backend=backend)
    assert (runs.table_q.values == TABLE).all()
    assert (runs.table_k.sel(agent="STQ").values == -TABLE).all()
    assert js.rerun(runs).equals(runs)


def test_tables_can_be_swept_and_cut_from_a_result_of_larger_worlds():
    padded = np.pad(TABLE, ((0, 5), (0, 1)), constant_values=np.nan)
    over = {"agent.initial_value": [padded, 2 * TABLE]}
    runs = js.simulate(GRID, QLearning(learning_rate=0), over=over, lives=1, horizon=1, tables=True)
    np.testing.assert_array_equal(runs.table_q[:, 0], [TABLE, 2 * TABLE])


def test_the_true_values_earn_their_return_as_a_policy_and_as_a_start():
    q = js.solvers.q_values(GRID, 0.99)
    agents = {"frozen": Policy.greedy(q), "warm": QLearning(q, 0, 0), "fixed": Policy(q.argmax(1))}
    runs = js.simulate(GRID, agents, lives=1000, horizon=100, regret=True)
    np.testing.assert_allclose(runs.regret.mean("life"), 0, atol=0.4)  # four standard errors


def test_a_policy_draws_its_actions_by_their_chances():
    chances = [0, 0.25, 0.75, 0]
    runs = js.simulate(Steady(), Policy([chances]), horizon=100, trace=True)
    shares = np.bincount(runs.trace_action.values.ravel(), minlength=4) / 50_000
    np.testing.assert_allclose(shares, chances, rtol=0.04)


@pytest.mark.parametrize("agent", [QLearning(7, 1, "1/n", 0), STQ(0, 0, 7, 1, "1/n", 0)])
def test_a_rate_of_one_over_n_gives_the_mean_reward(agent):
    runs = js.simulate(Steady(noise=1), agent, lives=1, horizon=200, trace=True, tables=True)
    means = [runs.trace_reward.where(runs.trace_action == a).mean() for a in range(4)]
    np.testing.assert_allclose(runs.table_q.squeeze(), means, rtol=1e-5)
    assert js.rerun(runs).equals(runs)


def test_the_rate_may_follow_a_schedule():
    agent = QLearning(learning_rate=optax.linear_schedule(0.5, 0, 2), discount=0)
    runs = js.simulate(Steady(8, n_actions=1), agent, lives=1, horizon=9, tables=True)
    assert runs.table_q.item() == 5  # 0 + 8 / 2, then 4 + 4 / 4


def test_a_state_is_carried_from_one_life_to_the_next():
    agent = QLearning(learning_rate=0.5, discount=0)

    def two_lives(length):
        world, key = Steady(8, length=length, n_actions=1), jax.random.key(0)
        first = js.live(key, world, agent, horizon=9, keep_state=True).agent_state
        second = js.live(key, world, agent, horizon=9, agent_state=first, keep_state=True)
        return agent.tables(first)["q"][0, 0], agent.tables(second.agent_state)["q"][0, 0]

    # The last step of each life is terminal, and nothing is learned after it.
    np.testing.assert_array_equal(jax.vmap(two_lives)(jnp.array([1.0, 2.0])), [[4, 6], [6, 7.5]])


def test_a_state_that_was_not_kept_or_does_not_fit_is_refused():
    arguments = jax.random.key(0), Steady(), QLearning(), None, 2
    with pytest.raises(ValueError, match="without keep_state=True"):
        js.live(*arguments, agent_state=js.live(*arguments).agent_state)
    with pytest.raises(TypeError, match="not of this agent in a world of this size"):
        js.live(*arguments, agent_state=TABLE)
    with pytest.raises(ValueError, match="discloses knowledge at birth"):
        js.live(arguments[0], js.envs.HazardGrid(3), QLearning(), agent_state=TABLE)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: QLearning(TABLE.T), r"initial_value must have the shape \[10, 4\].*transpose"),
        (lambda: STQ(initial_q=TABLE[1:]), r"initial_q must have the shape \[10, 4\]"),
        (lambda: QLearning(xr.DataArray(TABLE[None], dims=("life", "s", "a"))), "one life"),
        (lambda: QLearning(np.where(TABLE == 5, np.nan, 0)), r"initial_value\[1, 1\]"),
        (lambda: QLearning(learning_rate="1/t"), "learning_rate must be a number, a schedule"),
        (lambda: QLearning(learning_rate=lambda t: 2.0), "learning_rate at step 0"),
        (lambda: Policy([4] * 10), "each action in policy must be from 0 to 3"),
        (lambda: Policy([0.5] * 10), r"policy\[0\] must be the number of an action"),
        (lambda: Policy([0] * 9), "policy must have the shape"),
        (lambda: Policy(TABLE), r"policy\[0\] must sum to 1"),
    ],
)
def test_bad_input_is_named_before_anything_compiles(build, message):
    with compilations() as compiled, pytest.raises((ValueError, TypeError), match=message):
        js.simulate(GRID, build())
    assert not compiled
