import optax
import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv.agents import STQ, QLearning
from jaxsurv.envs import SurvivalGrid, random_grid
from tests.study.test_records import Tally

AGENTS = {"a": STQ(), "b": QLearning()}


def run(env=None, agent=AGENTS, budget=(20, 60), **options):
    return js.simulate(
        env or SurvivalGrid(), agent, budget, **{"lives": 4, "horizon": 60} | options
    )


@pytest.mark.parametrize(
    ("dim", "parts", "whole"),
    [
        ("agent", lambda: [run(agent={x: AGENTS[x]}) for x in AGENTS], run),
        ("agent", lambda: {x: run(agent=AGENTS[x]) for x in AGENTS}, run),
        (
            "agent",
            lambda: [run().sel(agent="a"), run(agent=AGENTS["b"]).assign_coords(agent="b")],
            run,
        ),
        ("budget", lambda: [run(budget=20), run(budget=[60, 90]).sel(budget=60)], run),
        (
            "life",
            lambda: [run(agent=Tally(), lives=x) for x in (1, [1, 2, 3])],
            lambda: run(agent=Tally()),
        ),
        (
            "env",
            lambda: [run(random_grid(seed), tables=True) for seed in (1, 2)],
            lambda: run([random_grid(1), random_grid(2)], tables=True),
        ),
        (
            "agent.epsilon",
            lambda: [run(agent=STQ(epsilon=x)) for x in (0.5, 0.25)],
            lambda: run(agent=STQ(), over={"agent.epsilon": [0.5, 0.25]}),
        ),
    ],
)
def test_parts_make_the_whole_and_run_again_from_a_file(dim, parts, whole, tmp_path):
    runs, expected = js.combine(parts(), dim), whole()
    xr.testing.assert_allclose(runs.transpose(*expected.survived.dims, ...), expected, atol=1e-5)
    js.save(runs, tmp_path / "runs.nc")
    loaded = js.load(tmp_path / "runs.nc")
    xr.testing.assert_equal(js.rerun(loaded), runs)
    xr.testing.assert_equal(js.replay(loaded, 3).total_reward, runs.total_reward.sel(life=3))
    one = loaded.isel(dict.fromkeys(loaded.survived.dims, -1))
    assert js.replay(one, 3).trace_reward.sum() == pytest.approx(one.total_reward.item(), abs=1e-4)
    assert js.rerun(loaded, horizon=5).survival_time.max() == 5


def test_parts_keep_their_own_seeds_horizons_lives_and_selections(tmp_path):
    short = run(agent=STQ(), seed=1, horizon=30, lives=2, budget=60)
    inner = js.combine([short, run(agent=QLearning()).sel(budget=20)], "agent")
    runs = js.combine({"one": inner, "other": js.rerun(inner, seed=9)}, "batch")
    js.save(runs, tmp_path / "runs.nc")
    runs = js.load(tmp_path / "runs.nc")
    assert js.summarize(runs).lives.tolist() == [2, 4, 2, 4]
    xr.testing.assert_equal(js.rerun(runs), runs)
    life = js.replay(runs.sel(batch="one", agent="STQ"), 1)
    assert (life.sizes["step"], life.total_reward) == (30, short.total_reward[1])
    assert len(js.plots.mean_curve(runs, ax=js.plots.style.new_figure().subplots()).lines) == 4


def test_a_function_is_passed_again_by_its_label():
    scheduled = QLearning(epsilon=optax.linear_schedule(1, 0, 9))
    runs = js.combine({"plain": run(agent=STQ()), "own": run(agent=scheduled)}, "agent")
    with pytest.raises(ValueError, match="pass agent= again"):
        js.rerun(runs)
    assert js.rerun(runs, agent={"own": scheduled}).equals(runs)
    with pytest.raises(ValueError, match="parts differ along 'agent'"):
        js.rerun(runs, agent=scheduled)


def test_a_relabelled_part_is_refused():
    runs = js.combine([run(), run(seed=5)], "seed")
    with pytest.raises(ValueError, match="relabelled"):
        js.replay(runs.assign_coords(seed=[5, 0]), 1)
    with pytest.raises(ValueError, match="no part of the result has the seed 6"):
        js.rerun(runs.assign_coords(seed=[0, 6]))


@pytest.mark.parametrize(
    ("parts", "dim", "message"),
    [
        (lambda: [run(), run()], "agent", "two parts have the agent 'a'"),
        (lambda: [run(), run(seed=1)], "life", 'join along "seed"'),
        (lambda: [run(), run(budget=[20, 70], seed=1)], "seed", "differ along 'budget'"),
        (lambda: [run(), run(budget=20, seed=1)], "seed", "only some parts have the dimension"),
        (lambda: {"x": run()}, "agent", "has its own labels"),
        (lambda: [run()], "time", "dim must be"),
        (run, "agent", "a list or a dict"),
    ],
)
def test_bad_input(parts, dim, message):
    with pytest.raises((ValueError, TypeError), match=message):
        js.combine(parts(), dim)


def test_a_baseline_is_repeated_along_another_parts_sweep():
    over = {("agent.epsilon", "agent.discount"): [(0, 0.9), (0.3, 0.5)], "env.slip": [0, 0.5]}
    baseline = run(agent=QLearning(), over={"env.slip": [0, 0.5]})
    runs = js.combine({"Q": baseline, "STQ": run(agent=STQ(), over=over)}, "agent")
    assert (runs.total_reward.sel(agent="Q") == baseline.total_reward).all()
    assert runs["agent.discount"].values.tolist() == [0.9, 0.5]
    xr.testing.assert_equal(js.rerun(runs), runs)
    one = runs.isel({"agent.epsilon,agent.discount": 1})
    assert (js.replay(one, 2).total_reward == one.total_reward.sel(life=2)).all()


@pytest.mark.parametrize("dim", ["agent.epsilon", "variant"])
def test_no_change_may_erase_what_the_labels_stand_for(dim):
    runs = js.combine({x: run(agent=QLearning(epsilon=x)) for x in (0.0, 0.9)}, dim)
    with pytest.raises(ValueError, match="agent= cannot be the same for all"):
        js.rerun(runs, agent=QLearning())
    assert js.rerun(runs, agent={0.9: QLearning(epsilon=0.9)}).equals(runs)


def test_a_label_is_a_parts_own_value_or_is_asked_for():
    def pair(budget):
        return js.combine([run(agent=agent, budget=budget) for agent in AGENTS.values()], "agent")

    assert js.combine([pair(30), pair(10)], "budget").budget.values.tolist() == [30, 10]
    parts = [run(agent={"Q": QLearning(discount=x)}) for x in (0.5, 0.1)]
    assert js.combine(parts, "agent.discount")["agent.discount"].values.tolist() == [0.5, 0.1]
    with pytest.raises(ValueError, match="part 0 has no single budget"):
        js.combine([run(budget=None), run(budget=20)], "budget")
    mixed = js.combine({"no": run(budget=None, lives=2), "yes": run(budget=20)}, "mortal")
    assert js.plots.mean_curve(
        mixed, "total_reward", ax=js.plots.style.new_figure().subplots()
    ).lines
