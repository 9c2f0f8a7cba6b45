"""Ways to choose an action from a row of values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsurv import sampling
from jaxsurv._core import checks
from jaxsurv.protocols import Situation


def epsilon_greedy(
    key: Array, values: Array, epsilon: ArrayLike = 0.0, available: Array | None = None
) -> Array:
    """Choose a uniform random action with probability `epsilon`, and else a best one.

    Ties are broken uniformly at random. Fresh tables are all ties, so `argmax` would give a
    different algorithm.

    Args:
        key: A random key.
        values: The value of each action, [A].
        epsilon: The chance of a random action.
        available: Which actions may be taken, as in `now.available_actions`. None allows all.

    Returns:
        The number of the action.

    >>> int(js.agents.epsilon_greedy(jax.random.key(0), jnp.array([1.0, 3.0, 2.0])))
    1
    """
    wander, draw = sampling.coin(sampling.uniform(sampling.bits(key)), epsilon)
    chosen = wander | (values == highest(values, available))
    return sampling.among(draw, chosen if available is None else available & chosen)


def highest(values: Array, available: Array | None) -> Array:
    """Return the highest value along the last axis, among the actions that are available."""
    return (values if available is None else jnp.where(available, values, -jnp.inf)).max(axis=-1)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Schedule:
    """A function of time in the place of a number. It is compiled in."""

    function: Callable[[Any], Any]

    def __call__(self, time: Array) -> Any:
        return self.function(time)


Rate = float | Callable[[Any], Any]


def checked_rate(name: str, rate: Rate) -> Rate:
    """Return a probability, or a schedule of probabilities, as a pytree."""
    if not callable(rate):
        return checks.probability(name, rate)
    with jax.ensure_compile_time_eval():
        first = np.asarray(rate(np.int32(0)))
    checks.probability(f"{name} at step 0", first)
    return rate if isinstance(rate, Schedule) else Schedule(rate)


def rate_at(rate: Rate, time: Array) -> Array:
    """Return the value of a number or a schedule."""
    return jnp.asarray(jnp.clip(rate(time), 0, 1) if callable(rate) else rate, jnp.float32)


def by_mode(
    key: Array, surviving: Array, q: Array, k: Array, epsilon: Rate, now: Situation
) -> Array:
    """STQ's choice: greedy on Q in survival mode, and otherwise epsilon-greedy on K."""
    chance = jnp.where(surviving, 0, rate_at(epsilon, now.time))
    return epsilon_greedy(key, jnp.where(surviving, q, k), chance, now.available_actions)
