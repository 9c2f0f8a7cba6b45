"""Random programs give the same results through `simulate` as under plain `vmap` and `scan`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv._compiler import scalarize
from jaxsurv._engine.program import Options, programs_for
from jaxsurv._life import life
from jaxsurv._study.study import Study
from tests.engine.random_programs import RandomWorld
from tests.helpers import Fixed, Steady

LIVES, STEPS = 70, 3
AGENT = js.agents.Random()


def plain_jax(setting, seed):
    def one(number):
        def step(before, time):
            return life.advance(setting, before, time)[0], None

        born = life.begin(setting, js.life_key(seed, number))
        return jax.lax.scan(step, born, jnp.arange(STEPS, dtype=jnp.int32))[0].world

    lives = jax.jit(jax.vmap(one), compiler_options={"xla_allow_excess_precision": False})
    return setting.env.tables(lives(jnp.arange(LIVES)))


@pytest.mark.seeds(8)
def test_a_random_program(seed):
    with jax.enable_x64(seed % 5 == 4):
        world = RandomWorld.of(seed)
        runs = js.simulate(world, AGENT, lives=LIVES, horizon=STEPS, seed=seed, tables=True)
        (setting,) = Study(world, AGENT).work().settings
        for name, expected in plain_jax(setting, seed).items():
            got = runs[f"table_{name}"].values
            np.testing.assert_array_equal(got, np.asarray(expected).astype(got.dtype), name)


def test_most_random_programs_take_the_fast_path():
    settings = [Study(RandomWorld.of(seed), AGENT).work().settings[0] for seed in range(8)]
    assert sum(program.scalar for program in programs_for(settings, Options(tables=True))) >= 5


@js.pytree
class Paying(Steady):
    first: object = None
    pay: object = js.static(None)

    def reset(self, key):
        return self.first, js.Start(0)

    def step(self, key, state, action):
        return state, js.Outcome(0, self.pay(state))


@pytest.mark.parametrize(
    ("first", "pay", "expected"),
    [
        (np.ones(3, bool), lambda x: x @ x, 1),
        ((np.arange(10.0), np.uint32(0)), lambda x: x[0][x[1] - 1], 9),
        (np.array([16] + [1] * 23, jnp.bfloat16), lambda x: x @ x, 280),
    ],
)
def test_known_hard_cases(first, pay, expected):
    runs = js.simulate(Paying(first=first, pay=pay), Fixed(), lives=1, horizon=1)
    assert runs.total_reward == expected


def test_a_bug_in_the_compiler_is_not_taken_for_a_limit(monkeypatch):
    monkeypatch.setattr(scalarize, "_apply", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        js.simulate(Steady(n_actions=77), Fixed())
