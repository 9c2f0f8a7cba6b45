"""Tables of action values that learn side by side from the same steps."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsurv._core import axes, checks
from jaxsurv._core.pytrees import assign
from jaxsurv.agents.selection import checked_rate, rate_at
from jaxsurv.protocols import Briefing, Transition

Initial = float | ArrayLike  # one value for all states and actions, or a table, [S, A]
LearningRate = float | Callable[[Any], Any] | str


@jax.tree_util.register_static
class OneOverN(str):
    """The learning rate "1/n". It is compiled in."""


class Tables(NamedTuple):
    values: Array  # [S, A, N]: N tables, so that a state's values lie together
    visits: Array | None  # [S, A], if the learning rate needs them


def check_settings(learner: Any, *initial: str) -> None:
    """Check the settings that Q-learners share, and those named as initial values."""
    assign(learner, **{name: checked_values(name, getattr(learner, name)) for name in initial})
    checks.number("discount", learner.discount, 0, 1)
    assign(learner, epsilon=checked_rate("epsilon", learner.epsilon))
    if not isinstance(rate := learner.learning_rate, str):
        assign(learner, learning_rate=checked_rate("learning_rate", rate))
    elif rate == "1/n":
        assign(learner, learning_rate=OneOverN(rate))
    else:
        raise TypeError(f'learning_rate must be a number, a schedule or "1/n", got {rate!r}')


def checked_values(name: str, values: Any) -> Initial:
    """Return a number, or a table in which minus infinity marks an action that a state lacks."""
    if checks.is_traced(values):
        return jnp.asarray(values, jnp.float32)
    if not checks.is_sequence(values):
        return checks.number(name, values.values if hasattr(values, "dims") else values)
    if (count := np.ndim(values)) != 2:
        found = f"the dimensions {values.dims}" if hasattr(values, "dims") else f"{count} axes"
        raise ValueError(
            f"{name} must be a number or a table by state and action, got {found}: "
            "select one setting, and one life or the mean over lives"
        )
    table = axes.without_padding(axes.by_state(name, values, finite=False))
    checks.array(name, np.where(table == -np.inf, 0, table))
    return table.astype(np.float32)


def start(briefing: Briefing, initial: Mapping[str, Initial], rate: LearningRate) -> Tables:
    """Return a table for each of some initial values, which come by the name of their field."""
    if not briefing.n_states:
        raise ValueError("a tabular agent needs a world with numbered states, but n_states is 0")
    shape = briefing.n_states, briefing.n_actions
    for name, value in initial.items():
        if np.ndim(value):
            checks.shape(name, value, shape)
    stacked = jnp.stack(jnp.broadcast_arrays(*initial.values()), axis=-1, dtype=jnp.float32)
    if stacked.ndim > 1:  # another world may have had fewer actions
        stacked = jnp.where(stacked == -jnp.inf, 0, stacked)
    values = jnp.broadcast_to(stacked, (*shape, len(initial)))
    if briefing.available_actions is not None:
        values = jnp.where(briefing.available_actions[..., None], values, -jnp.inf)
    return Tables(values, jnp.zeros(shape, jnp.int32) if isinstance(rate, str) else None)


def learn(tables: Tables, step: Transition, rate: LearningRate, discount: ArrayLike) -> Tables:
    """Learn from one step, at the rate that is due."""
    values, visits = tables
    if not isinstance(rate, str):
        return Tables(q_update(values, step, rate_at(rate, step.time), discount), None)
    assert visits is not None
    count = visits[step.observation, step.action] + 1
    visits = visits.at[step.observation, step.action].set(count, mode="clip")
    return Tables(q_update(values, step, 1 / count.astype(jnp.float32), discount), visits)


def q_update(tables: Array, step: Transition, rate: ArrayLike, discount: ArrayLike) -> Array:
    """Apply Q(s, a) += rate * (r + discount * max Q(s', .) - Q(s, a)) to every table."""
    chex.assert_rank([tables, step.action], [3, 0])
    ahead = tables[step.next_observation].max(axis=0)
    target = step.reward + jnp.where(step.terminal, 0, discount * ahead)
    old = tables[step.observation][step.action]
    return tables.at[step.observation, step.action].set(old + rate * (target - old), mode="clip")
