from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jaxsurv as js
from jaxsurv.suite import Family, report, running
from tests.helpers import Fixed, command


def arms(seed):
    """Without noise. The first arm ruins the tight budget, and the third is the best."""
    return js.envs.Tabular.bandit([-1, 1, 2 + 2 * (seed % 2)], 0)


ARMS = Family("arms $1", arms, tight=5, easy=20, horizon=10)


@pytest.fixture(scope="module")
def runs():
    agents = {"mine": Fixed(1), "worst": Fixed(0), "best": lambda family, budget: Fixed(2)}
    runs = js.suite.run(agents, ARMS, worlds=2, lives=3, with_baselines=False)
    assert not runs.is_baseline.any()
    return runs.assign(is_baseline=runs.agent != "mine")


SHARES = {"tight": (15 / 25 + 15 / 45) / 2, "easy": (30 / 40 + 30 / 60) / 2}


def test_the_leaderboard_by_hand(runs):
    board = js.suite.leaderboard(runs)
    assert board.agent.tolist() == ["best", "mine", "worst"]
    assert board.survival.tolist() == [1, 1, 0.5]
    worst = (10 / 40 + 10 / 60) / 4
    np.testing.assert_allclose(board.share, [1, np.mean(list(SHARES.values())), worst], rtol=1e-6)
    assert board.share_low[1] < board.share[1] < board.share_high[1]


def test_an_agent_is_held_against_the_best_baseline(runs):
    table = js.suite.against_best(runs, "mine").set_index(["measure", "budget"])
    assert table.rival["share"].tolist() == ["best", "best"]
    assert table.difference["survival"].tolist() == [0, 0]
    assert table.difference["share"].to_dict() == pytest.approx({x: SHARES[x] - 1 for x in SHARES})


def test_the_report_holds_data_that_replay(runs, tmp_path):
    assert "| mine |" in report.write(runs, tmp_path, "mine")
    loaded = js.load(tmp_path / "suite.nc")
    pd.testing.assert_frame_equal(js.suite.leaderboard(loaded), js.suite.leaderboard(runs))
    ax = js.suite.figure(runs).axes[1]
    assert ax.lines[0].get_xdata() == pytest.approx([SHARES["tight"]])


def test_one_call_scores_an_agent_against_tuned_baselines(monkeypatch):
    few = {"Sum": js.agents.EmpiricalSum()}
    monkeypatch.setattr(running, "baselines", lambda family, budget: few)
    table = js.suite.score(js.agents.Random(), "Gaussian bandits", worlds=3, lives=8)
    assert set(table.rival) == {"Sum"}
    assert (table.difference < 0).all()


def test_tuning_finds_the_best_of_many_settings():
    def make(action, idle):
        if idle % 5 == 0:
            raise ValueError("these do not go together")
        return Fixed(action)

    space = {"action": [0, 1, 2], "idle": range(30)}
    assert js.suite.tune(make, space, ARMS, "tight", candidates=24, worlds=1)["action"] == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: js.suite.run(Fixed()), "dict by label"),
        (lambda: js.suite.run({"a": Fixed()}, "maze"), "mazes"),
        (lambda: js.suite.run({"a": Fixed()}, []), "one or more"),
        (lambda: js.suite.run({"STQ": Fixed()}, "mazes"), "that of a baseline"),
        (lambda: js.suite.run({"a": Fixed()}, ARMS), "with_baselines=False"),
        (lambda: js.suite.run({"a": Fixed}, "mazes"), "must be an instance"),
        (lambda: js.suite.tune(Fixed, {"action": []}, ARMS, "easy"), "at least one value"),
        (lambda: js.suite.leaderboard(js.simulate(arms(0), Fixed(), horizon=1)), "js.suite.run"),
        (lambda: js.suite.run({"a": Fixed()}, ["mazes", "fields"]), "on their own"),
        (
            lambda: replace(ARMS, best_return=lambda *_: -9).best_final_budgets([0], "tight"),
            "ends with -4",
        ),
        (lambda: js.suite.tune(js.agents.STQ, {"epsilon": [2]}, ARMS, "easy"), "epsilon"),
        (lambda: replace(ARMS, tight=0), "tight"),
        (lambda: replace(ARMS, world=arms(0)), "function of a seed"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.slow
def test_the_command_writes_the_leaderboard(tmp_path):
    size = "--worlds", 2, "--lives", 2
    done = command("suite", "--out", tmp_path, "--family", "Gaussian bandits", *size)
    assert done.returncode == 0, done.stderr
    assert len(pd.read_csv(tmp_path / "suite_leaderboard.csv")) == 13
    assert (tmp_path / "suite.png").stat().st_size
