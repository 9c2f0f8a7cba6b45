"""A whole life as one pure function, for users' own `jit` and `vmap`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._life.life import Status, Step, advance, begin, blank
from jaxsurv._life.settings import checked_budget, checked_horizon, make_setting, prepared
from jaxsurv.protocols import Agent, Environment


class LifeResult(NamedTuple):
    survived: Array
    survival_time: Array
    final_budget: Array  # the total reward, in a life without a budget
    total_reward: Array
    exploration: Array
    unsafe_actions: Array | None
    status: Array  # a `Status`; traced code cannot raise, so faults show here
    trace: Step  # one row a step


def live(
    key: Array, env: Environment, agent: Agent, budget: Any = None, horizon: int = 5000
) -> LifeResult:
    """Live one life. Only `horizon` has to be static.

    With the key `life_key(seed, i)` this is life `i` of `simulate`. Under `jit`, the trace costs
    nothing unless it is used.

    >>> import jax, jaxsurv as js
    >>> def survived(epsilon):
    ...     agent = js.agents.QLearning(epsilon=epsilon)
    ...     return js.live(js.life_key(0, 3), js.envs.SurvivalGrid(), agent, 500, 100).survived
    >>> jax.vmap(survived)(jnp.array([0.0, 0.1])).tolist()
    [True, True]
    """
    horizon = checked_horizon(horizon)
    setting = make_setting(prepared(env), prepared(agent), checked_budget(budget), horizon)
    setting = jax.tree.map(jnp.asarray, setting)
    life, trace = lax.scan(
        lambda life, time: advance(setting, life, time),
        begin(setting, key),
        jnp.arange(horizon, dtype=jnp.int32),
    )
    ledger = life.ledger

    def blank_after_the_end(column: Array) -> Array:
        lived = lax.broadcasted_iota(jnp.int32, column.shape, 0) < ledger.steps
        return jnp.where(lived, column, blank(column.dtype))

    with jax.debug_nans(False):  # these NaNs are meant
        return LifeResult(
            survived=ledger.alive | (ledger.status == Status.TERMINATED.value),
            survival_time=ledger.steps,
            final_budget=ledger.shown_budget,
            total_reward=(ledger.balance.value - ledger.drawn) + ledger.balance.remainder,
            exploration=jnp.float32(ledger.pairs_tried) / (env.n_states * env.n_actions),
            unsafe_actions=ledger.unsafe_actions,
            status=ledger.status,
            trace=jax.tree.map(blank_after_the_end, trace),
        )
