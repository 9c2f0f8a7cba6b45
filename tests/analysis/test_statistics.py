import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

import jaxsurv as js
from jaxsurv.analysis import intervals
from tests.helpers import SEEDS


def result(dims, **columns):
    coords = {"agent": ["a", "b"]} if "agent" in dims else {}
    return xr.Dataset({k: (dims, np.array(x)) for k, x in columns.items()}, coords, {"horizon": 5})


def test_a_summary_by_hand():
    runs = result(["life"], survived=[True] * 6 + [False] * 4, final_budget=[3.0] * 6 + [0] * 4)
    row = js.summarize(runs).iloc[0]
    # Wilson: (0.6 + 0.1921 -+ 1.96 sqrt(0.024 + 0.0096)) / 1.3841
    rates = row[["survival_rate", "survival_rate_low", "survival_rate_high"]]
    np.testing.assert_allclose(rates, [0.6, 0.3127, 0.8318], atol=1e-4)
    exact = 3 * np.array(stats.binomtest(6, 10).proportion_ci())  # Clopper and Pearson's
    np.testing.assert_allclose(row.filter(like="final_budget"), [1.8, 2.4**0.5, *exact])


@pytest.mark.parametrize(("lives", "least"), [(10, 0.91), (40, 0.92), (500, 0.92)])
def test_the_interval_of_a_rate_covers_at_every_rate(lives, least):
    counts, rates = np.arange(lives + 1), np.linspace(0, 1, 20_001)[1:-1, None]
    low, high = intervals.for_rate(counts, lives)
    coverage = (stats.binom.pmf(counts, lives, rates) * ((low <= rates) & (rates <= high))).sum(1)
    assert coverage.min() >= least  # Wilson's alone falls to 0.84
    assert coverage.mean() < 0.97


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("rate", [0.005, 0.1, 1])
def test_a_rare_survival_times_a_large_gain_is_covered(rate, seed):
    rng = np.random.default_rng(seed)
    survived = rng.random((2000, 500)) < rate
    budgets = np.where(survived, rng.gamma(4, 2500, survived.shape), 0)
    table = js.summarize(result(["trial", "life"], survived=survived, final_budget=budgets))
    low, high = table.final_budget_low, table.final_budget_high
    np.testing.assert_array_equal(low.isna(), ~survived.any(axis=1))
    assert ((low < rate * 10_000) & (high > rate * 10_000))[low.notna()].mean() > 0.93
    if rate >= 0.1:
        assert (high - low).mean() < 1.2 * 3.92 * budgets.std() / 500**0.5


def test_lives_that_all_agree_leave_room_for_a_rare_other():
    runs = result(["life"], survived=[True] * 40, survival_time=[5] * 40, final_budget=[3.0] * 40)
    row = js.summarize(runs).iloc[0]
    assert row.survival_time_low == pytest.approx(1 + 4 * 0.025 ** (1 / 40))
    np.testing.assert_array_equal(row.filter(like="final_budget"), [3, 0, np.nan, np.nan])


def test_lives_that_were_masked_do_not_count():
    rng = np.random.default_rng(0)
    columns = {"survived": rng.random((2, 50)) < 0.9, "survival_time": rng.integers(1, 6, (2, 50))}
    runs = result(["agent", "life"], **columns).assign_coords(life=range(50))
    fewer = runs.isel(life=slice(20))
    joined = xr.concat([fewer.sel(agent=["a"]), runs.sel(agent=["b"])], "agent", join="outer")
    for masked in (runs.where(runs.life < 20), joined):
        assert js.summarize(masked).iloc[0].equals(js.summarize(fewer).iloc[0])
        assert js.compare(masked, "a", "b").equals(js.compare(fewer, "a", "b"))
        xr.testing.assert_equal(*(js.kaplan_meier(x).sel(agent="a") for x in (masked, fewer)))


def test_a_nan_in_a_measure_is_never_passed_over():
    runs = result(["agent", "x", "life"], survived=np.ones((2, 2, 3), bool))
    runs["final_budget"] = runs.survived * xr.DataArray([1.0, 2, 6], dims="life")
    runs["final_budget"][0, 0, 1] = np.nan
    table = js.summarize(runs).filter(like="final_budget")
    assert table.isna().sum(axis=1).tolist() == [4, 0, 0, 0]
    image = js.plots.heat_map(runs, ax=Figure().subplots()).images[0].get_array()
    assert image.tolist() == [[None, 3], [3, 3]]


def test_kaplan_meier_censors_at_the_horizon_and_not_at_a_terminal_state():
    runs = result(["life"], survival_time=[1, 2, 3, 5], survived=[False, True, False, True])
    censored = js.kaplan_meier(runs)
    np.testing.assert_allclose(censored.survival, [1, 0.75, 0.75, 0.375, 0.375, 0.375])
    assert ((censored.low <= censored.survival) & (censored.survival <= censored.high)).all()
    assert censored.low[0] == pytest.approx(4 / (4 + 1.96**2), abs=1e-4)
    ended = js.kaplan_meier(runs.assign(terminated=runs.survival_time == 2), (1, 4, 5, 6))
    np.testing.assert_array_equal(ended.survival, [0.75, 0.5, 0.5, np.nan])


def test_each_study_of_a_join_keeps_its_own_horizon():
    runs = result(["agent", "life"], survival_time=[[2, 5], [7, 9]], survived=[[False, True]] * 2)
    curves = js.kaplan_meier(runs).survival.sel(time=[5, 6, 9])
    np.testing.assert_array_equal(curves, [[0.5, np.nan, np.nan], [1, 1, 0.5]])


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (3, 0), (5, 0), (6, 0), (9, 20), (9, 21)])
def test_a_difference_of_rates_agrees_with_its_p_value(wins, losses):
    gaps = np.repeat([1, -1, 0], [wins, losses, 500 - wins - losses])
    row = js.compare(result(["agent", "life"], survived=[gaps >= 0, gaps <= 0]), "a", "b").iloc[0]
    assert row.low < row.difference < row.high
    assert (row.low < 0 < row.high) == (row.p_value > 0.05)
    counts = np.array([wins, losses, 500 - wins - losses]) + 1e-9
    draws = np.random.default_rng(0).dirichlet(counts + np.array([0, 1, 0]), 200_000)
    assert row.low == pytest.approx(np.quantile(draws @ [1, -1, 0], 0.025), abs=3e-4)


def test_a_comparison_pairs_the_lives():
    shared, edge = np.arange(8) * 1000.0, np.array([1, 2, 1, 2, 1, 2, 1, 2.0])
    survived = [[True] * 8, [False] * 6 + [True] * 2]
    runs = result(["agent", "life"], survived=survived, final_budget=[shared + edge, shared])
    table = js.compare(runs, "a", "b").set_index("measure")
    assert table.difference.tolist() == [0.75, 1.5]
    assert table.p_value["survived"] == pytest.approx(2 / 2**6)
    assert table.p_value["final_budget"] == pytest.approx(
        stats.ttest_rel(*runs.final_budget).pvalue
    )
    assert 1 < table.low["final_budget"] < table.high["final_budget"] < 2
    assert js.compare(runs, "a", "a").p_value.tolist() == [1, 1]
    with pytest.raises(ValueError, match="unknown agent 'c'"):
        js.compare(runs, "a", "c")
