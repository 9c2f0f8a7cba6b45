import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import jaxsurv as js
from jaxsurv.envs import Tabular
from jaxsurv.solvers import best_survival, ruin_probability
from tests.helpers import SEEDS

SMALL = js.envs.SurvivalGrid(6, 2, (0, 0), [(5, 1, 4)], reward_variance=1, slip=0.2)


@pytest.mark.parametrize("stake", [1, 0.1])
def test_gamblers_ruin(stake):
    env, units = Tabular.bernoulli_bandit([0.3, 0.6], stake, -stake), np.array([1, 2.5, 7])
    expected = (0.4 / 0.6) ** np.ceil(units)
    ruin, best = (
        ruin_probability(env, [1], units * stake, 3000),
        best_survival(env, units * stake, 3000),
    )
    for bound in (ruin.lower, ruin.upper, 1 - best.lower, 1 - best.upper):
        np.testing.assert_allclose(bound, expected, atol=1e-6)


def test_a_small_cost_is_not_rounded_away():
    assert best_survival(Tabular.bandit([-1e-5], 0), 1e-3, 1000).upper < 1e-9
    lottery = Tabular.bernoulli_bandit([1e-4], win=10_000, loss=-0.001)
    bounds = best_survival(lottery, 1, 5000)
    assert bounds.lower <= 1 - (1 - 1e-4) ** 1000 <= bounds.upper


def test_a_short_horizon_by_hand():
    ruin = ruin_probability(Tabular.bernoulli_bandit([0.5]), [0], 1, horizon=3)
    assert ruin.lower == pytest.approx(1 / 2 + 1 / 8) == ruin.upper.item()


def test_bounds_enclose_a_gaussian_step_and_close_in():
    env, exact = Tabular.bandit([-0.3], 4), stats.norm.cdf(-0.7 / 2)
    coarse, fine = (ruin_probability(env, [0], 1, 1, levels=n) for n in (64, 4096))
    assert coarse.lower <= fine.lower <= exact <= fine.upper <= coarse.upper
    assert fine.upper - fine.lower < 0.003


def test_a_terminal_state_is_safe_unless_the_life_restarts():
    def survival(restart):
        env = Tabular([[[0, 1]], [[0, 1]]], [[-1], [0]], terminal=[1], restart=restart)
        return best_survival(env, [1, 2, 6], 5).lower.round(9).values.tolist()

    assert (survival(False), survival(True)) == ([0, 1, 1], [0, 0, 1])


def test_bounds_enclose_simulations_of_their_policies():
    budgets, lives = [1, 3, 6], 20_000
    best = best_survival(SMALL, budgets, 60, levels=2048)
    wandering = 1 - ruin_probability(SMALL, np.full((12, 4), 0.25), budgets, 60, levels=2048)
    agents = {"safest": js.agents.Safest(SMALL, 6, 60, 2048), "random": js.agents.Random()}
    assert (best.upper - best.lower).max() < 0.03
    for seed in SEEDS:
        rates = js.simulate(SMALL, agents, budgets, lives=lives, horizon=60, seed=seed).survived
        margin = 4.5 * (0.25 / lives) ** 0.5
        ranges = (best.lower, best.upper), (wandering.upper, wandering.lower)
        for rate, (low, high) in zip(rates.mean("life"), ranges, strict=True):
            assert ((low - margin <= rate) & (rate <= high + margin)).all()


def test_the_safest_policy_is_bold_only_when_it_has_to_be():
    # Arm 0 loses 1 for sure, and arm 1 wins or loses 10.
    env = Tabular([[[1, 0], [0.5, 0.5]]], [[[-1, 0], [10, -10]]], successors=[[[0, 0], [0, 0]]])
    runs = js.simulate(env, js.agents.Safest(env, 6, 5), [5, 6], horizon=5, trace=True)
    assert runs.survived.sel(budget=6).all()
    assert (runs.trace_action.sel(budget=6) == 0).all()
    assert runs.survived.sel(budget=5).mean() == pytest.approx(0.5, abs=0.1)


def test_the_limit_is_drawn():
    ax = js.plots.limit(Tabular.bernoulli_bandit([0.75]), [2, 1], 999, ax=Figure().subplots())
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [2 / 3, 8 / 9], atol=1e-6)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ruin_probability(SMALL, [0], 1, 5), "policy must have the shape"),
        (lambda: ruin_probability(SMALL, [4] * 12, 1, 5), "must be an action from 0 to 3"),
        (lambda: ruin_probability(SMALL, np.ones((12, 4)), 1, 5), "must sum to 1"),
        (lambda: best_survival(SMALL, 0, 5), "budget must be in"),
        (lambda: best_survival(SMALL, 1, 5, levels=10**8), "levels must be at most"),
        (lambda: best_survival(SMALL, 100, 5, unit=0.01), "unit must be in"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


@pytest.mark.parametrize("scale", [1e-20, 1e-4, np.pi, 7e12])
@pytest.mark.parametrize(("win", "loss"), [(1, -1), (0.7, -0.3)])
def test_bounds_do_not_depend_on_the_unit(scale, win, loss):
    def bounds(scale):
        env = js.envs.Tabular.bernoulli_bandit([0.45, 0.6], win * scale, loss * scale)
        return js.solvers.best_survival(env, 3 * scale, 200)[["lower", "upper"]].to_dataarray()

    np.testing.assert_allclose(bounds(scale), bounds(1)[0].item(), atol=1e-6)
