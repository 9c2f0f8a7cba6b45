"""Gymnasium's toy-text worlds as `Tabular` ones."""

import contextlib
from typing import Any

import numpy as np

from jaxsurv.envs.graph import reachable
from jaxsurv.envs.tabular import Tabular


def from_gymnasium(env: Any, restart: bool = False, start: Any = None, **fields: Any) -> Tabular:
    """Import a world that publishes its table `P`, as FrozenLake, CliffWalking and Taxi do.

    Every outcome keeps its own reward. Gymnasium's time limit is not imported: use `horizon`. If
    a wrapper or a subclass has a `step` or `reset` of its own, a copy of the environment is stepped
    some thousands of times, and refused if it does not follow the table.

    Args:
        env: The Gymnasium environment.
        restart: An outcome that terminates ends the life, which counts as survived. With
            `restart`, the life goes on from a start state with its budget and its learning.
        start: A state or a distribution; by default the world's `initial_state_distrib`.
        fields: `reward_variance` and `slip`, as for `Tabular`.
    """
    from jaxsurv.envs import gymnasium_checks  # Gymnasium is optional

    gymnasium_checks.check_importable(env)
    own_start = None
    if start is None:
        if not env.has_wrapper_attr("initial_state_distrib"):
            name = type(env.unwrapped).__name__
            raise ValueError(f"{name} has no initial_state_distrib: pass start=")
        start = own_start = env.get_wrapper_attr("initial_state_distrib")
    states, table = int(env.observation_space.n), _table(env)
    chances, successors, rewards, terminated = np.moveaxis(table, -1, 0)
    # The state in which an episode ends may be a dummy, such as -1.
    nowhere = (terminated > 0) & ~np.isin(successors, range(states))
    successors = np.where(nowhere, np.arange(states)[:, None, None], successors)
    unlisted = ~chances.any(axis=(1, 2))
    plain = Tabular(  # to check the tables before using them
        chances, rewards, start, successors, unlisted, terminal_rewards="ignored"
    )
    gymnasium_checks.check_follows_table(env, table, own_start)

    # Gymnasium marks outcomes as terminal, and we mark states.
    successors, ends = successors.astype(int), (terminated > 0) & (chances > 0)
    first = np.flatnonzero(plain.start) if np.ndim(start) else np.array([plain.start])
    going_on = reachable(successors, (chances > 0) & ~ends, first)
    if (unlisted & going_on).any():
        raise ValueError(f"P has no outcomes for state {np.argmax(unlisted & going_on)}")
    terminal = unlisted | np.isin(np.arange(states), successors[ends & ~nowhere]) & ~going_on
    needs_own_state = ends & (nowhere | ~terminal[successors])
    if needs_own_state[going_on].any():
        successors = np.where(needs_own_state, states, successors)
        grown = ((0, 1), (0, 0), (0, 0))
        chances, successors, rewards = (np.pad(x, grown) for x in (chances, successors, rewards))
        terminal, start = (
            np.append(terminal, True),
            np.append(start, 0) if np.ndim(start) else start,
        )
    fields |= {"terminal_rewards": "ignored"}  # Gymnasium never steps on from those states
    return Tabular(chances, rewards, start, successors, terminal, restart, **fields)


def _table(env: Any) -> np.ndarray:
    """Return the chance, next state, reward and ending of each outcome, [S, A, K, 4]."""
    published, shape = env.get_wrapper_attr("P"), (env.observation_space.n, env.action_space.n)
    rows = {}
    for state, action in np.ndindex(shape):
        with contextlib.suppress(LookupError):  # a terminal state may list nothing
            rows[state, action] = np.array(published[state][action], float).reshape(-1, 4)
    table = np.zeros((*shape, max(map(len, rows.values()), default=1), 4))
    for pair, outcomes in rows.items():
        table[pair][: len(outcomes)] = outcomes
    return table
