import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxsurv as js

ENV = js.envs.SurvivalGrid()
LABELS = ["$5 or $\\frac", "_hidden"]


@pytest.fixture(scope="module")
def runs():
    agents = dict(zip(LABELS, (js.agents.STQ(), js.agents.STQ(1, 2)), strict=True))
    return js.simulate(ENV, agents, [30, 10], lives=20, horizon=40, trace=True, tables=True)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize(
    "name", ["measure", "mean_curve", "survival_curves", "budget_fan", "heat_map"]
)
def test_labels_stay_text(runs, ax, name):
    assert getattr(js.plots, name)(runs, ax=ax) is ax
    drawn = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(drawn, format="svg")
    assert all(f">{label}" in drawn.getvalue() for label in LABELS)


def test_a_measure_is_drawn_in_the_order_of_its_axis(runs, ax):
    line = js.plots.measure(runs, "survival_time", ax=ax).lines[0]
    assert line.get_xdata().tolist() == [10, 30]
    np.testing.assert_allclose(line.get_ydata(), runs.survival_time[0].mean("life")[::-1])


def test_a_heat_map_puts_x_across(runs, ax):
    image = js.plots.heat_map(runs, "survived", x="agent", ax=ax).images[0]
    np.testing.assert_allclose(image.get_array(), runs.survived.mean("life").T)


def test_maps_put_states_in_their_cells(runs, ax):
    assert js.plots.state_map(ENV, np.arange(125), ax=ax).images[0].get_array()[3, 23] == 23 * 5 + 3
    visits = js.plots.visit_map(ENV, runs, ax=ax).images[1].get_array()
    assert visits.sum() == pytest.approx(1)
    assert visits[2, 0] > 0


def test_figures_say_what_they_need(runs):
    with pytest.raises(ValueError, match="trace=True"):
        js.plots.budget_fan(runs.drop_dims("step"))
    with pytest.raises(ValueError, match="select one setting"):
        js.plots.value_map(ENV, runs.table_q)
    with pytest.raises(ValueError, match="exactly two swept dimensions"):
        js.plots.heat_map(runs.isel(agent=0))
