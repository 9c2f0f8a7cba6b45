import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxsurv as js
from jaxsurv.envs import Tabular, grid_from_text, random_grid
from tests.helpers import SEEDS, Fixed


@pytest.mark.parametrize("seed", SEEDS)
def test_gamblers_ruin(seed):
    env, budgets = Tabular.bernoulli_bandit([0.6]), np.array([1, 3, 6])
    runs = js.simulate(env, Fixed(), budgets, lives=10_000, horizon=1500, seed=seed)
    ruin = (0.4 / 0.6) ** budgets
    errors = (1 - runs.survived.mean("life") - ruin) / np.sqrt(ruin * (1 - ruin) / 10_000)
    assert abs(errors).max() < 4.5


@jax.jit
def many_steps(model, key):
    keys = jax.random.split(key, 20_000)
    return jax.vmap(model.reset)(keys)[0], jax.vmap(model.step, (0, None, None))(keys, 1, 0)[1]


@given(st.integers(0, 10**6))
def test_steps_follow_the_tables(seed):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(5, 3), (5, 2))
    transitions[1, 0] = rng.permutation([0, 0, 0.1, 0.3, 0.6])
    rewards, start = rng.normal(size=(5, 2, 5)), rng.permutation([0, 0.25, 0.25, 0.5, 0])
    starts, outcome = many_steps(
        Tabular(transitions, rewards, start).prepare(), jax.random.key(seed)
    )
    np.testing.assert_allclose(outcome.reward, rewards[1, 0, outcome.observation], 1e-6)
    for drawn, chances in ((starts, start), (outcome.observation, transitions[1, 0])):
        counts, possible = np.bincount(drawn, minlength=5), chances > 0
        assert not counts[~possible].any()
        assert stats.chisquare(counts[possible], 20_000 * chances[possible]).pvalue > 1e-6


def test_arms_have_their_own_noise():
    agents = {"calm": Fixed(0), "wild": Fixed(1)}
    runs = js.simulate(Tabular.bandit([1, -2], [0, 9]), agents, lives=5000, horizon=1)
    np.testing.assert_allclose(runs.total_reward.mean("life"), [1, -2], atol=0.2)
    np.testing.assert_allclose(runs.total_reward.std("life"), [0, 3], atol=0.15)


@pytest.mark.parametrize(("restart", "steps", "total"), [(False, 2, 4), (True, 9, 15)])
def test_a_terminal_state_ends_or_restarts_and_drops_the_bootstrap(restart, steps, total):
    transitions = [[[0, 1, 0]], [[0, 0, 1]], [[0, 0, 0]]]
    env = Tabular(transitions, [[-1], [5], [0]], terminal=[2], restart=restart)
    agent = js.agents.QLearning(initial_value=10, learning_rate=1)
    life = js.simulate(env, agent, 3, lives=1, horizon=9, tables=True, regret=True).isel(life=0)
    assert (life.survived, life.terminated, life.survival_time) == (True, not restart, steps)
    assert (life.total_reward, life.regret, life.table_q[1, 0]) == (total, 0, 5)


def test_a_sparse_world_of_100_000_states_runs_and_is_saved(tmp_path):
    ring = (np.arange(100_000)[:, None, None] + np.array([[1, 2], [-1, -2]])) % 100_000
    env = Tabular(np.full(ring.shape, 0.5), np.ones((100_000, 2)), successors=ring)
    runs = js.simulate(env, js.agents.QLearning(), 1, lives=3, horizon=50)
    assert (runs.final_budget == 51).all()
    js.save(runs, tmp_path / "big.nc")
    assert js.rerun(js.load(tmp_path / "big.nc")).equals(runs)


def test_walls_block_moves_and_are_not_states():
    grid = grid_from_text("\r\n  S#3  \r\n\t...\r\n\r\n", spread=0, cost=(-1, -1))
    assert grid.cells.tolist() == [[0, 0], [0, 1], [1, 0], [2, 0], [2, 1]]
    model = grid.prepare()
    assert model.starts.tolist() == [1]
    assert model.successors[1, :, 0].tolist() == [1, 1, 1, 0]
    assert grid.mean_rewards().tolist() == [-1, -1, -1, -1, 2]


def test_random_grids_follow_their_seed():
    assert random_grid(1) == random_grid(1) != random_grid(2)
    assert random_grid(1, width=7, slip=0.1).n_states == 7 * random_grid(1).height


ONE = [[[1.0]]]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Tabular([[[1, 0]], [[0.5, 0.4]]], [[0], [0]]), r"\[1, 0\] must sum to 1, got 0.9"),
        (lambda: Tabular([[[2, -1]], [[0, 1]]], [[0], [0]]), r"\[0, 0, 1\] must be a probability"),
        (lambda: Tabular(np.ones((2, 3, 3)), 0), r"shape \[S, A, S\].* got \[2, 3, 3\]"),
        (lambda: Tabular(ONE, [0, 0]), r"rewards must have the shape \[1, 1\] or \[1, 1, 1\]"),
        (lambda: Tabular(ONE, [[np.nan]]), r"rewards\[0, 0\] must be finite"),
        (lambda: Tabular([[[1], [1, 0]]], [[0]]), "rectangular"),
        (lambda: Tabular(ONE, [[0]], start=1), "start must be from 0 to 0"),
        (lambda: Tabular(ONE, [[0]], start=[0.5]), "start must sum to 1"),
        (lambda: Tabular(ONE, [[0]], successors=[[[1]]]), "must be a state from 0 to 0"),
        (lambda: Tabular(ONE, [[0]], terminal=[0]), "start must not be a terminal"),
        (lambda: Tabular(ONE, [[0]], terminal=[0, 0]), "mask must be of booleans"),
        (lambda: Tabular(ONE, [[0]], restart=True), "restart needs terminal"),
        (lambda: Tabular.bernoulli_bandit([1.5]), r"chances\[0\] must be in"),
        (lambda: grid_from_text("S..\n.."), "row 2 has 2 cells"),
        (lambda: grid_from_text("S.x"), "row 1, column 3 has 'x'"),
        (lambda: grid_from_text("..."), "one start"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
