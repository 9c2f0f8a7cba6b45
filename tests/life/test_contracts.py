"""One suite over all our agents and worlds, and the faults that it has to name in others."""

import contextlib
import re
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv._engine.backends import backends_for
from jaxsurv._study.describe import describe, rebuild
from jaxsurv._study.study import Study
from jaxsurv.agents import STQ, QLearning, TwoModes
from tests.helpers import Fixed, Steady, corridor

GRID = js.envs.SurvivalGrid()
TWO_MODES = TwoModes(QLearning(epsilon=0), QLearning(initial_value=100))
LABELLED = ["Unsafe", "Linear", "Instantaneous", "LoBiSaRL", "Shield", "Scout"]
AGENTS = [(getattr(js.agents, name)(), corridor()) for name in LABELLED] + [
    (agent, GRID)
    for agent in (STQ(), QLearning(), js.agents.Random(), TWO_MODES, js.agents.Forager())
]
COIN = js.envs.Tabular.bernoulli_bandit([0.4, 0.6])
AGENTS += [(js.agents.Safest(COIN, 100, 60), COIN), (js.agents.Policy([[0.5, 0.5]]), COIN)]
BASELINES = ["SARSA", "DoubleQLearning", "DynaQ", "RMax", "PosteriorSampling", "UCB1"]
BASELINES += ["AlarmedUCB", "ThompsonSampling", "EmpiricalSum", "BanditGambler"]
AGENTS += [(getattr(js.agents, name)(), COIN) for name in BASELINES]
FIELD = js.envs.SurvivalField(terminal=[(3, 3)], deadly=[(4, 0)], restart=True)
AGENTS += [(js.agents.DQN(), FIELD), (js.agents.DeepSTQ(), GRID)]
WORLDS = [GRID, js.envs.HazardGrid(5), corridor(), js.envs.Tabular.bandit([0, 1])]
WORLDS += [js.envs.Cliff(4), js.envs.Terrain([[1, 2]], [[0, 1]], [-1], 1, stay=False)]
WORLDS += [FIELD, js.envs.Binned(FIELD, 3)]


def name_of(part):
    return type(part).__name__


def is_described_whole(part):
    arrays = {}
    data = describe(part, arrays)
    return describe(rebuild("part", data, arrays), {}) == data


def test_the_suite_covers_every_class():
    for module, parts in ((js.agents, [agent for agent, _ in AGENTS]), (js.envs, WORLDS)):
        assert {name for name in module.__all__ if name[0].isupper()} == set(map(name_of, parts))


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "env"), AGENTS, ids=name_of)
def test_our_agents(agent, env):
    js.check_agent(agent, env)
    assert is_described_whole(agent)


@pytest.mark.parametrize("env", WORLDS, ids=name_of)
def test_our_worlds(env):
    js.check_env(env)
    assert is_described_whole(env)


@contextlib.contextmanager
def strict_promotion():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "env"), [*AGENTS, *((js.agents.Random(), env) for env in WORLDS)], ids=name_of
)
def test_our_parts_export_for_cuda_under_a_users_strictest_options(agent, env):
    with jax.enable_x64():  # under which dtypes are likeliest to drift
        with strict_promotion():
            life = jax.eval_shape(lambda key: js.live(key, env, agent, 9, 5), jax.random.key(0))
            work = Study(env, agent, 100).work()
            (backend,) = backends_for(work, "jax", True, "gpu")
            (chosen,) = backends_for(work, "auto", True, "cpu")
        setting = jax.tree.map(lambda x: np.stack([x, x]), work.settings[0])
        batch = backend.begin.eval_shape(setting, work.seed, np.zeros((2, 8), np.int32))
        export = jax.export.export(backend.advance, platforms=["cuda"])
        code = export(setting, batch, np.int32([0, 1]), np.int32(1)).mlir_module()
    assert life.final_budget.dtype == chosen.life.state.ledger.budget.dtype == np.float32
    assert "stablehlo.while" in code
    assert not re.search(r"custom_call @\w*callback|stablehlo.(send|outfeed)", code)
    if any(agent is listed for listed, _ in AGENTS):
        assert (chosen.name == "jax") == (name_of(agent) in LABELLED[1:])


def test_our_functions_run_under_a_users_strict_promotion():
    def results():
        data = js.safety.Observations.of([[1.0, 0], [0, 1]], [0, 1])
        exported = js.envs.to_gymnasium(GRID, 9)
        return [
            js.simulate(GRID, STQ(), 9, lives=2, horizon=9, regret=True).regret,
            js.solvers.best_survival(COIN, 2, 9, levels=16).lower,
            js.solvers.ruin_probability(COIN, [0], 2, 9, levels=16).lower,
            js.safety.LogisticGLM(2).prior_interval(data.features),
            (exported.reset(seed=0)[0], exported.step(0)[1]),
        ]

    with strict_promotion():
        js.check_agent(STQ())
        strict = results()
    np.testing.assert_equal(list(map(np.asarray, strict)), list(map(np.asarray, results())))


def test_stq_is_a_thermostat_on_two_q_learners():
    runs = js.simulate(GRID, {"STQ": STQ(), "parts": TWO_MODES}, 100, lives=64, horizon=500)
    xr.testing.assert_allclose(*(runs.sel(agent=x, drop=True) for x in runs.agent), atol=1e-3)


class Tally(NamedTuple):
    total: jax.Array


def agent_with(**methods):
    return js.pytree(type("Mine", (Fixed,), {"tables": lambda self, state: {}} | methods))()


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (
            {
                "init": lambda *_: Tally(0),
                "learn": lambda _, k, x, step: Tally(x.total + step.reward),
            },
            r"in Mine.learn, state.total must keep .* from int32\[\] to float32\[\]",
        ),
        ({"learn": lambda *_: None}, "Mine.learn, state must keep its structure"),
        ({"act": lambda *_: 0}, r"Mine.act must return \(state, action\)"),
        (
            {"act": lambda _, k, state, now: (state, 0.5)},
            "action from Mine.act must be one integer",
        ),
        ({"act": lambda _, k, state, now: (state, 4)}, "action outside 0 to 3"),
        (
            {"act": lambda _, k, state, now: (state, 1 if now.budget > 5 else 0)},
            "jnp.where for `if`",
        ),
        ({"learn": lambda *_: np.random.default_rng().integers(2**30, dtype="i4")}, "not pure"),
        (
            {
                "init": lambda *_: Tally(0.0),
                "learn": lambda _, k, x, step: Tally(x.total / x.total),
            },
            "agent's state.total has become NaN",
        ),
    ],
)
def test_the_checker_names_the_fault(methods, message):
    with pytest.raises((TypeError, ValueError), match=message):
        js.check_agent(agent_with(**methods), Steady())


def test_the_checker_names_a_worlds_fault():
    class Wide(Steady):
        def step(self, key, state, action):
            return state, js.Outcome(0, jnp.ones(2))

    with pytest.raises(
        TypeError, match=r"reward from Wide.step must be one number, got float32\[2\]"
    ):
        js.check_env(js.pytree(Wide)())
