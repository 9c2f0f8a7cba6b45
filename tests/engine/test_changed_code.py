"""A call runs the code as it is now, however it was when the last call was compiled."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxsurv as js
from tests.helpers import Fixed, Steady, compilations

PAY, TABLE, NAME = 1.0, np.ones(300, np.float32), "first"


def bonus():
    return 0.0


@js.pytree
class Notebook(Steady):
    def step(self, key, steps, action):
        pay = jax.lax.cond(steps >= 0, lambda: PAY, lambda: 0.0)
        return steps + 1, js.Outcome(0, pay + bonus() + jnp.asarray(TABLE)[steps] - 1)

    def measures(self, steps):
        return {NAME: steps}


def run(env, agent=None, **options):
    return js.simulate(env, agent or Fixed(), **{"lives": 1, "horizon": 1} | options)


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setitem(globals(), "PAY", 5.0),
        lambda patch: patch.setitem(globals(), "bonus", lambda: 4.0),
        lambda patch: patch.setitem(globals(), "TABLE", 5 * TABLE),
        lambda patch: patch.setattr(
            Notebook, "step", lambda *_: (1, js.Outcome(0, 5.0, safe=True))
        ),
    ],
)
def test_a_changed_world_is_run_and_kept_out_of_the_old_checkpoint(change, monkeypatch, tmp_path):
    assert run(Notebook(), checkpoint=tmp_path).total_reward == 1
    with monkeypatch.context() as patch:
        change(patch)
        assert run(Notebook()).total_reward == 5
        with pytest.raises(ValueError, match="different code"):
            run(Notebook(), checkpoint=tmp_path)
    with compilations() as seen:
        assert run(Notebook()).total_reward == 1
    assert not seen


def test_a_renamed_measure(monkeypatch):
    assert "first" in run(Notebook())
    monkeypatch.setitem(globals(), "NAME", "second")
    assert "second" in run(Notebook())


def test_a_changed_schedule_and_budget_function(monkeypatch):
    def budget(key):
        return 1 + PAY

    env, agent = js.envs.Tabular.bandit([1, -1], 0), js.agents.QLearning(epsilon=lambda _: PAY)
    assert run(env, agent, lives=50, horizon=50).total_reward.mean() < 10
    assert run(Steady(), budget=budget).initial_budget == 2
    monkeypatch.setitem(globals(), "PAY", 0.0)
    assert run(env, agent, lives=50, horizon=50).total_reward.min() >= 48
    assert run(Steady(), budget=budget).initial_budget == 1


def test_a_patched_or_subclassed_built_in(monkeypatch):
    @js.pytree
    class Flat(js.envs.SurvivalGrid):
        def mean_rewards(self):
            return jnp.full(self.n_states, PAY)

    bandit, agent = js.envs.Tabular.bandit([0, 1], 0), js.agents.Random()
    assert run(bandit, agent, horizon=99).total_reward < 99
    assert Flat().prepare().rewards.max() == 1
    monkeypatch.setattr(js.agents.Random, "act", lambda self, key, state, now: (state, 1))
    monkeypatch.setitem(globals(), "PAY", 5.0)
    assert run(bandit, agent, horizon=99).total_reward == 99
    assert Flat().prepare().rewards.max() == 5


def test_an_exported_world_and_a_fit_follow_changes_too(monkeypatch):
    glm = js.safety.LogisticGLM(9, optimizer=optax.sgd(lambda _: PAY), iterations=1)

    def results():
        env = js.envs.to_gymnasium(Notebook())
        env.reset()
        return env.step(0)[1], glm.fit(js.safety.Observations.of([[1.0]], [1])).item()

    assert results() == (1, 0.5)
    monkeypatch.setitem(globals(), "PAY", 5.0)
    assert results() == (5, 2.5)


def test_the_layout_of_jaxs_random_bits_is_followed():
    def drawn():
        key = js.life_key(0, 0)
        expected = js.live(key, Steady(noise=1), Fixed(), horizon=1).total_reward
        assert run(Steady(noise=1)).total_reward.item() == pytest.approx(expected)
        return expected

    with jax.threefry_partitionable(False):
        old = drawn()
    assert drawn() != old


@js.pytree
class Learning(Fixed):
    """Uses the functions whose traces hold rules that are new objects each time."""

    def init(self, key, briefing):
        return jnp.ones(3), optax.adam(0.1).init(jnp.ones(3))

    def learn(self, key, state, step):
        def loss(weights):
            return jax.checkpoint(jax.nn.relu)(weights).sum() + jax.nn.softplus(weights[0])

        update, moments = optax.adam(0.1).update(jax.grad(loss)(state[0]), state[1])
        return jax.nn.relu(state[0] + update) + jax.random.beta(key, 1.0, 2.0), moments


@pytest.mark.parametrize("agent", [Learning(), js.agents.TwoModes(js.agents.Forager(), Fixed())])
def test_unchanged_code_is_not_compiled_again(agent):
    run(Steady(), agent)
    with compilations() as seen:
        run(Steady(), agent)
    assert not seen
