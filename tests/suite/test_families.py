import jax.numpy as jnp
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv.suite import FAMILIES, worlds
from jaxsurv.suite.rivals import BASELINES
from tests.helpers import Fixed


@pytest.mark.parametrize("name", FAMILIES)
def test_a_seed_gives_one_world_in_which_skill_pays(name):
    family = FAMILIES[name]
    (world, other), again = family.test_worlds(2).values(), family.world(10_000)
    rewards = [x.prepare().rewards for x in (world, again, other)]
    assert np.array_equal(rewards[0], rewards[1])
    assert not np.array_equal(rewards[0], rewards[2])
    assert js.solvers.best_return(world, family.horizon) > family.easy


def test_tuning_and_testing_share_no_seed():
    family = js.suite.Family("numbers", lambda seed: seed, 1, 2, 3)
    assert not family.tuning_worlds(10_000).keys() & family.test_worlds(10_000).keys()
    with pytest.raises(ValueError, match="worlds"):
        family.tuning_worlds(10_001)


def test_the_shuffled_map_is_the_papers():
    expected = js.solvers.best_return(js.envs.SurvivalGrid(), 200)
    assert js.solvers.best_return(worlds.papers_grid(7), 200) == pytest.approx(expected)


def test_the_limits_of_a_bandit_have_a_closed_form():
    table = js.suite.limits(js.suite.Family("coin", coin, 2, 5, 400), worlds=1)
    np.testing.assert_allclose(table.final_budget, [2 + 0.5 * 400, 5 + 0.5 * 400], rtol=1e-6)
    for bound in (table.survival_lower, table.survival_upper):  # the gambler's ruin
        np.testing.assert_allclose(bound, [1 - 3.0**-2, 1 - 3.0**-5], rtol=1e-5)


def coin(seed):
    return js.envs.Tabular.bernoulli_bandit([0.4, 0.75])


@pytest.mark.parametrize("name", FAMILIES)
def test_every_baseline_is_tuned_for_both_budgets(name):
    for budget in ("tight", "easy"):
        assert list(js.suite.baselines(name, budget)) == list(BASELINES)


def test_a_perfect_player_reaches_the_limit_of_four_rooms():
    pytest.importorskip("gymnax")
    family = js.suite.OPTIONAL_FAMILIES["FourRooms"]
    world = family.world(3)
    runs = js.simulate(world, Route(), lives=1, horizon=140)
    assert runs.total_reward.item() == pytest.approx(family.best_return(world, 140))


@js.pytree
class Route(Fixed):
    def act(self, key, steps, now):
        return steps, jnp.array([0] + [1] * 8 + [2] * 5)[steps % 14]
