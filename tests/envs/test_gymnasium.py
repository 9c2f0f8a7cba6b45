import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats

import jaxsurv as js
from jaxsurv.envs import from_gymnasium, to_gymnasium
from tests.helpers import SEEDS, Steady

WORLDS = {
    "lake": lambda: gymnasium.make("FrozenLake-v1"),
    "cliff": lambda: gymnasium.make("CliffWalking-v1", is_slippery=True),
    "taxi": lambda: gymnasium.make("Taxi-v4", is_rainy=True),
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
