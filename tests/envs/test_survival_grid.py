import jax
import numpy as np
import pytest
from scipy import stats

import jaxsurv as js
from tests.helpers import SEEDS, compilations

GRID = js.envs.SurvivalGrid()
EAST, NORTH, WEST, SOUTH = range(4)


def state(x, y):
    return x * 5 + y


def sample(env, at, action, seed, count=50_000):
    keys = jax.random.split(jax.random.key(seed), count)
    return jax.vmap(env.step, (0, None, None))(keys, np.int32(at), np.int32(action))[1]


def test_mean_rewards_by_hand():
    means = GRID.mean_rewards()
    assert means[state(0, 2)] == pytest.approx(-0.5 + 0.3**7 + 2 * 0.3**14 + 10 * 0.3**24)
    assert means[state(23, 3)] == pytest.approx(-0.5 - 0.5 * 23 / 24 + 10 + 2 * 0.3**10)
    assert means[state(24, 3)] == pytest.approx(-1 + 3 + 2 * 0.3**11)


@pytest.mark.parametrize(
    ("cell", "action", "after"),
    [
        ((3, 2), EAST, (4, 2)),
        ((3, 2), NORTH, (3, 3)),
        ((3, 2), WEST, (2, 2)),
        ((3, 2), SOUTH, (3, 1)),
        ((0, 0), WEST, (0, 0)),
        ((0, 0), SOUTH, (0, 0)),
        ((24, 4), EAST, (24, 4)),
        ((24, 4), NORTH, (24, 4)),
    ],
)
def test_a_move_is_paid_by_the_cell_arrived_in(cell, action, after):
    outcome = sample(js.envs.SurvivalGrid(reward_variance=0), state(*cell), action, 0, 1)
    assert outcome.observation == state(*after)
    assert outcome.reward[0] == pytest.approx(GRID.mean_rewards()[state(*after)])


@pytest.mark.parametrize("seed", SEEDS)
def test_slips_are_uniform_and_noise_is_gaussian_whatever_the_move(seed):
    outcome = sample(js.envs.SurvivalGrid(slip=0.4), state(3, 2), EAST, seed)
    noise = np.asarray(outcome.reward - GRID.mean_rewards()[outcome.observation]) / 0.1**0.5
    cells, counts = np.unique(outcome.observation, return_counts=True)
    assert cells.tolist() == [state(2, 2), state(3, 1), state(3, 3), state(4, 2)]
    assert stats.chisquare(counts, np.array([0.1, 0.1, 0.1, 0.7]) * len(noise)).pvalue > 1e-4
    for cell in cells:
        assert stats.kstest(noise[outcome.observation == cell], "norm").pvalue > 1e-4


def test_a_single_cell_with_no_spots():
    env = js.envs.SurvivalGrid(width=1, height=1, start=(0, 0), spots=(), reward_variance=0)
    assert js.live(jax.random.key(0), env, js.agents.Random(), 2, horizon=9).survival_time == 4


@pytest.mark.parametrize("walls", [(), ((1, 0), (3, 2), (1, 1), (4, 2))])
def test_a_traced_grid_has_the_tables_that_numpy_gives_without_compiling(walls):
    grid = js.envs.SurvivalGrid(5, 3, (2, 1), ((4, 0, 7.0), (0, 2, 1.5)), walls=walls)
    with compilations() as compiled:
        tables = grid.prepare()
    assert not compiled
    traced = jax.jit(js.envs.SurvivalGrid.prepare)(grid)
    for ours, theirs in zip(*map(jax.tree.leaves, (tables, traced)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
