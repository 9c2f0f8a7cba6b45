"""Worlds that end a life themselves, in ruin or not."""

import gymnasium
import numpy as np
import pytest

import jaxsurv as js
from tests.helpers import Fixed, Steady

EAST = js.agents.Policy([0] * 4)


@js.pytree
class Pole(Steady):
    """Falls when `Steady` would terminate."""

    def step(self, key, steps, action):
        steps, outcome = super().step(key, steps, action)
        return steps, outcome._replace(terminal=False, ruined=outcome.terminal, restarted=True)


@pytest.mark.parametrize("backend", ["kernel", "jax"])
@pytest.mark.parametrize("budget", [None, 10])
def test_a_world_ruins_a_life_with_or_without_a_budget(budget, backend):
    options = {"lives": 3, "horizon": 5, "trace": True, "backend": backend}
    runs = js.simulate(Pole(reward=2, length=3), Fixed(), budget, **options).isel(life=0)
    assert (runs.survived, runs.terminated, runs.survival_time) == (False, False, 3)
    assert runs.total_reward == 6
    assert runs.survival.values.tolist() == [1, 1, 1, 0, 0, 0]
    if budget:  # ruin takes what is left
        assert runs.final_budget == runs.trace_budget[2] == 0
        assert runs.mean_budget.values.tolist() == [10, 12, 14, 0, 0, 0]
    else:
        assert runs.trace_budget[2] == 6
        assert runs.mean_total_reward.values.tolist() == [0, 2, 4, 6, 6, 6]
        assert not runs.sd_total_reward.any()
    alone = js.live(js.life_key(0, 0), Pole(reward=2, length=3), Fixed(), budget, 5)
    assert (alone.survived, alone.final_budget) == (False, 0 if budget else 6)


def test_a_learner_does_not_bootstrap_from_ruin():
    agent = js.agents.QLearning(initial_value=10, learning_rate=1)
    runs = js.simulate(Pole(2, length=1, n_actions=1), agent, lives=1, horizon=5, tables=True)
    assert runs.table_q.item() == 2


@pytest.mark.parametrize(
    ("ending", "survived", "steps"),
    [
        ({"terminal": "XY"}, True, 2),
        ({"deadly": "X", "terminal": "Y"}, False, 2),
        ({"deadly": "Y", "terminal": "X", "restart": True}, True, 9),
        ({"deadly": ["X"], "terminal": "Y", "restart": True}, False, 2),
    ],
)
def test_cells_of_a_map_that_end_a_life(ending, survived, steps):
    grid = js.envs.grid_from_text("S.XY", {"X": 5}, spread=0, cost=(0, 0), **ending)
    runs = js.simulate(grid, EAST, 50, lives=50, horizon=9)
    assert (runs.survived == survived).all()
    assert (runs.survival_time == steps).all()
    assert runs.total_reward.mean() == pytest.approx(5 * (steps // 2), abs=0.5)
    assert js.rerun(runs).equals(runs)
    ruin = js.solvers.ruin_probability(grid, EAST.policy, 50, 9)
    assert [ruin.lower, ruin.upper] == pytest.approx([1 - survived] * 2, abs=1e-6)


def test_the_lakes_holes_ruin_as_often_as_the_best_policy_misses_the_goal():
    lake = js.envs.from_gymnasium(gymnasium.make("FrozenLake-v1"), deadly="H")
    q = js.solvers.q_values(lake, 0.9999)
    runs = js.simulate(lake, js.agents.Policy.greedy(q), lives=20_000)
    assert runs.survived.mean() == pytest.approx(14 / 17, abs=0.01)
    assert (runs.survived == runs.total_reward).all()
    by_number = js.envs.from_gymnasium(gymnasium.make("FrozenLake-v1"), deadly=[5, 7, 11, 12])
    assert (by_number.deadly == lake.deadly).all()
    # Walking along the top row for ever is safe.
    assert js.solvers.best_survival(lake, 1, 100).lower == pytest.approx(1)


def test_a_fall_from_the_cliff_can_be_made_deadly():
    def cliff(**ending):
        return js.envs.from_gymnasium(gymnasium.make("CliffWalking-v1"), **ending)

    world = cliff(deadly=lambda state, action, next_state, reward: reward < -1, restart=True)
    runs = js.simulate(world, js.agents.Policy([1] * world.n_states), lives=1)  # to the right
    assert (runs.survived, runs.survival_time, runs.total_reward) == (False, 1, -100)
    assert js.solvers.best_return(world, 26) == -26
    with pytest.raises(ValueError, match="no move leads to what deadly names.*lambda"):
        cliff(deadly=range(37, 47))
    short = js.simulate(cliff(terminal=[24]), js.agents.Policy([0] * 48), lives=1)  # upwards
    assert (short.terminated, short.survival_time) == (True, 1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: js.envs.grid_from_text("S.X", deadly="XZ"), "deadly names 'Z'"),
        (lambda: js.envs.grid_from_text("S.X", deadly="S"), "deadly takes single characters"),
        (lambda: js.envs.grid_from_text("S.X", deadly="X", terminal="X"), "terminal and deadly"),
        (lambda: js.envs.SurvivalGrid(deadly=[(0, 2)]), "start and deadly"),
        (lambda: js.envs.SurvivalGrid(terminal=[(25, 2)]), r"terminal\[0\] x"),
        (lambda: js.envs.SurvivalGrid(restart=True), "restart needs terminal"),
        (lambda: js.envs.Tabular(np.eye(2)[:, None], [0, 0], deadly=[2]), r"deadly\[0\]"),
        (lambda: js.envs.Tabular(np.eye(2)[:, None], [0, 0], deadly=[0]), "start must not"),
        (lambda: js.envs.from_gymnasium(gymnasium.make("FrozenLake-v1"), deadly="h"), "'H'"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(ValueError, match=message):
        build()
