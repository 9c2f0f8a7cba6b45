"""A whole life as one pure function, for users' own `jit` and `vmap`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._life import contracts
from jaxsurv._life.life import Status, Step, advance, begin, blank, pair_count
from jaxsurv._life.settings import checked_budget, checked_horizon, make_setting, prepared
from jaxsurv.protocols import Agent, Environment


@jax.tree_util.register_static
@dataclass(frozen=True)
class NotKept:
    """Stands for a state that was not asked for. None would start the next life untrained."""


class LifeResult(NamedTuple):
    survived: Array
    survival_time: Array
    final_budget: Array  # the total reward, in a life without a budget
    total_reward: Array
    exploration: Array
    unsafe_actions: Array | None
    status: Array  # a `Status`; traced code cannot raise, so faults show here
    trace: Step  # one row a step
    agent_state: Any  # as at the end of the life, if `keep_state` is set


def live(
    key: Array,
    env: Environment,
    agent: Agent,
    budget: Any = None,
    horizon: int = 5000,
    *,
    agent_state: Any = None,
    keep_state: bool = False,
) -> LifeResult:
    """Live one life, as a pure function for your own `jit` and `vmap`.

    Args:
        key: With `life_key(seed, i)` this is life `i` of `simulate`.
        env: The world.
        agent: The agent.
        budget: A number, a function that draws one from a key, or None.
        horizon: The most steps. It has to be static.
        agent_state: The state that the agent begins with, in the place of what `init` returns.
        keep_state: Return the agent's last state. It has to be static. Holding the state of an
            ended life still costs a pass over it at each step.

    Returns:
        A named tuple with `survived`, `survival_time`, `final_budget`, `total_reward`,
        `exploration`, `unsafe_actions`, `status`, `trace` and `agent_state`. Under `jit`, the trace
        costs nothing unless it is used.

    >>> def survived(epsilon):
    ...     agent = js.agents.QLearning(epsilon=epsilon)
    ...     return js.live(js.life_key(0, 3), js.envs.SurvivalGrid(), agent, 500, 100).survived
    >>> jax.vmap(survived)(jnp.array([0.0, 0.1])).tolist()
    [True, True]
    """
    horizon = checked_horizon(horizon)
    setting = make_setting(prepared(env), prepared(agent), checked_budget(budget), horizon)
    setting = jax.tree.map(jnp.asarray, setting)
    life = begin(setting, key)
    if isinstance(agent_state, NotKept):
        raise ValueError("agent_state is from a life that was lived without keep_state=True")
    if agent_state is not None:
        if jax.eval_shape(lambda: contracts.reset(setting.env, key))[1].knowledge is not None:
            raise ValueError(
                "agent_state cannot be used in a world that discloses knowledge at birth: the "
                "state would hold what another life's world disclosed"
            )
        try:
            life = life._replace(agent=contracts.same_types("the state", life.agent, agent_state))
        except TypeError as error:
            raise TypeError(
                f"agent_state is not of this agent in a world of this size: {error}"
            ) from None
    life, trace = lax.scan(
        lambda life, time: advance(setting, life, time, freeze=keep_state),
        life,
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
            final_budget=ledger.shown_budget(setting.mortal),
            total_reward=(ledger.balance.value - ledger.drawn) + ledger.balance.remainder,
            exploration=jnp.float32(ledger.pairs_tried) / pair_count(setting.env),
            unsafe_actions=ledger.unsafe_actions,
            status=ledger.status,
            trace=jax.tree.map(blank_after_the_end, trace),
            agent_state=life.agent if keep_state else NotKept(),
        )
