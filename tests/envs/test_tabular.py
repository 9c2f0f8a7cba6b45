import dataclasses
import itertools

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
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
        (lambda: Tabular(np.ones((2, 3, 3)), 0), r"shape \[S, A, S\].* got \[2, 3, 3\].*by_action"),
        (lambda: Tabular([[[1], [1]]], [[0], [0]]), r"rewards must .* got \[2, 1\].*transpose"),
        (lambda: Tabular(ONE, [[0]], terminal=[(0, 1)]), "turn coordinates into numbers"),
        (lambda: Tabular(ONE, [[0]], slip=1.0000001), r"in \[0, 1\], got 1.0000001"),
        (lambda: Tabular(ONE, [0, 0]), r"rewards must have the shape \[1\] or \[1, 1\] or"),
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


def textbook_grid():
    """Russell and Norvig's 4 x 3 world, with its rewards by state."""
    cells = [(x, y) for y in range(3) for x in range(4) if (x, y) != (1, 1)]
    moves, transitions = [(1, 0), (0, 1), (-1, 0), (0, -1)], np.zeros((11, 4, 11))
    for (state, (x, y)), action in itertools.product(enumerate(cells), range(4)):
        for turn, chance in ((0, 0.8), (1, 0.1), (3, 0.1)):
            dx, dy = moves[(action + turn) % 4]
            after = cells.index((x + dx, y + dy)) if (x + dx, y + dy) in cells else state
            transitions[state, action, after] += chance
    rewards = np.full((11, 4), -0.04)
    rewards[6], rewards[10] = -1, 1
    return transitions, rewards


def test_rewards_on_terminal_states_have_to_be_explained():
    with pytest.raises(ValueError, match='terminal state 6 has rewards.*terminal_rewards="paid"'):
        Tabular(*textbook_grid(), terminal=[6, 10])
    paid = Tabular(*textbook_grid(), terminal=[6, 10], terminal_rewards="paid")
    assert js.solvers.q_values(paid, 1)[0].max() == pytest.approx(0.705, abs=5e-4)
    swept = dataclasses.replace(paid, slip=0.0)  # which must not pay them a second time
    assert js.solvers.best_return(swept, 200) == pytest.approx(0.705, abs=5e-4)
    ignored = Tabular(*textbook_grid(), terminal=[6, 10], terminal_rewards="ignored")
    assert js.solvers.best_return(ignored, 200) == pytest.approx(-0.201, abs=5e-4)


@pytest.mark.parametrize(
    "names", [("state", "action", "next_state"), ("s", "a", "s'"), ("from", "Actions", "toState")]
)
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_named_axes_are_read_by_their_names(names, order):
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(3), (3, 3)), rng.normal(size=(3, 3))
    named = xr.DataArray(transitions, dims=names).transpose(*(names[i] for i in order))
    frame = pd.DataFrame(rewards.T).rename_axis(index=names[1], columns=names[0])
    got, expected = Tabular(named, frame), Tabular(transitions, rewards)
    assert jax.tree.all(jax.tree.map(np.array_equal, got, expected))


def test_states_labelled_in_two_orders_are_refused():
    labels = {"state": ["a", "b"], "action": [0], "next_state": ["b", "a"]}
    with pytest.raises(ValueError, match="in different orders"):
        Tabular(xr.DataArray([[[1, 0]], [[0, 1]]], labels), [[0], [0]])


def test_probabilities_may_be_off_by_rounding():
    rest = 1 - 0.9 - 0.1
    assert rest < 0
    world = Tabular([[[0.9, 0.1, rest]]] * 3, np.zeros((3, 1)), [rest, 0.9, 0.1], slip=rest)
    assert (world.transitions.shape[-1], world.start[0], world.slip) == (2, 0, 0)
    assert js.solvers.best_return(Tabular.bernoulli_bandit([rest, 1 + 3e-16]), 1) == 1


def test_a_sparse_row_may_be_padded_with_minus_one():
    world = Tabular([[[1, 0]], [[0.5, 0.5]]], [[1], [0]], successors=[[[1, -1]], [[0, 1]]])
    assert js.solvers.best_return(world, 3) == 1.5


@pytest.mark.parametrize(
    "drawing",
    [
        "S#2\n   \n # ",
        "\r\nS#2\r\n   \r\n # \r\n",
        ["S#2", "   ", " # "],
        np.array([list("S#2"), list("   "), list(" # ")]),
    ],
)
def test_spaces_in_a_legend_are_cells(drawing):
    grid = grid_from_text(drawing, {" ": 0})
    assert (grid.width, grid.height, grid.start) == (3, 3, (0, 2))
    assert grid.walls.tolist() == [[1, 0], [1, 2]]


def test_an_indented_map_with_spaces_is_read_only_if_it_has_walls_on_both_sides():
    assert grid_from_text("\n    #S #\n    #  #\n    ", {" ": 0}).n_states == 4
    with pytest.raises(ValueError, match="a cell or indentation"):
        grid_from_text("\n    S #\n      #\n    ", {" ": 0})
