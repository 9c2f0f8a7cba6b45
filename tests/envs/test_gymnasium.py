import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.spaces import Discrete
from gymnasium.utils.env_checker import check_env
from scipy import stats

import jaxsurv as js
from jaxsurv.envs import from_gymnasium, to_gymnasium
from tests.helpers import SEEDS, Steady

TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
WORLDS = {
    "lake": lambda: gymnasium.make("FrozenLake-v1"),
    "cliff": lambda: gymnasium.make("CliffWalking-v1", is_slippery=True),
    "taxi": lambda: gymnasium.make(TAXI, is_rainy=True),
}


@pytest.mark.parametrize("name", WORLDS)
def test_a_random_walk_matches_gymnasiums_own_stepping(name):
    env = WORLDS[name]()
    imported = from_gymnasium(env)
    for seed in SEEDS:
        rng, theirs = np.random.default_rng(seed), []
        for episode in range(300):
            env.reset(seed=seed * 1000 + episode)
            rewards, ended = [], False
            while len(rewards) < 20 and not ended:
                _, reward, ended, *_ = env.step(rng.integers(env.action_space.n))
                rewards.append(reward)
            theirs.append((sum(rewards), len(rewards)))
        ours = js.simulate(imported, js.agents.Random(), lives=5000, horizon=20, seed=seed)
        for mine, other in zip(
            (ours.total_reward, ours.survival_time), np.transpose(theirs), strict=True
        ):
            assert stats.ks_2samp(mine, other, method="asymp").pvalue > 1e-4


def outcomes(env, state, action):
    row = zip(
        *(x[state, action] for x in (env.successors, env.rewards, env.transitions)), strict=True
    )
    return sorted((int(s), float(r), round(p, 3)) for s, r, p in row if p)


def test_each_outcome_keeps_its_own_reward():
    assert outcomes(from_gymnasium(WORLDS["lake"]()), 0, 0) == [(0, 0, 0.333)] * 2 + [(4, 0, 0.333)]
    cliff = from_gymnasium(WORLDS["cliff"]())
    assert outcomes(cliff, 36, 0) == [(24, -1, 0.333), (36, -100, 0.333), (36, -1, 0.333)]
    assert np.flatnonzero(cliff.terminal).tolist() == [
        47
    ]  # though Gymnasium's goal does not absorb


def test_a_state_that_only_sometimes_ends_an_episode():
    env = WORLDS["lake"]()
    env.unwrapped.P[0][0] = [(1.0, 0, 7.0, True)]
    imported = from_gymnasium(env)
    assert outcomes(imported, 0, 0) == [(16, 7, 1)]
    assert (imported.terminal[0], imported.terminal[16]) == (False, True)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: gymnasium.make("CartPole-v1"), "observation_space must be Discrete"),
        (lambda: gymnasium.wrappers.ClipReward(WORLDS["lake"](), 0, 1), "wrapper ClipReward"),
        (lambda: "FrozenLake-v1", "gymnasium.make"),
    ],
)
def test_what_cannot_be_imported(env, message):
    with pytest.raises((ValueError, TypeError), match=message):
        from_gymnasium(env())


@pytest.mark.parametrize(
    "env", [js.envs.SurvivalGrid(), js.envs.HazardGrid(5), js.envs.Tabular.bandit([0, 1])]
)
def test_our_worlds_pass_gymnasiums_checker(env):
    exported = to_gymnasium(env, budget=100)
    check_env(exported, skip_render_check=True)
    assert exported.reset(seed=0)[1] == {"budget": 100}


@pytest.mark.parametrize(("budget", "ending"), [(3, (True, False)), (3.5, (False, True))])
def test_ruin_terminates_and_the_horizon_truncates(budget, ending):
    env = to_gymnasium(Steady(), budget, horizon=3)
    env.reset()
    *_, (_, reward, *flags, info) = (env.step(0) for _ in range(3))
    assert (reward, tuple(flags), info) == (-1, ending, {"budget": budget - 3, "ruined": ending[0]})
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


class Changed(gymnasium.Wrapper):
    """Hands each step to a function, along with the number of steps so far."""

    def __init__(self, env, change):
        super().__init__(env)
        self.change, self.count = change, 0

    def step(self, action):
        self.count += 1
        return self.change(self.env, action, self.count)


