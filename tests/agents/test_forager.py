from dataclasses import fields

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxsurv as js
from jaxsurv._engine.tracing import size_in_bytes
from jaxsurv.agents import Forager
from jaxsurv.agents.forager.agent import Position
from jaxsurv.agents.forager.groups import Groups
from jaxsurv.envs import SurvivalGrid, Tabular
from jaxsurv.suite import worlds
from tests.helpers import SEEDS, briefing, taught

KEY = jax.random.key(0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_it_survives_and_thrives_where_stq_dies(seed):
    runs = js.simulate(SurvivalGrid(), Forager(), [100, 300], lives=96, seed=seed)
    errors = runs.final_budget.std("life") / 96**0.5
    assert (runs.survived.mean("life") >= [0.9, 0.98]).all()
    assert (runs.final_budget.mean("life") + 2 * errors >= [20_000, 23_040]).all()


def test_scaling_rewards_and_budget_together_changes_nothing():
    def final(scale):  # a power of two, which rounds as 1 does
        spots = [(x, y, reward * scale) for x, y, reward in SurvivalGrid().spots]
        env = SurvivalGrid(
            spots=spots, cost=(-scale / 2, -scale), reward_variance=scale**2 / 10, slip=0.1
        )
        return js.simulate(env, Forager(), 60 * scale, lives=16, horizon=800).final_budget / scale

    for scale in (2.0**-10, 2.0**12):
        np.testing.assert_allclose(final(scale), final(1.0), rtol=1e-6)


def test_it_finds_the_best_arm():
    runs = js.simulate(
        js.envs.Tabular.bandit([-1, 0.2, 1, 0.5]), Forager(), 100, lives=64, horizon=1000
    )
    assert runs.total_reward.mean() > 900


def test_it_tries_new_actions_to_leave_a_trap():
    """A machine works until it breaks. Then only a costly third action stops the losses."""
    successors = np.minimum(np.arange(6)[:, None, None] + np.zeros((1, 3, 1), int) + [0, 1], 5)
    successors[:, 2] = 0
    rewards = np.tile([[0.8, 1, -3]], (6, 1)) - np.arange(6)[:, None] * [0.35, 0.4, 0]
    chances = np.broadcast_to([0.8, 0.2], successors.shape)
    world = Tabular(chances, rewards, 0, successors, reward_variance=0.1)
    runs = js.simulate(world, Forager(), 15, lives=64, horizon=300)
    assert runs.survived.mean() > 0.9


def test_memory_grows_with_states_times_actions():
    sizes = [
        size_in_bytes(jax.eval_shape(lambda n=n: Forager().init(KEY, briefing(n, 4))))
        for n in (10**3, 10**4)
    ]
    assert 9.5 < sizes[1] / sizes[0] <= 10


@pytest.mark.slow
def test_it_outlives_a_greedy_learner_in_random_mdps():
    envs = [worlds.random_mdp(seed) for seed in range(100, 106)]
    agents = {"ours": Forager(), "Q": js.agents.QLearning(epsilon=0, learning_rate=0.2)}
    runs = js.simulate(envs, agents, 40, lives=32, horizon=1000).mean(["env", "life"])
    ours, theirs = runs.sel(agent="ours"), runs.sel(agent="Q")
    assert ours.survived > theirs.survived
    assert ours.final_budget > theirs.final_budget


def test_it_takes_only_available_actions():
    # State 0 lacks the action that would pay most, and state 1 pays only for going back.
    available = np.array([[True, True, False], [False, True, True]])
    moves = np.eye(2)[[[0, 1, 0], [1, 0, 1]]]
    env = Tabular(moves, [[-1, -1, 9], [9, 3, -1]], 0, available_actions=available)
    runs = js.simulate(env, Forager(), 30, lives=8, horizon=400)
    assert runs.total_reward.min() > 0.9 * 400  # the round trip earns 1 a step


@pytest.mark.parametrize("name", [x.name for x in fields(Forager) if x.name != "outcomes"])
def test_each_field_changes_some_life(name):
    agents = {"usual": Forager(), "other": Forager(**{name: getattr(Forager(), name) / 8})}
    runs = js.simulate(SurvivalGrid(), agents, 100, lives=96, horizon=300)
    assert (runs.total_reward[0] != runs.total_reward[1]).any()


POSITION = Position(*map(jnp.float32, (200, 1000, 0.6, 0.1, 1, 4, 30, 10)))


def test_the_decisions_by_hand():
    agent = Forager(ruin_chance=np.exp(-3), spare_steps=10, least_gain=0.05, least_optimism=1)
    # With a sure gain of 0.5, the way home costs 30 / 1.5, and the noise takes 3 x 4 / (2 x 0.5).
    assert agent.reserve(POSITION) == pytest.approx(1.5 * 20 + 12 + 10 * (1 + 1.2))
    assert agent.trip(POSITION) == pytest.approx((10 + 20) * 1.6)
    assert agent.needed_optimism(POSITION._replace(gain=-0.25)) == pytest.approx(3)
    assert agent.afforded_optimism(POSITION, 160, 0) ** 2 == pytest.approx(1 + 0.05 * 120 / 2 / 2)
    assert agent.is_lost(POSITION._replace(budget=18))  # under 30 / 1.6
    assert not agent.is_lost(POSITION._replace(budget=19))
    assert agent.afforded_optimism(POSITION._replace(steps_left=0), 160, 0) == 1


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-9, 9)), min_size=1, max_size=12))
def test_groups_keep_the_sums_of_an_analysis_of_variance(samples):
    groups, plus = Groups.empty(4), jax.jit(Groups.plus)
    for group, reward in samples:
        groups = plus(groups, group, jnp.float32(reward), 4.0)
    own = [np.array([x for g, x in samples if g == group]) for group in {g for g, _ in samples}]
    assert (groups.seen, groups.repeats) == (len(own), len(samples) - len(own))
    assert groups.scatter == pytest.approx(sum(len(x) * x.var() for x in own), abs=1e-3)
    assert groups.moments[1] == pytest.approx(sum(x.sum() / (len(x) + 4) for x in own), abs=1e-3)


