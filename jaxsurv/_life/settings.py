"""Turns users' objects into a `Setting` with fixed dtypes, so that equal shapes compile once."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsurv._core import checks
from jaxsurv._life.balance import Balance
from jaxsurv._life.life import Setting
from jaxsurv.protocols import Agent, Environment

_MOST_STEPS = 1_000_000_000
_MOST_PAIRS = 2**30
_SMALLEST_BUDGET = 1e-30
_SCALARS: dict[type, Any] = {float: np.float32, int: np.int32, bool: np.bool_}


def check_shape_of(role: str, candidate: Any, attributes: tuple[str, ...]) -> None:
    """Reject what is plainly not an agent or a world."""
    if isinstance(candidate, type):
        raise TypeError(f"{role} must be an instance: write {candidate.__name__}()")
    missing = [name for name in attributes if not hasattr(candidate, name)]
    if missing:
        raise TypeError(
            f"{role} must have {', '.join(attributes)}, "
            f"but {type(candidate).__name__} lacks {', '.join(missing)}"
        )
    for path, leaf in jax.tree.leaves_with_path(candidate):
        if not path:
            raise TypeError(f"{type(leaf).__name__} must be a pytree: decorate it with @js.pytree")
        if not (type(leaf) in _SCALARS or isinstance(leaf, jax.Array | np.ndarray | np.number)):
            raise TypeError(
                f"{role}{jax.tree_util.keystr(path)} must be a number or an array, "
                f"or be declared with js.static(), got {leaf!r}"
            )


def check_env_shape(env: Any) -> None:
    check_shape_of("env", env, ("n_states", "n_actions", "reset", "step"))
    actions = checks.integer("env.n_actions", env.n_actions, 1, _MOST_PAIRS)
    checks.integer("env.n_states", env.n_states, 0, _MOST_PAIRS // actions)


def check_agent_shape(agent: Any) -> None:
    check_shape_of("agent", agent, ("init", "act", "learn"))


def with_fixed_dtypes(tree: Any) -> Any:
    def fix(leaf: Any) -> Any:
        if type(leaf) in _SCALARS:
            return _SCALARS[type(leaf)](leaf)
        if isinstance(leaf, np.ndarray | np.generic):  # a kernel reads them where they are
            return leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype), copy=False)
        return jnp.asarray(leaf)

    return jax.tree.map(fix, tree)


def prepared(part: Any) -> Any:
    """Return a world or an agent with its tables worked out."""
    return with_fixed_dtypes(part.prepare() if hasattr(part, "prepare") else part)


def ignores_unreachable_states(agent: Agent) -> bool:
    """Tell whether an agent's own class vouches for that. A subclass may have changed anything."""
    claim = vars(type(agent)).get("ignores_unreachable_states")
    return claim is not None and bool(claim(agent))


def checked_horizon(horizon: Any) -> int:
    return checks.integer("horizon", horizon, 1, _MOST_STEPS)


def checked_budget(budget: Any) -> Any:
    if budget is None or callable(budget):
        return budget
    return checks.number("budget", budget, _SMALLEST_BUDGET, checks.LARGEST)


def make_setting(
    env: Environment, agent: Agent, budget: Any, horizon: int, episodes: int = 0
) -> Setting:
    """Put a prepared world and a prepared agent together."""
    draw = budget if callable(budget) else None
    amount = Balance.of(0.0 if draw or budget is None else budget)
    mortal = np.bool_(budget is not None)
    return Setting(env, agent, np.int32(horizon), mortal, amount, draw, episodes)
