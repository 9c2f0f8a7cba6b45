"""Optimal values, for an agent that knows the world and cannot be ruined."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core import checks
from jaxsurv._life.settings import checked_horizon
from jaxsurv.envs.dynamics import Dynamics
from jaxsurv.envs.graph import reachable
from jaxsurv.protocols import Environment
from jaxsurv.solvers.model import at_start, expectation, in_float64, model_of, on_arrival

_RELATIVE_ERROR = 1e-10
_MOST_UPDATES = 2**29  # of outcomes, in a search for values that may not exist: a few seconds


@jax.jit
def _iterate(model: Dynamics, discount: float, steps: int, q: Array | None = None) -> Array:
    """Return the optimal action values with so many more steps to go than `q` has."""

    def back_up(_: int, q: Array) -> Array:
        ahead = on_arrival(model, q.max(axis=1), 0.0)
        return expectation(model, model.rewards + discount * ahead[model.successors])

    q = jnp.zeros((model.n_states, model.n_actions)) if q is None else q
    q = lax.fori_loop(0, steps, back_up, q)
    return q if model.terminal is None else jnp.where(model.terminal[:, None], 0, q)


@in_float64
def q_values(env: Environment, discount: float = 0.95) -> np.ndarray:
    r"""Return the true action values, by value iteration (Bellman, 1957).

    .. math:: Q(s, a) = \mathbb{E} \, [r + \gamma \max_b Q(s', b)]

    These are what Q-learning estimates, so nothing is counted in or after a terminal state.

    Args:
        env: A `SurvivalGrid` or a `Tabular`.
        discount: At most 0.99999, or else 1 in a world whose best total reward is finite.

    Returns:
        The values, [S, A]. An action that a state lacks has minus infinity.

    >>> print(f"{js.solvers.q_values(js.envs.SurvivalGrid()).max():.3f}")
    112.415
    """
    model = replace(model_of(env), restart=False)
    if checks.number("discount", discount, 0, 1) == 1:
        q = _undiscounted(model)
    else:
        discount = checks.number("a discount below 1", discount, 0, 0.99999)
        steps = math.ceil(math.log(_RELATIVE_ERROR, discount)) if discount else 1
        q = np.array(_iterate(model, discount, steps))
    return q if model.available_actions is None else np.where(model.available_actions, q, -np.inf)


def _undiscounted(model: Dynamics) -> np.ndarray:
    """Double the steps to go until the values settle, and check that some policy earns them."""
    most = max(_MOST_UPDATES // max(model.rewards.size, 128), 4 * model.n_states)
    steps, q = 1, np.zeros((model.n_states, model.n_actions))
    while steps <= most:
        before, q = q, np.array(_iterate(model, 1.0, steps, q))
        tolerance = _RELATIVE_ERROR * max(np.abs(q).max(), float(jnp.abs(model.rewards).max()))
        if max(np.abs(q - x).max() for x in (before, _iterate(model, 1.0, 1, q))) <= tolerance:
            if _is_earned(model, q, 100 * tolerance):
                return q
            break
        steps *= 2
    raise ValueError(
        f"with discount=1 the values do not settle, after {steps:,} steps: in some state the best "
        "policy goes on for ever, or nearly so. Use a discount below 1, or best_return"
    )


def _is_earned(model: Dynamics, q: np.ndarray, tolerance: float) -> bool:
    """Tell whether best actions lead from every state to one that is worth nothing more.

    They do not if the values rest on waiting until the time limit can cut a later cost off.
    """
    values = q.max(axis=1)
    best = (q >= values[:, None] - tolerance) | (model.slip > 0)
    taken = np.asarray(best[..., None] & (model.probabilities > 0))
    ends = np.flatnonzero(np.abs(values) <= tolerance)
    return bool(reachable(np.asarray(model.successors), taken, ends, backwards=True).all())


@in_float64
def best_return(env: Environment, horizon: int) -> float:
    """Return the highest expected total reward that any policy earns in `horizon` steps.

    Args:
        env: A `SurvivalGrid` or a `Tabular`.
        horizon: The number of steps.

    Returns:
        The total, by backward induction. It takes no account of a budget.

    >>> js.solvers.best_return(js.envs.Tabular.bandit([1, 2]), horizon=10)
    20.0
    """
    return float(best_returns(env, np.array([checked_horizon(horizon)]))[0])


@in_float64
def best_returns(env: Environment, horizons: np.ndarray) -> np.ndarray:
    """Return `best_return` for each of some rising horizons, in one pass."""
    return np.array(_returns_after(model_of(env), np.diff(horizons, prepend=0)))


@jax.jit
def _returns_after(model: Dynamics, further_steps: Array) -> Array:
    def go_back(q: Array, steps: Array) -> tuple[Array, Array]:
        q = _iterate(model, 1.0, steps, q)
        return q, at_start(model, q.max(axis=1))

    return lax.scan(go_back, jnp.zeros((model.n_states, model.n_actions)), further_steps)[1]
