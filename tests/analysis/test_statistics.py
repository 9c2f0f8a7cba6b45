import numpy as np
import pytest
import xarray as xr
from scipy import stats

import jaxsurv as js
from jaxsurv.analysis.intervals import bootstrap
from tests.helpers import SEEDS


def result(dims, **columns):
    coords = {"agent": ["a", "b"]} if "agent" in dims else {}
    return xr.Dataset({k: (dims, np.array(x)) for k, x in columns.items()}, coords, {"horizon": 5})


def test_a_summary_by_hand():
    runs = result(["life"], survived=[True] * 8 + [False] * 2, final_budget=[3.0] * 10)
    row = js.summarize(runs).iloc[0]
    # Wilson: (0.8 + 0.1921 -+ 1.96 sqrt(0.016 + 0.0096)) / 1.3841
    rates = row[["survival_rate", "survival_rate_low", "survival_rate_high"]]
    np.testing.assert_allclose(rates, [0.8, 0.4902, 0.9433], atol=1e-4)
    assert row.filter(like="final_budget").tolist() == [3, 0, 3, 3]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_bootstrap_covers_a_heavy_tailed_mean(seed):
    rng = np.random.default_rng(seed)
    budgets = (rng.random((1000, 300)) < 0.1) * rng.exponential(10_000, (1000, 300))
    low, high = bootstrap(budgets)
    assert 0.915 < ((low < 1000) & (high > 1000)).mean() < 0.975


def test_kaplan_meier_censors_terminal_lives():
    runs = result(["life"], survival_time=[1, 2, 3, 5], survived=[False, True, False, True])
    curve = js.kaplan_meier(runs)
    np.testing.assert_allclose(curve.survival, [1, 0.75, 0.75, 0.375, 0.375, 0.375])
    assert ((curve.low <= curve.survival) & (curve.survival <= curve.high)).all()
    assert js.kaplan_meier(runs, (1, 4)).survival.values.tolist() == [0.75, 0.375]
    assert curve.low[0] == pytest.approx(4 / (4 + 1.96**2), abs=1e-4)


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
