import dataclasses
import json

import jax
import numpy as np
import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv.agents import STQ, QLearning
from jaxsurv.envs import SurvivalGrid
from tests.helpers import Fixed, Steady, compilations

SMALL = {"lives": 20, "horizon": 400}


def test_each_cell_of_a_sweep_equals_its_solo_run():
    agents = {"STQ": STQ(), "Q": QLearning()}
    over = {"env.spread": [0.2, 0.3], "agent.epsilon": [0, 0.1, 0.5]}
    runs = js.simulate(SurvivalGrid(), agents, [60, 200], over=over, **SMALL)
    assert runs.survived.dims == ("agent", "budget", "env.spread", "agent.epsilon", "life")
    for at in np.ndindex(2, 2, 2, 3):
        cell = runs.isel(dict(zip(runs.survived.dims, at, strict=False)))
        agent = dataclasses.replace(agents[cell.agent.item()], epsilon=cell["agent.epsilon"].item())
        env = SurvivalGrid(spread=cell["env.spread"].item())
        solo = js.simulate(env, agent, cell.budget.item(), **SMALL)
        xr.testing.assert_equal(cell.reset_coords(drop=True), solo)


CHANGES = {
    SurvivalGrid: {
        "width": 24,
        "height": 4,
        "start": (1, 1),
        "spots": ((2, 2, 5), (6, 1, 1), (14, 2, 2)),
        "spread": 0.5,
        "cost": (-0.2, -1),
        "reward_variance": 1,
        "slip": 0.2,
        "walls": [(1, 2)],
        "terminal": [(1, 2)],
        "deadly": [(1, 2)],
        "restart": True,
    },
    STQ: {"safety_threshold": 90, "exploration_threshold": 60, "initial_value": 1, "epsilon": 0.5}
    | {"learning_rate": 0.1, "discount": 0.5, "initial_q": 5},
    QLearning: {"initial_value": 9, "epsilon": 0.5, "learning_rate": 0.1, "discount": 0.5},
}


@pytest.mark.parametrize("cls", CHANGES)
def test_every_field_changes_the_result(cls):
    def result(changed):
        env, agent = (changed, STQ()) if cls is SurvivalGrid else (SurvivalGrid(), changed)
        return js.simulate(env, agent, 100, lives=20, horizon=1500).final_budget

    for field in dataclasses.fields(cls):
        before = cls(terminal=[(1, 2)]) if field.name == "restart" else cls()
        after = dataclasses.replace(before, **{field.name: CHANGES[cls][field.name]})
        assert not result(after).equals(result(before))


def test_sizes_tuples_and_paired_fields_can_be_swept():
    over = {"env.width": [24, 25], "env.start": [(0, 0), (3, 3)]}
    over |= {"agent.safety_threshold": [900], "agent.exploration_threshold": np.float32([1000.1])}
    runs = js.simulate(SurvivalGrid(), STQ(), 100, over=over, tables=True, **SMALL)
    assert runs["env.start"].values.tolist() == ["(0, 0)", "(3, 3)"]
    q = runs.table_q.sel({"agent.exploration_threshold": 1000.1})
    assert q.dims[-2:] == ("state", "action")
    assert q.sel({"env.width": 24}).isel(state=slice(120, None)).isnull().all()
    assert q.sel({"env.width": 25}).notnull().all()


@pytest.mark.parametrize(
    "values",
    [
        np.arange(1, 8) * 0.1,
        np.linspace(0.1, 0.7, 7, dtype="f4"),
        np.arange(1, 8, dtype="f4") * 0.1,
    ],
)
def test_labels_are_selected_as_they_print(values):
    over = {"env.noise": values.tolist(), "env.reward": [1 / 3, 2.0**-20]}
    runs = js.simulate(Steady(), Fixed(), values, over=over, lives=1, horizon=1)
    printed = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
    assert runs.budget.values.tolist() == runs["env.noise"].values.tolist() == printed
    assert runs["env.reward"].values.tolist() == over["env.reward"]


