"""Random programs give the same results through `simulate` as under plain `vmap` and `scan`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv._compiler import cpu, walker
from jaxsurv._engine import backends
from jaxsurv._life import life
from jaxsurv._study.study import Study
from tests.compiler import harness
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


@pytest.mark.slow
@pytest.mark.seeds(8)
def test_a_random_program(seed, monkeypatch):
    seed += 8  # so as to hold program 15, which LLVM has miscompiled

    def check(backend):
        options = {"lives": LIVES, "horizon": STEPS, "seed": seed, "tables": True}
        runs = js.simulate(world, AGENT, backend=backend, **options)
        for name, values in expected.items():
            got = runs[f"table_{name}"].values
            np.testing.assert_array_equal(got, np.asarray(values).astype(got.dtype), name)

    with jax.enable_x64(seed % 5 == 4), jax.default_device(jax.devices("cpu")[0]):
        work = Study(world := RandomWorld.of(seed), AGENT).work()
        expected = plain_jax(jax.device_put(work.settings[0]), seed)
        if seed % 8 in (0, 3):
            check("jax")
        if seed % 8 == 3:  # these have floats of 16 bits, which a kernel refuses
            return
        check("kernel")
        (backend,) = backends.backends_for(work, "kernel", True, "cpu")
        other = harness.RUNNABLE[["16 wide", "4 wide"][seed % 2]]
        monkeypatch.setattr(backend, "kernel", cpu.CpuKernel(backend.program, other))
        check("kernel")
        register, target = list(harness.FOREIGN.items())[seed % 3]
        assert register in harness.assembly(backend.program, target)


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
    monkeypatch.setattr(walker, "elementwise", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        js.simulate(Steady(n_actions=77), Fixed())
