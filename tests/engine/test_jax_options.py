"""JAX's options for debugging and for strict arithmetic work through `simulate`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxsurv as js
from tests.helpers import Fixed, Steady

SMALL = {"lives": 3, "horizon": 5, "trace": True}


@js.pytree
class Dividing(Fixed):
    """Its state becomes 0 / 0 on the step of this number."""

    step: float = 2.0

    def init(self, key, briefing):
        return jnp.float32(1)

    def learn(self, key, state, step):
        gap = step.time.astype(float) - self.step
        return state * gap / gap


def test_debug_nans_finds_a_users_nan_and_no_other():
    with jax.debug_nans():
        with pytest.raises(FloatingPointError):
            js.simulate(Steady(), Dividing(2), 9, **SMALL)
        runs = js.simulate(Steady(), Dividing(2), 2, **SMALL)  # in which all have ended by then
        life = js.live(jax.random.key(0), Steady(n_states=0), Fixed(), 2, 5)
    np.testing.assert_array_equal(runs.trace_reward[0], [-1, -1, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(runs.trace_reward[0], life.trace.reward)


def test_disable_jit_runs_the_step_in_python_each_time():
    times = []

    @js.pytree
    class Watching(js.agents.STQ):
        def act(self, key, state, now):
            if not isinstance(now.time, jax.core.Tracer):
                times.append(int(now.time))
            return super().act(key, state, now)

    expected = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), 2, **SMALL | {"horizon": 3})
    with jax.disable_jit():
        runs = js.simulate(js.envs.SurvivalGrid(), Watching(), 2, **SMALL | {"horizon": 3})
    xr.testing.assert_allclose(runs, expected, atol=1e-5)
    assert times == [0, 1, 2]


def test_strict_promotion_holds_for_users_code():
    @js.pytree
    class Mixing(Fixed):
        def learn(self, key, state, step):
            return (state + step.reward).astype(int)

    js.simulate(Steady(), Mixing(), **SMALL)
    with jax.numpy_dtype_promotion("strict"), pytest.raises(ValueError, match="no available impl"):
        js.simulate(Steady(), Mixing(), **SMALL)
