"""Calls into agents and worlds that check, while tracing, what comes back."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.built_in import is_built_in, jit_for
from jaxsurv.protocols import Agent, Environment, Outcome, Situation, Start, Transition


def as_state(tree: Any) -> Any:
    """Turn Python numbers into arrays of a fixed dtype."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), tree)


def scalar(name: str, value: Any, dtype: Any) -> Array:
    """Return a scalar as `dtype`, which only floats may reach from another kind of number."""
    array = jnp.asarray(value)
    kind = {"i": "integer", "u": "integer", "b": "boolean", "f": "number"}[jnp.dtype(dtype).kind]
    if array.shape or (kind == "integer" and not jnp.issubdtype(array.dtype, jnp.integer)):
        raise TypeError(f"{name} must be one {kind}, got {_describe(array)}")
    return array.astype(dtype)


def measure(name: str, value: Any) -> Array:
    """Return a scalar to record. Counts stay whole, which float32 keeps only up to 2^24."""
    dtype = jnp.asarray(value).dtype
    return scalar(name, value, dtype if jnp.issubdtype(dtype, jnp.integer) else jnp.float32)


def _describe(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"


def same_types(name: str, before: Any, after: Any) -> Any:
    """Return `after`, having checked that a loop can carry it in the place of `before`."""
    after = as_state(after)
    was: Any = jax.tree.structure(before)
    if was != (now := jax.tree.structure(after)):
        raise TypeError(f"{name} must keep its structure, but went from {was} to {now}")
    for (path, old), new in zip(
        jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True
    ):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise TypeError(
                f"{name}{jax.tree_util.keystr(path)} must keep its shape and dtype, "
                f"but went from {_describe(old)} to {_describe(new)}"
            )
    return after


def _method(part: Any, name: str) -> Callable[..., Any]:
    """Return a method. Ours are traced only once, which keeps each look at users' code short."""
    if not is_built_in(part):
        return getattr(part, name)
    return functools.partial(jit_for(part, getattr(type(part), name), inline=True), part)


def _pair(method: str, result: Any, second: str, kind: type = object) -> tuple[Any, Any]:
    if not (type(result) is tuple and len(result) == 2 and isinstance(result[1], kind)):
        raise TypeError(f"{method} must return (state, {second})")
    return result


def _observation(method: str, env: Environment, observation: Any) -> Any:
    name = f"the observation from {method}"
    is_array = jax.tree_util.all_leaves([observation])
    if env.n_states and not is_array:
        kind = type(observation).__name__
        raise TypeError(f"{name} must be one integer, got a {kind}: set n_states to 0 for a pytree")
    if env.n_states:
        return scalar(name, observation, jnp.int32)
    for path, leaf in jax.tree.leaves_with_path(observation):
        if not isinstance(leaf, Array | np.ndarray | np.generic | int | float):
            raise TypeError(f"{name}{jax.tree_util.keystr(path)} must be an array, got {leaf!r}")
    return as_state(observation)


def available_actions(env: Environment) -> Array | None:
    """Return which actions each state has, unless all have all."""
    table = getattr(env, "available_actions", None)
    if table is None or callable(table):  # a method of that name is the world's own business
        return None
    table, shape = jnp.asarray(table), (env.n_states, env.n_actions)
    if (table.shape, table.dtype) != (shape, bool):
        raise TypeError(
            f"{type(env).__name__}.available_actions must be bool{list(shape)}, "
            f"got {_describe(table)}"
        )
    return table


def reset(env: Environment, key: Array) -> tuple[Any, Start]:
    method = f"{type(env).__name__}.reset"
    state, start = _pair(method, _method(env, "reset")(key), "Start", Start)
    return as_state(state), start._replace(observation=_observation(method, env, start.observation))


def step(env: Environment, key: Array, state: Any, action: Array) -> tuple[Any, Any]:
    method = f"{type(env).__name__}.step"
    after, outcome = _pair(method, _method(env, "step")(key, state, action), "Outcome", Outcome)
    ruined = scalar(f"ruined from {method}", outcome.ruined, bool)
    return same_types(f"in {method}, state", state, after), Outcome(
        _observation(method, env, outcome.observation),
        scalar(f"the reward from {method}", outcome.reward, jnp.float32),
        scalar(f"terminal from {method}", outcome.terminal, bool) | ruined,
        scalar(f"restarted from {method}", outcome.restarted, bool),
        None if outcome.safe is None else scalar(f"safe from {method}", outcome.safe, bool),
        ruined,
    )


def act(agent: Agent, key: Array, state: Any, now: Situation) -> tuple[Any, Array]:
    method = f"{type(agent).__name__}.act"
    after, action = _pair(method, _method(agent, "act")(key, state, now), "action")
    action = scalar(f"the action from {method}", action, jnp.int32)
    return same_types(f"in {method}, state", state, after), action


def learn(agent: Agent, key: Array, state: Any, transition: Transition) -> Any:
    after = _method(agent, "learn")(key, state, transition)
    return same_types(f"in {type(agent).__name__}.learn, state", state, after)
