"""Several worlds in one study, and sweeps that only some agents or worlds take part in."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv._study.study import Study
from jaxsurv.agents import STQ, QLearning, Random
from tests.helpers import Fixed, Steady, compilations

PAIR = "agent.safety_threshold", "agent.exploration_threshold"


def random_mdp(rng):
    states, outcomes = rng.integers(2, 40), rng.integers(1, 6)
    shape = states, 3, outcomes
    available = rng.random(shape[:2]) < 0.7
    available[:, 1] = True
    return js.envs.Tabular(
        rng.dirichlet(np.ones(outcomes), shape[:2]),
        rng.normal(size=shape),
        start=0 if rng.random() < 0.5 else np.append(rng.dirichlet(np.ones(states - 1)), 0),
        successors=rng.integers(states, size=shape),
        terminal=[states - 1],
        restart=True,
        reward_variance=rng.random(shape[:2]),
        terminal_rewards="ignored",
        available_actions=available,
    )


def assert_equals_solo_runs(worlds, agents, **options):
    runs = js.simulate(worlds, agents, 8, **options)
    for label, world in enumerate(worlds):
        solo = js.simulate(world, agents, 8, **options)
        own = runs.sel(env=label, drop=True)
        assert own.table_q.isel(state=slice(world.n_states, None)).isnull().all()
        own = own.isel(state=slice(world.n_states), action=slice(world.n_actions))
        xr.testing.assert_equal(own.drop_dims("time"), solo.drop_dims("time"))
        xr.testing.assert_allclose(own, solo, atol=1e-5)
    return runs


@pytest.mark.seeds(2)
def test_each_world_equals_its_solo_run_and_replays_from_a_file(seed, tmp_path):
    rng = np.random.default_rng(seed)
    worlds = [random_mdp(rng), js.envs.random_grid(seed), random_mdp(rng), js.envs.random_grid(99)]
    options = {"lives": 9, "horizon": 80, "trace": True, "tables": True, "episodes": 3}
    agent = (STQ(3, 9, 5), QLearning(learning_rate="1/n"))[seed % 2]
    runs = assert_equals_solo_runs(worlds, agent, regret=True, **options)
    js.save(runs, tmp_path / "runs.nc")
    again = js.replay(js.load(tmp_path / "runs.nc").sel(env=[2, 1]), 4)
    xr.testing.assert_equal(again.trace_reward, runs.trace_reward.sel(env=[2, 1], life=4))


@js.pytree
class Counting(QLearning):
    """Inherits the claim to ignore unreachable states, and does not keep it."""

    def act(self, key, state, now):
        return state, jnp.int32(len(state.values) % 4)


def test_an_agent_that_may_count_the_states_meets_each_world_as_it_is():
    worlds = [js.envs.grid_from_text(row) for row in ("S..1", "S...1")]
    runs = js.simulate(worlds, {"own": Counting(), "Q": QLearning()}, horizon=2, trace=True)
    assert runs.trace_action.sel(agent="own").max(("life", "step")).values.tolist() == [0, 1]


def test_the_checker_tests_that_claim():
    @js.pytree
    class Claiming(Counting):
        def ignores_unreachable_states(self):
            return True

    with pytest.raises(ValueError, match="Claiming.ignores_unreachable_states must not"):
        js.check_agent(Claiming())


def test_maps_of_different_sizes_share_a_compilation():
    maps = [js.envs.random_grid(seed) for seed in range(12)]
    assert len({world.n_states for world in maps}) > 8
    jax.clear_caches()
    with compilations() as compiled:
        js.simulate(maps, js.agents.TwoModes(QLearning(), Random()), 9, lives=2, horizon=2)
    assert len(compiled) <= 1


def test_a_small_world_does_not_grow_to_a_huge_one():
    worlds = [js.envs.SurvivalGrid(width, 10) for width in (30, 40, 3000)]
    sizes = [setting.env.n_states for setting in Study(worlds, STQ()).work().settings]
    assert sizes == [400, 400, 30_000]


def test_worlds_of_any_kind_go_together():
    worlds = {"own": Steady(), "labelled": js.envs.HazardGrid(4, initial_samples=1)}
    runs = js.simulate(worlds, Fixed(), lives=2, horizon=3, over={"env.reward": [1, 2]})
    assert runs.total_reward.sel(env="own", life=0).values.tolist() == [3, 6]
    assert runs.unsafe_actions.isnull().all(("life", "env.reward")).values.tolist() == [True, False]


def test_a_baseline_stays_unswept_and_runs_once():
    arguments = js.envs.SurvivalGrid(), {"STQ": STQ(), "Q": QLearning()}, 90
    options = {"lives": 5, "horizon": 400, "over": {PAIR: [(10, 20), (95, 200), (150, 150)]}}
    assert len(Study(*arguments, **options).work().settings) == 4
    runs = js.simulate(*arguments, **options).swap_dims({",".join(PAIR): PAIR[0]})
    assert runs[PAIR[1]].values.tolist() == [20, 200, 150]
    for label, agent in (("STQ", STQ(95, 200)), ("Q", QLearning())):
        solo = js.simulate(arguments[0], agent, 90, lives=5, horizon=400)
        own = runs.sel({"agent": label, PAIR[0]: 95}, drop=True)
        np.testing.assert_array_equal(own.total_reward, solo.total_reward)


def test_a_baseline_of_a_sweep_replays_on_its_own(tmp_path):
    agents, over = {"STQ": STQ(), "Q": QLearning()}, {PAIR: np.array([(10, 20), (0.1 + 0.2, 200)])}
    runs = js.simulate(js.envs.SurvivalGrid(), agents, 90, lives=3, horizon=50, over=over)
    js.save(runs.sel(agent="Q").isel({",".join(PAIR): 1}), tmp_path / "runs.nc")
    life = js.replay(js.load(tmp_path / "runs.nc"), 2)
    assert life.total_reward == runs.total_reward[1, 1, 2]
    assert js.rerun(life).total_reward.item() == life.total_reward
    assert js.summarize(runs)[PAIR[0]].tolist() == [10, 0.3] * 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": []}, "env must have at least one"),
        ({"env": {"a": Steady(), "b": 3}}, "env 'b': env must have n_states"),
        ({"env": {(1, 2): Steady()}}, "labels must be text or numbers"),
        ({"env": [js.envs.SurvivalGrid(), Steady()], "regret": True}, "env 1: exact answers"),
        ({"over": {"agent.safety": [1]}}, "Did you mean 'agent.safety_threshold'"),
        ({"over": {PAIR: [(1, 2), (3,)]}}, "each entry of over"),
        ({"over": {PAIR: [(1, 2)], PAIR[0]: [1]}}, "names 'agent.safety_threshold' twice"),
        ({"over": dict.fromkeys(PAIR, (1, 2))}, "at most exploration_threshold.*under the key"),
        ({"episodes": -1}, "episodes must be from 0"),
        ({"episodes": 10**7, "lives": 10**6}, "episodes is too large"),
    ],
)
def test_bad_input(changes, message):
    arguments = {"env": Steady(), "agent": {"STQ": STQ(), "Q": QLearning()}} | changes
    with compilations() as compiled, pytest.raises((ValueError, TypeError), match=message):
        js.simulate(**arguments)
    assert not compiled
