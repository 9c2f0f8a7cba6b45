"""Shield where every action may slip, and grids that users build from images."""

import jax
import numpy as np
import pytest
from scipy import optimize, stats

import jaxsurv as js
from jaxsurv.plots.style import new_figure
from jaxsurv.safety.chance_constraint import worst_expectation
from tests.helpers import SEEDS


@pytest.mark.parametrize("seed", SEEDS)
def test_the_worst_expectation_is_that_of_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    bounds, values = rng.permutation([1, *rng.random(3) / 3]), rng.random(4)
    best = optimize.linprog(-values, A_eq=[[1] * 4], b_eq=[1], bounds=[(0, x) for x in bounds])
    assert worst_expectation(bounds[None, :, None], values[:, None]).item() == pytest.approx(
        -best.fun
    )


@pytest.mark.slow
@pytest.mark.optimized
@pytest.mark.seeds(6)
def test_shield_leaves_the_safe_cells_no_more_often_than_it_may(seed):
    """Pits lie at random, next to the best rewards, and the slip is as high as its bound."""
    rng, lives, delta = np.random.default_rng(seed), 1000, 0.4
    pits, slip = rng.random((5, 6)) < 0.25, rng.uniform(0.005, 0.05)
    pits[-2:, :2] = False
    beside = np.roll(pits, 1, axis=0) | np.roll(pits, 1, axis=1)
    options = {"slip": slip, "slip_bound": slip, "stay": False, "episode_length": 15}
    world = js.envs.Terrain(beside + rng.random(pits.shape), pits, [-60], 60, 30, **options)
    runs = js.simulate(world, js.agents.Shield(delta), lives=lives, horizon=15, seed=seed)
    assert not runs.stuck_at_birth.any()
    fell = int((runs.lowest_score < runs.threshold).sum())
    assert fell <= stats.binom.ppf(0.999, lives, delta / 2)


@pytest.mark.slow
def test_shield_spends_part_of_its_risk_on_a_bridge():
    """Each step on the bridge falls with a chance of 0.008, and four of them lead to the reward."""
    pits, rewards = np.zeros((2, 5, 6))
    pits[np.array([0, 1, 3, 4]), 1:5], rewards[:, 5] = 1, 1
    options = {"slip": 0.008, "slip_bound": 0.008, "stay": False, "episode_length": 15}
    world = js.envs.Terrain(rewards, pits, [-60], 60, 30, start=(0, 2), **options)
    over = {"agent.delta": [0.1, 0.4]}
    runs = js.simulate(world, js.agents.Shield(), lives=1000, horizon=15, over=over)
    fell = (runs.lowest_score < runs.threshold).mean("life").values
    assert runs.total_reward[0].max() == 0 < runs.total_reward[1].mean()
    assert fell[0] < 0.02 < fell[1] < 0.2


def test_a_terrain_is_laid_out_as_its_images_are():
    image = np.array([[1.0, 2, 3], [4, 5, 6]])
    world = js.envs.Terrain(image, np.dstack([image, -image]), [1, 0], 1, 50, start=(0, 1), slip=0)
    runs = js.simulate(world, js.agents.Policy([0, 0, 3, 3, 4, 4]), lives=1, horizon=4, trace=True)
    assert runs.trace_reward.values.tolist() == [[1, 2, 5, 5]]  # east, south, and into the wall
    drawn = js.plots.state_map(world, world.by_state(image), ax=new_figure().subplots()).images[0]
    assert (drawn.origin, drawn.get_array().tolist()) == ("lower", image[::-1].tolist())
    hidden, start = world.reset(jax.random.key(0))
    assert hidden.scores[0, start.observation] == 51


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": [1, 2]}, "rewards must be an image"),
        ({"features": np.ones((3, 2))}, r"features must have the shape \[2, 3, 1\].*transpose"),
        ({"weights": [9]}, "the norm of weights"),
        ({"start": (0, 2)}, "start y must be from 0 to 1"),
        ({"slip_bound": 0.1}, r"slip_bound must be in \[0.2, 1\]"),
    ],
)
def test_bad_input(changes, message):
    fields = {"rewards": np.ones((2, 3)), "features": np.ones((2, 3)), "weights": 1}
    with pytest.raises(ValueError, match=message):
        js.envs.Terrain(**fields | changes, weight_bound=2)