def test_effects_are_shrunk_as_by_james_and_stein():
    def effects(*samples):
        groups = Groups.empty(3)
        for group, reward in zip([0, 0, 1, 1], samples, strict=True):
            groups = groups.plus(group, jnp.float32(reward), 4.0)
        return groups.effects().tolist()

    # The squares are 4 within groups and 16 between, so the noise is 8 / 3 and the variance 10 / 3.
    assert effects(0, 2, 4, 6) == pytest.approx([-2 * 20 / 28, 2 * 20 / 28, 0])
    assert effects(0, 6, 2, 5) == [0, 0, 0]


def state_after_a_random_walk(env, steps):
    trace = js.simulate(env, js.agents.Random(), lives=1, horizon=steps + 1, trace=True).squeeze()
    states, actions, rewards = (trace[f"trace_{x}"].values for x in ("state", "action", "reward"))
    walk = zip(states, actions, rewards, states[1:], strict=False)
    return taught(Forager(), walk, env.n_states, env.n_actions)


def test_it_finds_the_structure_of_a_grid():
    grid = SurvivalGrid(6, 5, (0, 0), [(4, 3, 5.0)], reward_variance=0.1)
    model = state_after_a_random_walk(grid, 400).model
    moves = np.array(js.envs.grid_layout.MOVES)
    assert (moves[model.moves.reversals.undoes] == -moves).all()
    assert model.of_moves.trust.min() > 0.8
    assert model.of_moves.concentration < 0.05
    assert model.of_rewards.arrival_share > 0.99
    assert model.of_rewards.noise * state_after_a_random_walk(grid, 1).unit ** 2 == pytest.approx(
        0.1, rel=0.3
    )


def test_it_finds_no_such_structure_in_a_random_mdp():
    model = state_after_a_random_walk(worlds.random_mdp(3), 800).model
    assert not model.of_moves.trust.any()
    assert model.of_moves.concentration > 0.3
    assert model.of_rewards.arrival_share < 0.01


def test_its_plan_finds_the_best_gain_of_a_known_world():
    # Staying earns 1 in state 0. The round trip earns (-1 + 5) / 2.
    laps = [(0, 0, 1, 0), (0, 1, -1, 1), (1, 0, -2, 1), (1, 1, 5, 0)] * 100
    gain, _ = taught(Forager(), laps, 2, 2).plan.gains(Forager().discount)
    assert gain == pytest.approx(2, rel=0.1)
