"""Tables of action values that learn side by side from the same steps."""

from collections.abc import Sequence
from typing import Any

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxsurv._core import checks
from jaxsurv._core.pytrees import assign
from jaxsurv.agents.selection import checked_rate
from jaxsurv.protocols import Briefing, Transition


def check_settings(learner: Any) -> None:
    """Check the settings that Q-learners share."""
    checks.number("initial_value", learner.initial_value)
    checks.number("learning_rate", learner.learning_rate, 0, 1)
    checks.number("discount", learner.discount, 0, 1)
    assign(learner, epsilon=checked_rate("epsilon", learner.epsilon))


def filled(briefing: Briefing, initial_values: Sequence[ArrayLike]) -> Array:
    """Return N tables, [S, A, N], one for each initial value. A state's values lie together."""
    if not briefing.n_states:
        raise ValueError("a tabular agent needs a world with numbered states, but n_states is 0")
    shape = briefing.n_states, briefing.n_actions, len(initial_values)
    return jnp.broadcast_to(jnp.array(initial_values, jnp.float32), shape)


def q_update(tables: Array, step: Transition, rate: ArrayLike, discount: ArrayLike) -> Array:
    """Apply Q(s, a) += rate * (r + discount * max Q(s', .) - Q(s, a)) to every table."""
    chex.assert_rank([tables, step.action], [3, 0])
    ahead = tables[step.next_observation].max(axis=0)
    target = step.reward + jnp.where(step.terminal, 0, discount * ahead)
    old = tables[step.observation][step.action]
    return tables.at[step.observation, step.action].set(old + rate * (target - old), mode="clip")
