import jax
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv._engine.tracing import size_in_bytes
from jaxsurv.agents import Forager
from jaxsurv.envs import SurvivalGrid
from tests.helpers import SEEDS, briefing, transition

KEY = jax.random.key(0)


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


def test_memory_grows_with_states_times_actions():
    sizes = [
        size_in_bytes(jax.eval_shape(lambda n=n: Forager().init(KEY, briefing(n, 4))))
        for n in (10**3, 10**4)
    ]
    assert 9.5 < sizes[1] / sizes[0] <= 10


def test_the_model_learns_outcomes_and_which_action_undoes_another():
    state, learn = Forager().init(KEY, briefing(4, 2)), jax.jit(Forager().learn)
    for step in [(0, 0, -1, 1), (1, 1, -2, 0), (0, 0, -3, 1), (1, 0, 5, 2)]:
        state = learn(KEY, state, transition(*step))
    model = state.model
    assert model.successors[0].tolist() == [[1, 2, -1, -1], [-1, 0, 1, -1]]  # 2 to 1 is a guess
    assert model.outcomes.samples[0].tolist() == [[2, 1, 0, 0], [0, 1, 0, 0]]
    assert (model.noise.total, model.discovered, model.uncertain) == (2, 2, False)
    model = learn(KEY, state, transition(0, 0, 0, 3)).model
    assert (model.successors[:2, 0, 0].tolist(), model.uncertain) == ([1, 3], True)