def test_a_result_carries_enough_to_run_it_again():
    runs = js.simulate(SurvivalGrid(), {"a": STQ(1, np.inf)}, [50], seed=7, **SMALL)
    settings = json.loads(runs.settings)
    assert settings["versions"]["jax"] == jax.__version__
    assert settings["arguments"]["seed"] == runs.seed == 7
    xr.testing.assert_equal(js.rerun(runs), runs)


def test_a_function_has_to_be_passed_again():
    def budget(key):
        return 3.0

    runs = js.simulate(Steady(), Fixed(), budget, **SMALL)
    with pytest.raises(ValueError, match="pass budget= again"):
        js.replay(runs, 0)
    xr.testing.assert_identical(js.rerun(runs, budget=budget), runs)


class Plain:
    init = act = learn = None


def simulate(agent=None, **options):
    return js.simulate(SurvivalGrid(width=31), agent or STQ(), **options)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: simulate(budget=0), r"budget must be in \[1e-30, 1e\+30\], got 0"),
        (lambda: simulate(budget=np.nan), "budget must be in .* got nan"),
        (lambda: simulate(budget=[100, -1]), "budget must be in"),
        (lambda: simulate(budget=[100, None]), "budgets must all be numbers"),
        (lambda: simulate(budget=[]), "budget must have at least one value"),
        (lambda: simulate(budget=[1, 1.0]), "none twice"),
        (lambda: simulate(budget="100"), "budget must be a number, got '100'"),
        (lambda: simulate(lives=0), "lives must be from 1 to"),
        (lambda: simulate(lives=2.5), "lives must be a whole number"),
        (lambda: simulate(horizon=0), "horizon must be from 1 to 1,000,000,000"),
        (lambda: simulate(seed=-1), "seed must be from 0 to"),
        (lambda: simulate(seed=True), "seed must be a whole number"),
        (lambda: simulate(over={"agent.epsilno": [0]}), "Did you mean 'agent.epsilon'"),
        (lambda: simulate(over={"epsilon": [0]}), "Allowed: agent.safety_threshold"),
        (lambda: simulate(over={"agent.epsilon": 0.1}), "must be a list of values"),
        (lambda: simulate(over={"agent.epsilon": [0, 2]}), r"epsilon must be in \[0, 1\], got 2"),
        (lambda: simulate(lives=10**6, horizon=10**6, trace=True), "trace is too large.* 15,000,"),
        (lambda: simulate(STQ), r"write STQ\(\)"),
        (lambda: simulate([STQ(), STQ()]), "must come with labels"),
        (lambda: simulate(Plain()), "decorate it with @js.pytree"),
        (lambda: js.simulate(STQ(), SurvivalGrid()), "STQ lacks n_states"),
        (lambda: STQ(800, 50), r"safety_threshold must be at most exploration_threshold \(50\)"),
        (lambda: STQ(np.nan), "safety_threshold must be in"),
        (lambda: STQ(learning_rate=1.5), r"learning_rate must be in \[0, 1\]"),
        (lambda: QLearning(discount=-0.1), r"discount must be in \[0, 1\]"),
        (lambda: QLearning(epsilon=lambda time: 2.0), "epsilon at step 0"),
        (lambda: QLearning(initial_value=np.inf), "initial_value must be in"),
        (lambda: SurvivalGrid(spots=[(25, 0, 1)]), r"spots\[0\] x must be from 0 to 24, got 25"),
        (lambda: SurvivalGrid(spots=(1, 2, 3)), r"spots\[0\] must be \(x, y, reward\)"),
        (lambda: SurvivalGrid(start=(0, -1)), "start y must be from 0 to 4"),
        (lambda: SurvivalGrid(reward_variance=-1), "reward_variance must be in"),
        (lambda: SurvivalGrid(width=10**5, height=10**5), r"width \* height must be from 1 to"),
    ],
)
def test_bad_input_is_named_before_anything_compiles(attempt, message):
    with compilations() as seen, pytest.raises((ValueError, TypeError), match=message):
        attempt()
    assert not seen
