"""In random finite worlds, every route to one number gives that number."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

import jaxsurv as js

STATES, ACTIONS, LIVES, HORIZON = 5, 2, 3000, 24
BUDGETS = [2, 5]


def random_world(seed):
    """Return the tables of a world with whole rewards, and what its terminal state does."""
    rng = np.random.default_rng(seed)
    ending = ["none", "ends", "restarts"][seed % 3]
    transitions = rng.dirichlet([3] * (STATES - 1) + [0.7], (STATES, ACTIONS))
    rewards = rng.integers(-2, 3, transitions.shape)
    if ending != "none":
        rewards[-1] = 0
    return transitions, rewards, ending


def exact_survival(transitions, rewards, ending, budget):
    """Push the chance of each state and budget forward, for uniform random actions."""
    under_way, saved, curve = {(0, budget): 1.0}, 0.0, [1.0]
    for _ in range(HORIZON):
        before, under_way = under_way, {}
        for (state, amount), chance in before.items():
            for action, after in np.ndindex(ACTIONS, STATES):
                share = chance * transitions[state, action, after] / ACTIONS
                left, is_terminal = amount + rewards[state, action, after], after == STATES - 1
                if left > 0 and is_terminal and ending == "ends":
                    saved += share
                elif left > 0:
                    place = 0 if is_terminal and ending == "restarts" else after, left
                    under_way[place] = under_way.get(place, 0) + share
        curve.append(saved + sum(under_way.values()))
    return np.array(curve)


def drawn(plot, runs, *arguments):
    return np.array(
        [line.get_ydata() for line in plot(runs, *arguments, ax=Figure().subplots()).lines]
    )


@pytest.mark.seeds(6)
def test_all_routes_agree(seed, tmp_path):
    transitions, rewards, ending = random_world(seed)
    terminal = None if ending == "none" else [STATES - 1]
    env = js.envs.Tabular(transitions, rewards, terminal=terminal, restart=ending == "restarts")
    options = {"lives": LIVES, "horizon": HORIZON, "seed": seed, "trace": True}
    runs = js.simulate(env, js.agents.Random(), BUDGETS, **options)
    js.export_csv(runs, tmp_path / "lives.csv")
    js.export_csv(js.summarize(runs), tmp_path / "summary.csv")
    lives = pd.read_csv(tmp_path / "lives.csv").groupby("budget").mean()
    summary, curves = pd.read_csv(tmp_path / "summary.csv"), js.kaplan_meier(runs)

    truth = np.array([exact_survival(transitions, rewards, ending, x) for x in BUDGETS])
    ruin = js.solvers.ruin_probability(env, np.full((STATES, ACTIONS), 0.5), BUDGETS, HORIZON)
    np.testing.assert_allclose([ruin.lower, ruin.upper], [1 - truth[:, -1]] * 2, atol=1e-6)
    assert (js.solvers.best_survival(env, BUDGETS, HORIZON).lower >= truth[:, -1] - 1e-6).all()
    least, most = stats.binom.interval(1 - 1e-6, LIVES, truth.clip(0, 1))
    survivors = (runs.survival * LIVES).round()
    assert ((least <= survivors) & (survivors <= most)).all()

    for curve in (curves.survival, drawn(js.plots.survival_curves, runs)):
        np.testing.assert_allclose(curve, runs.survival, atol=1e-6)
    rates = runs.survived.mean("life"), summary.survival_rate, lives.survived
    for rate in (*rates, drawn(js.plots.measure, runs, "survived")[0]):
        np.testing.assert_allclose(rate, runs.survival[:, -1], atol=1e-6)
    np.testing.assert_allclose(curves.low[:, -1], summary.survival_rate_low)
    np.testing.assert_allclose(curves.high[:, -1], summary.survival_rate_high)

    finals = summary.final_budget_mean, lives.final_budget, summary.total_reward_mean + BUDGETS
    for final in (*finals, drawn(js.plots.measure, runs, "final_budget")[0]):
        np.testing.assert_allclose(final, runs.final_budget.mean("life"))
    budgets = runs.trace_budget.fillna(runs.final_budget).clip(0)
    np.testing.assert_allclose(drawn(js.plots.mean_curve, runs)[:, 1:], budgets.mean("life"), 1e-6)
    np.testing.assert_allclose(runs.sd_budget[:, 1:], budgets.std("life", ddof=1), 1e-6)
    np.testing.assert_allclose(drawn(js.plots.budget_fan, runs), budgets.median("life"))


def test_curves_are_not_drawn_for_other_lives_than_their_own():
    def run(lives, horizon):
        bandit = js.envs.Tabular.bandit([0.0, 1.0])
        return js.simulate(bandit, js.agents.Random(), 9, lives=lives, horizon=horizon)

    few, many = run(10, 20), run(200, 30)
    for part in (many.isel(life=slice(10)), many.where(many.life > 5)):
        with pytest.raises(ValueError, match="recorded over other lives"):
            js.plots.mean_curve(part, ax=Figure().subplots())
    joined = xr.concat([many, few], pd.Index(["many", "few"], name="study"), join="outer")
    bands = [
        js.plots.mean_curve(runs, ax=Figure().subplots()).collections[-1].get_paths()[0].vertices
        for runs in (joined, few)
    ]
    np.testing.assert_allclose(*bands)
