"""Tell users what is wrong with an agent or a world of their own."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv._life import life, settings
from jaxsurv._life.life import Life
from jaxsurv._life.streams import life_key
from jaxsurv._study.simulation import simulate
from jaxsurv.agents import Random
from jaxsurv.envs import SurvivalGrid
from jaxsurv.envs.dynamics import FiniteWorld
from jaxsurv.envs.padding import Size, padded

_LIVES, _STEPS = 8, 60
_TRACING_ERRORS = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)


def check_env(env: Any) -> None:
    """Run a few short lives in a world, and raise an error that names the first thing wrong.


    Args:
        env: The world.

    >>> js.check_env(js.envs.SurvivalGrid())
    """
    _check(env, Random(), type(env).__name__)


def check_agent(agent: Any, env: Any = None) -> None:
    """Run a few short lives of an agent, and raise an error that names the first thing wrong.


    Args:
        agent: The agent.
        env: Where it is tried. By default, in `SurvivalGrid()`.

    >>> js.check_agent(js.agents.QLearning())
    """
    env = SurvivalGrid() if env is None else env
    _check(env, agent, type(agent).__name__)
    if settings.ignores_unreachable_states(agent) and isinstance(env, FiniteWorld):
        _check_with_more_states(env, agent)


def _check_with_more_states(env: FiniteWorld, agent: Any) -> None:
    model = settings.prepared(env)
    larger = padded(model, Size.of(model)._replace(states=2 * model.n_states + 1))
    own, other = (simulate(x, agent, lives=_LIVES, horizon=_STEPS) for x in (model, larger))
    for name in own.keys() - {"exploration", "mean_exploration", "sd_exploration"}:
        if not np.allclose(own[name], other[name], equal_nan=True):
            raise ValueError(
                f"{type(agent).__name__}.ignores_unreachable_states must not return True: "
                f"{name} changes when the world is given states that cannot be reached"
            )


def _check(env: Any, agent: Any, name: str) -> None:
    settings.check_env_shape(env)
    settings.check_agent_shape(agent)
    setting = settings.make_setting(settings.prepared(env), settings.prepared(agent), 100.0, _STEPS)
    try:
        first, second = (_traced_afresh(setting) for _ in range(2))
    except _TRACING_ERRORS as error:
        raise TypeError(
            f"{name} uses a traced value as a Python or NumPy one. Use jnp.where for `if`, "
            f"jax.numpy for numpy, and a field annotated `int` for a size.\n{error}"
        ) from error
    if first.as_text() != second.as_text():
        raise ValueError(
            f"{name} is not pure: it computes something else each time. Draw random numbers from "
            "the key, and keep all that changes in the state"
        )
    lives: Life = first.compile()(setting)
    life.raise_if_fault(int(lives.ledger.status.max()), setting)
    for owner, state in (("world", lives.world), ("agent", lives.agent)):
        for path, leaf in jax.tree.leaves_with_path(state):
            if jax.dtypes.issubdtype(leaf.dtype, np.floating) and np.isnan(leaf).any():
                raise ValueError(f"the {owner}'s state{jax.tree_util.keystr(path)} has become NaN")


def _traced_afresh(setting: life.Setting) -> Any:
    def one_life(setting: life.Setting, number: jax.Array) -> Life:
        def step(before: Life, time: jax.Array) -> tuple[Life, None]:
            return life.advance(setting, before, time, freeze=True)[0], None

        born = life.begin(setting, life_key(0, number))
        life.reports(setting, born, tables=True)
        life.curves(setting, born)
        return jax.lax.scan(step, born, jnp.arange(_STEPS, dtype=jnp.int32))[0]

    def lives(setting: life.Setting) -> Life:
        return jax.vmap(one_life, (None, 0))(setting, jnp.arange(_LIVES))

    return jax.jit(lives).lower(setting)
