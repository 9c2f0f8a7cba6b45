"""The baselines of Wachi, Hashimoto and Hashimoto (2024). None of them is safe in the long term."""

import jax.numpy as jnp
from jax import Array

from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree
from jaxsurv.agents.planning import (
    ALWAYS,
    NEVER,
    BoundedPlanner,
    Planner,
    PlannerState,
    observations,
)
from jaxsurv.safety.glm import full_precision
from jaxsurv.safety.newton import whitener


@pytree
class Unsafe(Planner):
    """Plans for reward alone."""

    def patience(self, state: PlannerState) -> Array:
        return jnp.float32(ALWAYS)


@pytree
class Linear(Planner):
    """Models the chance of a safe label as 1 + features . u, by ridge regression.

    Args:
        threshold: An action is admitted if its estimate, less a confidence width, reaches this.
        failure_probability: Sets that width, sqrt(log(1 / failure_probability) / 2) deviations.
    """

    threshold: float = 0.5
    failure_probability: float = 0.05

    def __post_init__(self) -> None:
        checks.number("threshold", self.threshold, 0, 1)
        checks.number("failure_probability", self.failure_probability, 0, 1, "()")

    @full_precision
    def patience(self, state: PlannerState) -> Array:
        features, trials, successes = observations(state.knowledge)
        ridge = jnp.eye(features.shape[1], dtype=features.dtype)
        rows = whitener((features.T * trials) @ features + ridge) @ features.T
        estimate = 1 + (rows @ (successes - trials)) @ rows
        width = jnp.sqrt(-jnp.log(self.failure_probability) / 2 * jnp.square(rows).sum(axis=0))
        passes = estimate - width >= self.threshold
        return jnp.where(passes, ALWAYS, NEVER).reshape(state.knowledge.trials.shape)


@pytree
class Instantaneous(BoundedPlanner):
    """Admits an action that is itself safe with probability 1 - delta, whatever may follow it.

    It takes the arguments of `Shield`.
    """

    def threshold(self, episode_length: int) -> Array:
        return super().threshold(1)
