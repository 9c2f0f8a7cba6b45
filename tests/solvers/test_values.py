import gymnasium
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv.envs import Tabular
from jaxsurv.papers.stq import SETTINGS
from tests.helpers import Steady


@pytest.mark.parametrize(
    ("setting", "start", "at_start", "best"),
    [("authors", 2, 28.6335, 112.4150), ("printed", 0, 37.6595, 180.0)],
)
def test_true_values_of_the_papers_maps(setting, start, at_start, best):
    values = js.solvers.q_values(SETTINGS[setting].env, 0.95).max(axis=1)
    np.testing.assert_allclose([values[start], values.max()], [at_start, best], atol=1e-4)


def test_best_return_of_the_default_map():
    assert js.solvers.best_return(js.envs.SurvivalGrid(), 5000) == pytest.approx(27524.1, abs=0.05)


def test_slips_by_hand():
    env = js.envs.SurvivalGrid(2, 1, (0, 0), [(1, 0, 1)], spread=0, cost=(0, 0), slip=0.4)
    np.testing.assert_allclose(js.solvers.q_values(env, 0)[0], [0.7, 0.1, 0.1, 0.1], 1e-6)
    assert js.solvers.best_return(env, 2) == pytest.approx(0.7 + 0.7 * 0.9 + 0.3 * 0.7)


def test_a_world_without_tables_is_refused():
    with pytest.raises(TypeError, match="got Steady"):
        js.solvers.q_values(Steady())


def test_terminal_states_are_worth_nothing():
    chain = Tabular([[[0, 1]], [[0, 0]]], [[5], [0]], terminal=[1])
    assert js.solvers.q_values(chain, 0.9).tolist() == [[5], [0]]


def test_episodic_worlds_need_no_discount():
    lake = js.envs.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    assert js.solvers.q_values(lake, 1)[0].max() == pytest.approx(14 / 17, abs=1e-6)
    cliff = js.envs.from_gymnasium(gymnasium.make("CliffWalking-v1"))
    assert js.solvers.q_values(cliff, 1)[36].max() == -13
    slow = Tabular([[[0.9999, 0.0001]], [[0, 0]]], [[-1], [0]], terminal=[1])
    assert js.solvers.q_values(slow, 1)[0, 0] == pytest.approx(-10_000)


@pytest.mark.parametrize(
    ("successors", "rewards"),
    [
        ([[0, 2], [2, 2], [2, 2]], [[1, 0], [0, 0], [0, 0]]),  # earns for ever
        ([[1, 1], [0, 0], [2, 2]], [[1, 1], [-1, -1], [0, 0]]),  # swings for ever
        ([[0, 1], [2, 2], [2, 2]], [[0, 1], [-2, -2], [0, 0]]),  # would take the 1 on its last step
    ],
)
def test_values_that_do_not_exist_without_a_discount_are_refused(successors, rewards):
    world = Tabular(np.eye(3)[successors], rewards, terminal=[2])
    with pytest.raises(ValueError, match="do not settle"):
        js.solvers.q_values(world, 1)
