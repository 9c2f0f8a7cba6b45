import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import jaxsurv as js
from jaxsurv.analysis.across import Scores, improvement
from jaxsurv.plots.style import new_figure
from tests.helpers import SEEDS


def result(scores, dims=("agent", "env", "life")):
    coords = {"agent": list("abcd")[: len(scores)]} if "agent" in dims else {}
    return xr.Dataset({"survived": (dims, scores > 0), "score": (dims, scores)}, coords)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_estimates_are_scipys(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(0, 9, (2, 6, 10)) * rng.integers(1, 4, (6, 1)) * 1.0
    row = js.summarize(result(scores), across="env").iloc[0]
    assert (row.worlds, row.lives) == (6, 60)
    assert row.score_mean == pytest.approx(scores[0].mean())
    assert row.score_iqm == pytest.approx(stats.trim_mean(scores[0].ravel(), 0.25))
    assert row.survival_rate == pytest.approx((scores[0] > 0).mean())
    row = js.compare(result(scores), "a", "b", ["score"], across="env").iloc[0]
    assert row.difference == pytest.approx((scores[0] - scores[1]).mean())
    assert row.iqm == pytest.approx(stats.trim_mean((scores[0] - scores[1]).ravel(), 0.25))
    assert row.improvement == pytest.approx(stats.mannwhitneyu(*scores, axis=1)[0].mean() / 100)
    line = js.plots.performance_profile(result(scores), "score", ax=new_figure().subplots()).lines[
        1
    ]
    x, y = line.get_data()
    np.testing.assert_allclose(y, (scores[1].ravel() > x[:, None]).mean(axis=1))


@pytest.mark.slow
@pytest.mark.parametrize(("worlds", "shared"), [(5, 0), (20, 0), (20, 3)])
def test_intervals_cover_with_noise_that_all_worlds_share(worlds, shared):
    """A score is a normal for its world, one for its life's number, and one of its own."""
    rng, counted, covers = np.random.default_rng(worlds), np.ones((worlds, 30), bool), []
    chance = stats.norm.cdf(0.5 / (1 + 2 * (1 + shared**2)) ** 0.5)
    for _ in range(300):
        baseline, xs = shared * rng.normal(size=30) + rng.normal(size=(2, *counted.shape))
        xs += 0.5 + rng.normal(size=(worlds, 1))
        scores = Scores(xs, counted)
        found = scores.mean(), scores.interquartile_mean(), improvement(xs, baseline, counted)
        ends = zip(found, (0.5, 0.5, chance), strict=True)
        null = Scores(xs - 0.5, counted).p_value() > 0.05
        covers.append([*(x.low <= truth <= x.high for x, truth in ends), null])
    assert (np.mean(covers, axis=0) > 0.95 - 3 * (0.95 * 0.05 / 300) ** 0.5).all()
    assert np.mean(covers) < 0.995


def test_every_world_weighs_the_same_whatever_its_lives():
    runs = result(np.array([[1.0, 1, 1, 1], [5, 0, 0, 0], [9, 9, 9, 9]]), ("env", "life"))
    row = js.summarize(runs.where(runs.survived & (runs.score < 9)), across="env").iloc[0]
    assert (row.worlds, row.lives, row.score_mean, row.score_iqm) == (2, 5, 3, 3)


def test_one_world_or_a_nan_gives_no_interval():
    scores = np.array([[1.0, 2], [3, np.nan]])
    runs = result(scores, ("env", "life"))
    assert js.summarize(runs, across="env").filter(like="score").isna().all(axis=None)
    row = js.summarize(runs.isel(env=[0]), across="env").iloc[0]
    np.testing.assert_array_equal(row[["score_mean", "score_low"]].astype(float), [1.5, np.nan])
    with pytest.raises(ValueError, match="unknown dimension to go across 'world'"):
        js.summarize(runs, across="world")


def test_own_measures_are_summarized_and_empty_ones_are_not():
    runs = result(np.ones((2, 3)), ("env", "life"))
    table = js.summarize(runs.assign(exploration=runs.score * np.nan))
    assert [name for name in table if name.endswith("_mean")] == ["score_mean"]


def test_any_two_settings_are_compared():
    scores = np.arange(12.0).reshape(2, 2, 3) ** 2
    runs = result(scores, ("agent", "budget", "life")).assign_coords(budget=[0.1, 0.3])
    both = js.compare(runs, {"agent": "b", "budget": 0.3}, {"agent": "a", "budget": 0.1}, ["score"])
    assert both.difference.item() == pytest.approx((scores[1, 1] - scores[0, 0]).mean())
    each = js.compare(runs, "b", {"agent": "a", "budget": 0.1}, ["score"])
    np.testing.assert_allclose(each.difference, (scores[1] - scores[0, 0]).mean(axis=1))
    assert each.budget.tolist() == [0.1, 0.3]
    with pytest.raises(ValueError, match="unknown budget 0.2"):
        js.compare(runs, {"budget": 0.2}, {"budget": 0.1})


def test_corrections_for_many_comparisons():
    wins = np.array([0, 8, 6, 7])[:, None] > np.arange(8)
    runs = result(wins * 1.0, ("agent", "life"))
    holm, fdr = (
        js.compare(runs, ["b", "c", "d"], "a", "survived", correction=x) for x in ("holm", "fdr")
    )
    assert holm["first"].tolist() == ["b", "c", "d"]
    np.testing.assert_allclose(holm.p_value * 128, [1, 4, 2])
    np.testing.assert_allclose(holm.p_adjusted * 128, [3, 4, 4])
    np.testing.assert_allclose(fdr.p_adjusted * 128, [3, 4, 3])


TABLE = pd.DataFrame(
    {
        "agent": ["[a] 5% & $b_1$ \\x", "*ε|<i>\n--"],
        "lives": 9,
        "loss_mean": [-1234.56, -0.01],
        "loss_sd": 1.0,
        "loss_low": [-1236.0, np.nan],
        "loss_high": [-1233.04, np.nan],
        "p_value": [1e-9, 0.25],
    }
)


def test_a_latex_table():
    assert js.format_table(TABLE).splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"Agent & Loss & p \\",
        r"\midrule",
        r"{[}a] 5\% \& \$b\_1\$ \textbackslash{}x & $-$1234.6 [$-$1236.0, $-$1233.0] & $<$0.001 \\",
        r"{*}$\epsilon$\textbar{}\textless{}i\textgreater{} -{}- & 0.0 & 0.250 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_a_markdown_table():
    assert js.format_table(TABLE, "markdown", digits=0).splitlines() == [
        "| Agent | Loss | p |",
        "|:--|--:|--:|",
        r"| \[a\] 5% \& \$b\_1\$ \\x | -1235 [-1236, -1233] | <0.001 |",
        r"| \*ε\|\<i\> -- | 0 | 0.250 |",
    ]


@pytest.fixture(scope="module")
def sweep():
    maps = [js.envs.random_grid(seed) for seed in range(4)]
    agents, over = {"STQ": js.agents.STQ(), "Q": js.agents.QLearning()}, {"agent.initial_q": [0, 1]}
    return js.simulate(maps, agents, 30, lives=30, horizon=60, over=over)


def test_curves_go_across_worlds_and_draw_a_baseline_once(sweep):
    table = js.summarize(sweep, across="env")
    ax = js.plots.survival_curves(sweep, across="env", ax=new_figure().subplots())
    assert [line.get_label() for line in ax.lines] == [
        "STQ, agent.initial_q 0",
        "STQ, agent.initial_q 1",
        "Q",
    ]
    np.testing.assert_allclose([line.get_ydata()[-1] for line in ax.lines], table.survival_rate[:3])
    band = ax.collections[0].get_paths()[0].vertices
    at_end = band[band[:, 0] == 60, 1]
    assert at_end.min() < table.survival_rate[0] < at_end.max()
    assert np.ptp(at_end) > 0.5 * (table.survival_rate_high - table.survival_rate_low)[0]
    ax = js.plots.measure(sweep, x="agent.initial_q", across="env", ax=new_figure().subplots())
    np.testing.assert_allclose(ax.lines[0].get_ydata(), table.final_budget_mean[:2])


def test_a_repeated_baseline_is_one_test(sweep):
    chosen = {"agent": "STQ", "agent.initial_q": 1}
    table = js.compare(sweep, chosen, "Q", ["survival_time"], across="env", correction="holm")
    assert table.p_adjusted.tolist() == table.p_value.tolist() == [table.p_value.item()]


@pytest.mark.parametrize("use", [js.summarize, js.kaplan_meier, js.plots.mean_curve])
def test_a_result_that_was_averaged_over_worlds_is_refused(sweep, use):
    with pytest.raises(ValueError, match='across="env"'):
        use(sweep.mean("env"))
