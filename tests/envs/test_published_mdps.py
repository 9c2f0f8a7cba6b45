"""MDPs in the forms that people have them, against their published values."""

import gymnasium
import jax
import numpy as np
import pytest
from scipy import sparse

import jaxsurv as js
from jaxsurv.envs import Tabular
from tests.helpers import SEEDS, Fixed

FOREST = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
TIMBER = np.array([[0, 0], [0, 1], [4, 2]])
BY_MOVE = TIMBER.T[:, :, None].repeat(3, axis=2)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Tabular.by_action(FOREST, TIMBER),
        lambda: Tabular.by_action(FOREST.tolist(), BY_MOVE),
        lambda: Tabular([sparse.csr_matrix(x) for x in FOREST], sparse.csr_array(TIMBER)),
        lambda: Tabular(tuple(map(sparse.coo_array, FOREST)), [*map(sparse.lil_array, BY_MOVE)]),
        lambda: Tabular.by_action(np.array([*map(sparse.csc_matrix, FOREST)], object), TIMBER),
    ],
)
def test_pymdptoolboxs_forest(build):
    values = js.solvers.q_values(build(), 0.9).max(axis=1)
    np.testing.assert_allclose(values, [26.244, 29.484, 33.484], rtol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_sparse_matrices_give_the_lives_of_dense_ones(seed):
    rng = np.random.default_rng(seed)
    chances = rng.random((4, 4, 4)) * (rng.random((4, 4, 4)) < 0.4) + np.eye(4)
    chances /= chances.sum(axis=-1, keepdims=True)
    rewards = rng.normal(size=chances.shape)
    dense = Tabular(chances.swapaxes(0, 1), rewards.swapaxes(0, 1))
    worlds = dense, Tabular.by_action([*map(sparse.dok_array, chances)], rewards)
    one, other = (js.simulate(x, js.agents.Random(), lives=20, horizon=30) for x in worlds)
    assert one.equals(other)


def test_a_large_sparse_world_is_never_made_dense():
    ring = sparse.eye_array(300_000, k=1) + sparse.eye_array(300_000, k=-299_999)
    world = Tabular([ring, ring.T], np.arange(300_000))
    assert world.successors[0].tolist() == [[1], [299_999]]


def test_russell_and_norvigs_four_by_three_world():
    grid = js.envs.grid_from_text(["...G", ".#.X", "S..."], terminal="GX").prepare()
    ahead = np.eye(11)[grid.successors[..., 0]]
    chances = 0.8 * ahead + 0.1 * (np.roll(ahead, 1, axis=1) + np.roll(ahead, -1, axis=1))
    world = Tabular(chances, [-0.04] * 9 + [-1, 1], terminal=[9, 10], terminal_rewards="paid")
    assert js.solvers.q_values(world, 1)[0].max() == pytest.approx(0.705, abs=5e-4)


def test_sutton_and_bartos_gambler():
    """Action a stakes a + 1. The rows of stakes that are too high hold no valid numbers."""
    capital, stake = np.ogrid[:101, 1:51]
    available = stake <= np.minimum(capital, 100 - capital)
    successors = np.stack([capital + stake, capital - stake], axis=-1).clip(0, 100)
    rewards = np.where(available[..., None], successors == 100, [7, -np.inf])
    chances = available[..., None] * [0.4, 0.6]
    ends = {"terminal": [100], "deadly": [0]}
    gambler = Tabular(chances, rewards, 50, successors, available_actions=available, **ends)
    q = js.solvers.q_values(gambler, 1)
    np.testing.assert_allclose(q.max(axis=1)[[25, 50, 75]], [0.16, 0.4, 0.64], rtol=1e-6)
    assert np.isfinite(q[3]).sum() == 3
    runs = js.simulate(gambler, js.agents.Policy.greedy(q), lives=20_000)
    assert runs.survived.mean() == pytest.approx(0.4, abs=0.012)
    assert js.rerun(runs).equals(runs)


@pytest.mark.parametrize("backend", ["kernel", "jax"])
def test_agents_keep_to_the_actions_that_a_state_has(backend):
    available = np.array([[1, 0, 1, 1], [0, 1, 0, 0]], bool)
    world = Tabular(np.full((2, 4, 2), 0.5), [-1, -1], available_actions=available)
    wandering = js.agents.QLearning(epsilon=1, discount=0.5)
    agents = {"random": js.agents.Random(), "Q": wandering, "STQ": js.agents.STQ()}
    runs = js.simulate(
        world, agents, lives=20, horizon=300, trace=True, tables=True, backend=backend
    )
    assert available[runs.trace_state, runs.trace_action].all()
    assert (runs.exploration == 1).all()
    taken = runs.trace_action.where(runs.trace_state == 0).sel(agent=["random", "Q"])
    assert ((taken == 2).sum() / taken.count()).item() == pytest.approx(1 / 3, abs=0.03)
    # A missing action's 0 would be the best value, and keep the others above -1 / (1 - 0.5).
    expected = np.where(available, -2, -np.inf)
    np.testing.assert_allclose(runs.table_q.sel(agent="Q", life=0), expected, atol=1e-3)
    with pytest.raises(ValueError, match="Fixed.act returned an action that the state lacks"):
        js.simulate(world, Fixed(1), backend=backend)


def test_endings_and_available_actions_can_be_swept():
    chain = Tabular(
        np.eye(4)[[1, 2, 3, 3], None], [1, 2, 4, 8], deadly=[1], terminal_rewards="paid"
    )
    runs = js.simulate(chain, Fixed(), lives=1, over={"env.deadly": [[1], [2]]})
    assert not runs.survived.any()
    assert runs.total_reward.values.ravel().tolist() == [1 + 2, 1 + 2 + 4]
    arms = Tabular([[[1], [1], [np.nan]]], [[1, 5, 9]], available_actions=[[1, 0, 0]])
    over = {"env.available_actions": [[[1, 0, 0]], [[0, 1, 0]]]}
    runs = js.simulate(arms, js.agents.Random(), lives=1, horizon=2, over=over)
    assert runs.total_reward.values.ravel().tolist() == [2, 10]
    with pytest.raises(ValueError, match=r"transitions\[0, 2\] must sum to 1"):
        js.simulate(arms, Fixed(), over={"env.available_actions": [[[0, 0, 1]]]})
    for world in (chain, arms):
        traced = jax.jit(Tabular.prepare)(world)
        assert jax.tree.all(jax.tree.map(np.array_equal, traced, world.prepare()))


def test_the_frozen_lake():
    lake = js.envs.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    assert js.solvers.q_values(lake, 1)[0].max() == pytest.approx(14 / 17, abs=1e-6)
    assert js.solvers.best_return(lake, 100) == pytest.approx(0.7442, abs=5e-5)


EYE = sparse.eye_array(2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Tabular(sparse.vstack([EYE, EYE]), [0, 0]), "ordered by state or by action"),
        (lambda: Tabular([EYE, sparse.eye_array(3)], [0, 0]), r"transitions\[1\] must have"),
        (lambda: Tabular([EYE, -EYE], [0, 0]), r"transitions\[0, 1, 0\] must be a probability"),
        (lambda: Tabular([EYE, 0 * EYE], [0, 0]), r"\[0, 1\] must sum to 1.*available_actions"),
        (lambda: Tabular([EYE, EYE], [EYE]), "rewards must have 2 matrices"),
        (lambda: Tabular([EYE], [0, np.nan]), "rewards.* must be finite"),
        (lambda: Tabular([EYE], [0, 0], available_actions=[[1], [0]]), "leaves state 1 none"),
        (lambda: Tabular([EYE], [0, 0], available_actions=[[1], [2]]), "true or false"),
        (lambda: Tabular([EYE], [0, 0], slip=0.1, available_actions=[[1], [1]]), "slip must be 0"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(ValueError, match=message):
        build()