def toll(amount):
    def change(env, action, count):
        state, reward, *rest = env.step(action)
        return state, reward - amount(state, count), *rest

    return change


def gusts(env, action, count):
    return env.step(0 if env.np_random.random() < 0.01 else action)


def second_thoughts(env, action, count):
    """Keeps to outcomes that the table has, but not to their chances."""
    before, first = env.unwrapped.s, env.step(action)
    if first[0] != before:
        return first
    return env.step(action)


class Elsewhere(gymnasium.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        self.unwrapped.s = 1
        return 1, {}


class Windy(FrozenLakeEnv):
    def step(self, action):
        return super().step((action + 1) % 4)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: Changed(env, toll(lambda state, count: 0.25)),
        lambda env: Changed(env, toll(lambda state, count: state == 15)),
        lambda env: Changed(env, toll(lambda state, count: count % 5000 == 0)),
        lambda env: Changed(env, gusts),
        lambda env: Changed(env, second_thoughts),
        gymnasium.wrappers.NormalizeReward,
        lambda env: gymnasium.wrappers.StickyAction(env, 0.1),
        Elsewhere,
        lambda env: Windy(),
    ],
)
def test_whatever_changes_the_real_steps_is_refused(wrap):
    with pytest.raises(ValueError, match="changes what the table P says"):
        from_gymnasium(wrap(WORLDS["lake"]()))


@pytest.mark.parametrize(("name", "goal"), [("FrozenLake8x8-v1", 63), (TAXI, 475)])
def test_a_change_that_a_random_walk_would_miss_is_found(name, goal):
    with pytest.raises(ValueError, match=f"led to {goal}"):
        from_gymnasium(Changed(gymnasium.make(name), toll(lambda state, count: state == goal)))


@pytest.mark.parametrize("name", WORLDS)
def test_a_wrapper_that_changes_nothing_is_accepted_and_left_alone(name):
    env = Changed(WORLDS[name](), lambda env, action, count: env.step(action))
    np.testing.assert_array_equal(from_gymnasium(env).rewards, from_gymnasium(env.env).rewards)
    assert env.count == 0


def test_a_wrappers_own_table_is_used():
    env = gymnasium.make("FrozenLake-v1", desc=["SFG"], is_slippery=False)
    env = Changed(env, toll(lambda state, count: 0.25))
    env.P = {
        state: {a: [(p, s, r - 0.25, end) for p, s, r, end in row] for a, row in rows.items()}
        for state, rows in env.unwrapped.P.items()
    }
    assert js.solvers.best_return(from_gymnasium(env), 2) == 0.5


class FromTable(gymnasium.Env):
    """A random world, whose episodes end in a dummy state or in one that lists no outcomes."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.observation_space, self.action_space = Discrete(6), Discrete(2)
        self.initial_state_distrib, self.P = np.array([0.5, 0.5, 0, 0, 0, 0]), {5: {}}
        for state, action in np.ndindex(5, 2):
            self.P.setdefault(state, {})[action] = [
                (chance, after, int(rng.integers(-3, 4)), after in (-1, 5) or rng.random() < 0.1)
                for chance, after in zip(
                    rng.dirichlet([2] * 3), rng.integers(-1, 6, 3), strict=True
                )
            ]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(2))
        return self.state, {}

    def step(self, action):
        row = self.P[self.state][action]
        drawn = np.searchsorted(np.cumsum([x[0] for x in row]), self.np_random.random())
        _, self.state, reward, terminated = row[drawn]
        return self.state, reward, terminated, False, {}


@pytest.mark.seeds(3)
def test_random_tables_match_their_own_stepping(seed):
    env, rng, theirs = FromTable(seed), np.random.default_rng(seed), np.zeros((2000, 2))
    for episode, totals in enumerate(theirs):
        env.reset(seed=seed * 10_000 + episode)
        ended = False
        while totals[1] < 12 and not ended:
            _, reward, ended, *_ = env.step(rng.integers(2))
            totals += (reward, 1)
    ours = js.simulate(from_gymnasium(env), js.agents.Random(), lives=9000, horizon=12, seed=seed)
    for mine, other in zip((ours.total_reward, ours.survival_time), theirs.T, strict=True):
        assert stats.ks_2samp(mine, other, method="asymp").pvalue > 1e-5
