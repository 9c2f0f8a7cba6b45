"""`replay` and `rerun` give the stored lives, or say why they cannot."""

import numpy as np
import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv.agents import STQ, QLearning
from jaxsurv.envs import SurvivalGrid
from tests.helpers import Fixed, Steady

ENV, AGENTS = SurvivalGrid(), {"a": STQ(), "b": QLearning()}


def run(env=ENV, agent=AGENTS, budget=(60, 200), **options):
    return js.simulate(env, agent, budget, **{"lives": 4, "horizon": 300} | options)


def joined(dim, *parts):
    return xr.concat(parts, dim, join="outer", data_vars="all")


@pytest.mark.parametrize(
    "made",
    [
        lambda: joined("agent", run(agent={"a": STQ()}), run(agent={"b": QLearning()})),
        lambda: joined("budget", run(), run(budget=[90])),
        lambda: joined("seed", run(), run(seed=1)),
        lambda: joined("seed", run(), run(seed=1)).isel(seed=1),
        lambda: joined("map", run(), run(SurvivalGrid(spread=0.4))).isel(map=1),
        lambda: joined("horizon", run(), run(horizon=200)).isel(horizon=1),
        lambda: joined("life", run(), run(seed=1)),
        lambda: joined("life", run(), run(seed=1, lives=[4, 5])),
        lambda: joined("agent", run().sel(agent=["a"]), run(seed=1).sel(agent=["b"])),
        lambda: run().assign_coords(agent=["b", "a"]),
        lambda: run().assign_coords(agent=["STQ", "Q"]).sel(agent="Q"),
        lambda: run().assign_coords(life=[3, 2, 1, 0]),
    ],
)
def test_a_result_that_its_settings_did_not_make_is_refused(made):
    runs = made()
    for again in (lambda x: js.replay(x, 3), js.rerun, lambda x: js.rerun(x, seed=5)):
        with pytest.raises(ValueError, match="joined|lives that its settings do not"):
            again(runs)
    assert js.rerun(runs, check=False).sizes["life"] == 4


@pytest.mark.parametrize(
    "select",
    [
        lambda runs: runs.isel(budget=[1, 0]),
        lambda runs: runs.sel(agent="b", life=3),
        lambda runs: runs.sel(agent="b", drop=True),
        lambda runs: runs.where(runs.life > 1),
        lambda runs: runs.isel(life=[0]),
        lambda runs: runs[["survived"]],
        lambda runs: runs.transpose("life", ...).assign(mine=runs.total_reward * 2),
        lambda runs: joined("agent", runs.sel(agent=["b"]), runs.sel(agent=["a"])),
    ],
)
def test_a_selection_replays_and_reruns(select):
    runs = run()
    life = js.replay(select(runs), 3)
    assert life.total_reward.sel(budget=60).values.max() in runs.total_reward.sel(budget=60, life=3)
    xr.testing.assert_allclose(life.total_reward, runs.total_reward.sel(life.total_reward.coords))
    xr.testing.assert_identical(js.rerun(select(runs)), runs)


def test_a_replay_with_changes_is_another_life_of_a_checked_study():
    life = js.replay(run().sel(agent="a", budget=200), 3, horizon=20)
    assert life.total_reward == run(horizon=20).total_reward.sel(agent="a", budget=200, life=3)


def test_labels_that_are_lists_or_objects_are_found_again():
    over = {"env.start": [[0, 0], [3, 1]], "agent.curious": [QLearning(), QLearning(100)]}
    runs = run(agent=js.agents.TwoModes(QLearning(), QLearning()), budget=200, over=over)
    chosen = runs.sel({"env.start": "[3, 1]", "agent.curious": "#1"})
    life = js.replay(chosen, 1)
    assert (life.total_reward, life["agent.curious"]) == (chosen.total_reward[1], "#1")


def test_a_redefined_class_is_run_only_if_it_is_passed(monkeypatch):
    runs = js.simulate(Steady(), Fixed(), lives=3, horizon=5)
    monkeypatch.setattr(Steady, "step", lambda self, key, state, action: (state, js.Outcome(0, 1)))
    for again in (js.rerun, lambda x: js.replay(x, 0), lambda x: js.replay(x, 0, env=Steady())):
        with pytest.raises(ValueError, match="a class or a function may have changed"):
            again(runs)
    assert (js.rerun(runs, env=Steady()).total_reward == 5).all()


def test_a_few_lives_that_differ_are_counted():
    runs = run(lives=50)
    runs["total_reward"] = runs.total_reward.where(runs.life != 7, np.pi)
    with pytest.warns(UserWarning, match="4 of 200 lives differ"):
        js.rerun(runs)
    with pytest.raises(ValueError, match="life 7 does not come out as it was stored"):
        js.replay(runs, 7)
