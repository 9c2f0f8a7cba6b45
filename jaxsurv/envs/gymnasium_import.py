"""Gymnasium's toy-text worlds as `Tabular` ones."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, csgraph

from jaxsurv.envs.tabular import Tabular


def from_gymnasium(env: Any, restart: bool = False, start: Any = None, **fields: Any) -> Tabular:
    """Import a world that publishes its table `P`, as FrozenLake, CliffWalking and Taxi do.

    Every outcome keeps its own reward. Gymnasium's time limit is not imported: use `horizon`.

    Args:
        env: The Gymnasium environment.
        restart: An outcome that terminates ends the life, which counts as survived. With
            `restart`, the life goes on from a start state with its budget and its learning.
        start: A state or a distribution; by default the world's `initial_state_distrib`.
        fields: `reward_variance` and `slip`, as for `Tabular`.
    """
    inner = _checked(env)
    start = getattr(inner, "initial_state_distrib", None) if start is None else start
    if start is None:
        raise ValueError(f"{type(inner).__name__} has no initial_state_distrib: pass start=")
    states, actions = int(inner.observation_space.n), int(inner.action_space.n)
    width = max(len(inner.P[state][action]) for state, action in np.ndindex(states, actions))
    table = np.zeros((states, actions, width, 4))
    for state, action in np.ndindex(states, actions):
        outcomes = np.reshape(inner.P[state][action], (-1, 4))
        table[state, action, : len(outcomes)] = outcomes
    chances, successors, rewards, terminated = np.moveaxis(table, -1, 0)
    plain = Tabular(chances, rewards, start, successors)  # to check the tables before using them

    # Gymnasium marks outcomes as terminal, and we mark states.
    successors, ends = successors.astype(int), (terminated > 0) & (chances > 0)
    going_on = _reachable(successors, (chances > 0) & ~ends, plain.start)
    terminal = np.isin(np.arange(states), successors[ends]) & ~going_on
    needs_own_state = ends & ~terminal[successors]
    if needs_own_state[going_on].any():
        successors = np.where(needs_own_state, states, successors)
        grown = ((0, 1), (0, 0), (0, 0))
        chances, successors, rewards = (np.pad(x, grown) for x in (chances, successors, rewards))
        terminal, start = (
            np.append(terminal, True),
            np.append(start, 0) if np.ndim(start) else start,
        )
    return Tabular(chances, rewards, start, successors, terminal, restart, **fields)


def _reachable(successors: np.ndarray, taken: np.ndarray, start: Any) -> np.ndarray:
    count, sources = len(successors), np.nonzero(taken)[0]
    edges = coo_array((np.ones(len(sources)), (sources, successors[taken])), (count, count))
    first = np.flatnonzero(start) if np.ndim(start) else start
    return np.isfinite(csgraph.dijkstra(edges.tocsr(), indices=first, min_only=True))


def _checked(env: Any) -> Any:
    import gymnasium

    if not isinstance(env, gymnasium.Env):
        raise TypeError(f"expected the result of gymnasium.make, got {env!r}")
    changers = gymnasium.ObservationWrapper | gymnasium.ActionWrapper | gymnasium.RewardWrapper
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, changers):
            raise ValueError(f"the wrapper {type(env).__name__} changes what the table P says")
        env = env.env
    for name in ("observation_space", "action_space"):
        space = getattr(env, name)
        if not isinstance(space, gymnasium.spaces.Discrete) or space.start != 0:
            raise ValueError(f"{name} must be Discrete and start at 0, got {space}")
    if not hasattr(env, "P"):
        raise ValueError(f"{type(env).__name__} does not publish its transition table, P")
    if getattr(env, "fickle_passenger", False):
        raise ValueError("fickle_passenger is not part of Taxi's table P, and cannot be imported")
    return env
