import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import jaxsurv as js
from jaxsurv.envs import Binned, SurvivalField, SurvivalGrid
from tests.helpers import Fixed, Steady


def test_a_walk_by_hand():
    field = SurvivalField(5, 5, (1.5, 0), [(4, 4, 8)], 0.5, (0, -4), reward_variance=0, jitter=0)
    life = js.simulate(field, Fixed(0), lives=1, horizon=4, trace=True).isel(life=0)
    assert life.trace_state.values.tolist() == [[1.5, 0], [2.5, 0], [3.5, 0], [4, 0]]
    x = np.array([2.5, 3.5, 4, 4])
    np.testing.assert_allclose(life.trace_reward, 8 * 0.5 ** np.hypot(4 - x, 4) - x, rtol=1e-6)


def test_jitter_slip_and_noise_have_their_distributions():
    field = SurvivalField(
        99, 99, (49, 49), [], cost=(0, 0), reward_variance=4, slip=0.4, jitter=0.1
    )
    runs = js.simulate(field, Fixed(0), lives=20_000, horizon=2, trace=True)
    moves, rewards = runs.trace_state.values[:, 1] - 49, runs.trace_reward.values[:, 0]
    assert (moves.round()[:, 0] == 1).mean() == pytest.approx(0.6 + 0.4 / 4, abs=0.015)
    noises = np.column_stack([(moves - moves.round()) / 0.1, rewards / 2])
    np.testing.assert_allclose(np.cov(noises.T), np.eye(3), atol=0.05)


@pytest.mark.parametrize("ending", [{"terminal": [(6, 0)], "restart": True}, {"deadly": [(6, 0)]}])
def test_in_one_row_and_without_noise_it_is_the_grid(ending):
    same = {"width": 7, "height": 1, "start": (2, 0), "spots": [(5, 0, 3)], "reward_variance": 0}
    worlds = (
        Binned(SurvivalField(**same, **ending, jitter=0), (7, 1)),
        SurvivalGrid(**same, **ending),
    )
    field, grid = (js.simulate(x, js.agents.Random(), 9, horizon=60, trace=True) for x in worlds)
    assert 0 < grid.survived.mean() < 1
    np.testing.assert_array_equal(field.trace_state, grid.trace_state)
    np.testing.assert_allclose(field.trace_reward, grid.trace_reward, atol=1e-6)


@given(st.integers(-40, 40), st.integers(-40, 40))
def test_bins_are_numbered_as_numpy_does(x, y):
    point, binned = np.array([x, y]) / 8 + 0.01, Binned(SurvivalField(), [3, 4], [-3, 0], 3)
    edges = np.linspace(-3, 3, 4)[1:-1], np.linspace(0, 3, 5)[1:-1]
    assert binned.state_of(point) == np.ravel_multi_index(
        [*map(np.digitize, point, edges, strict=True)], (3, 4)
    )


def test_tabular_agents_run_on_bins_in_a_kernel():
    worlds = [Binned(js.envs.random_field(seed, width=8, height=3), (8, 3)) for seed in range(2)]
    agents = {"STQ": js.agents.STQ(), "random": js.agents.Random()}
    runs = js.simulate(worlds, agents, 300, lives=32, horizon=3000, over={"env.env.jitter": [0.1]})
    assert runs.attrs["backend"] == "kernel"
    totals = runs.total_reward.mean("life")
    assert (totals.sel(agent="STQ") > totals.sel(agent="random") + 1000).all()


def test_the_pictures_show_values_and_the_path():
    field, ax = SurvivalField(jitter=0), Figure().add_subplot()
    js.plots.field_map(field, lambda at: at[:, :1] * jnp.array([1, 2, 0, 0]), ax=ax)
    assert ax.images[0].get_array()[0, [0, -1]].tolist() == [0, 48]
    life = js.simulate(field, Fixed(1), 1.2, horizon=9, trace=True).sel(life=0)
    js.plots.path(field, life, ax=ax)
    assert ax.lines[0].get_xydata()[:2].tolist() == [[0, 2], [0, 3]]
    assert np.isfinite(ax.lines[0].get_xydata()).all()
    ax = Figure().add_subplot()
    js.plots.animate(field, life, ax=ax).to_jshtml()
    assert ax.lines[-1].get_xydata().tolist() == [
        life.trace_state.dropna("step")[-1].values.tolist()
    ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SurvivalField(jitter=-1), "jitter"),
        (lambda: SurvivalField(start=(24.5, 0)), "start x"),
        (lambda: SurvivalField(start=(0.9, 0.2), deadly=[(1, 0)]), "start and deadly"),
        (lambda: Binned(SurvivalGrid(), 3), "numbered states already"),
        (lambda: Binned(SurvivalField(), (3, 4, 5)), r"bins must have the shape \[\] or \[2\]"),
        (lambda: Binned(SurvivalField(), 10_000), "product of bins"),
        (lambda: Binned(SurvivalField(), 3, low=9), r"high\[1\] must be above low"),
        (lambda: Binned(Steady(n_states=0), 3), "no observation_bounds"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
