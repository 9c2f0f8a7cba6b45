"""One step of dynamic programming on a world's tables."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core.built_in import standard_promotion
from jaxsurv.envs.dynamics import Dynamics, FiniteWorld


def in_float64[**P, T](solver: Callable[P, T]) -> Callable[P, T]:
    """Run a solver in double precision: it adds up thousands of steps."""

    @functools.wraps(solver)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.enable_x64(), standard_promotion():
            return solver(*args, **kwargs)

    return wrapped


def check_solvable(env: Any) -> None:
    if not isinstance(env, FiniteWorld | Dynamics):
        raise TypeError(
            f"exact answers need a SurvivalGrid or a Tabular world, got {type(env).__name__}"
        )


def model_of(env: Any) -> Dynamics:
    """Return the tables of a world, which has to have them."""
    check_solvable(env)
    return env.prepare() if isinstance(env, FiniteWorld) else env


def weighted(probabilities: Array, values: Array) -> Array:
    """Average over the last axis of `probabilities`; `values` may have further axes."""
    weights = probabilities.astype(float)
    weights /= weights.sum(-1, keepdims=True)
    weights = weights.reshape(weights.shape + (1,) * (values.ndim - weights.ndim))
    return (weights * values).sum(probabilities.ndim - 1)


def expectation(model: Dynamics, outcomes: Array) -> Array:
    """Turn values of outcomes, [S, A, K, ...], into those of choosing each action, [S, A, ...]."""
    return with_slip(model, weighted(model.probabilities, outcomes))


def with_slip(model: Dynamics, taken: Array) -> Array:
    """Turn values of taking each action, [S, A, ...], into those of choosing it."""
    return taken + model.slip * (taken.mean(axis=1, keepdims=True) - taken)


def at_start(model: Dynamics, values: Array) -> Array:
    """Average values of states, [S, ...], over where a life starts."""
    return weighted(jnp.diff(model.start_cumulative, prepend=0), values[model.starts])


def on_arrival(model: Dynamics, values: Array, at_end: Any) -> Array:
    """Return what arriving in each state is worth, if terminal ones end, restart or ruin."""
    if model.terminal is None:
        return values
    terminal = model.terminal.reshape(-1, *[1] * (values.ndim - 1))
    values = jnp.where(terminal, at_start(model, values) if model.restart else at_end, values)
    if model.deadly is None:
        return values
    return jnp.where(model.deadly.reshape(terminal.shape), 0, values)
