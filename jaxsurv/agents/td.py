"""Tables of action values that learn side by side from the same steps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsurv._core import axes, checks
from jaxsurv._core.pytrees import assign
from jaxsurv.agents.counts import table_shape
from jaxsurv.agents.selection import Rate, checked_rate, epsilon_greedy, rate_at
from jaxsurv.protocols import Briefing, Situation, Transition

Initial = float | ArrayLike  # one value for all states and actions, or a table, [S, A]
LearningRate = float | Callable[[Any], Any] | str


@jax.tree_util.register_static
class OneOverN(str):
    """The learning rate "1/n". It is compiled in."""


class Tables(NamedTuple):
    values: Array  # [S, A, N]: N tables, so that a state's values lie together
    visits: Array | None  # [S, A], if the learning rate needs them


@dataclass(frozen=True)
class Settings:
    """The fields of Q-learning, and of the learners that differ from it only in their update."""

    initial_value: Initial = 0.0
    epsilon: Rate = 0.1
    learning_rate: LearningRate = 0.5
    discount: float = 0.95

    def __post_init__(self) -> None:
        check_settings(self, "initial_value")

    def starts_uniform(self) -> bool:
        return not np.ndim(self.initial_value)

    def first_table(self, briefing: Briefing) -> Tables:
        return start(briefing, {"initial_value": self.initial_value}, self.learning_rate)

    def choose(self, key: Array, values: Array, now: Situation) -> Array:
        return epsilon_greedy(key, values, rate_at(self.epsilon, now.time), now.available_actions)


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
    shape = table_shape(briefing)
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


def learn(
    tables: Tables,
    step: Transition,
    rate: LearningRate,
    discount: ArrayLike,
    ahead: Array | None = None,
    applies: Array | bool = True,
) -> Tables:
    """Learn from one step, if that `applies`, at the rate that is due.

    The value `ahead` of the next state is by default Q-learning's: each table's highest there.
    """
    (values, visits), pair = tables, (step.observation, step.action)
    if visits is None:
        assert not isinstance(rate, str)
        weight = rate_at(rate, step.time)
    else:
        count = visits[pair] + jnp.int32(applies)
        visits, weight = visits.at[pair].set(count, mode="clip"), 1 / count.astype(jnp.float32)
    if ahead is None:
        ahead = values[step.next_observation].max(axis=0)
    old = values[step.observation][step.action]
    new = td_update(old, step, ahead, weight, discount)
    return Tables(values.at[pair].set(jnp.where(applies, new, old), mode="clip"), visits)


def td_update(
    value: Array, step: Transition, ahead: Array, rate: ArrayLike, discount: ArrayLike
) -> Array:
    """Return value + rate * (reward + discount * ahead - value)."""
    chex.assert_rank([value, ahead, step.reward], [1, 1, 0])
    target = step.reward + jnp.where(step.terminal, 0, discount * ahead)
    return value + rate * (target - value)
