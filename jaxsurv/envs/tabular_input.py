"""Reads and checks the arguments of a `Tabular`."""

from typing import Any

import numpy as np

from jaxsurv._core import axes, checks
from jaxsurv.envs import matrices


def outcomes(transitions: Any, successors: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the chances of outcomes, and the states that they lead to."""
    if matrices.has_sparse(transitions):
        if successors is not None:
            raise ValueError("successors cannot go with sparse transitions, which have their own")
        return matrices.outcomes_of(matrices.as_matrices("transitions", transitions))
    chances, dense = axes.by_state("transitions", transitions, finite=False), successors is None
    if chances.ndim != 3 or not chances.size or (dense and len(chances) != chances.shape[2]):
        by_action = chances.ndim == 3 and chances.shape[1] == chances.shape[2]
        raise ValueError(
            "transitions must have the shape [S, A, S], or [S, A, K] along with successors, "
            f"got {list(chances.shape)}"
            + (". For one matrix for each action, use Tabular.by_action" if by_action else "")
        )
    if dense:
        return chances, np.arange(len(chances), dtype=np.int32)
    successors = axes.by_state("successors", successors)
    checks.shape("successors", successors, chances.shape)
    padding = (successors == -1) & (chances == 0)
    return chances, _states("successors", np.where(padding, 0, successors), len(chances))


def rewards_for(rewards: Any, successors: np.ndarray, available: np.ndarray) -> np.ndarray:
    """Return a reward for each outcome, [S, A, K]."""
    shape = successors.shape
    if hasattr(rewards, "tocsr"):
        rewards = rewards.toarray()
    elif matrices.has_sparse(rewards):
        rewards = matrices.entries_at(
            "rewards", matrices.as_matrices("rewards", rewards), successors
        )
    values = axes.by_state("rewards", rewards, finite=False)
    checks.shape("rewards", values, shape[:1], shape[:2], shape)
    is_read = (
        available.reshape(available.shape + (1,) * (values.ndim - 2)) if values.ndim > 1 else True
    )
    checks.array("rewards", np.where(is_read, values, 0))
    return np.broadcast_to(values.reshape(values.shape + (1,) * (3 - values.ndim)), shape)


def variance(given: Any, pairs: tuple[int, ...]) -> np.ndarray:
    values = axes.by_state("reward_variance", given)
    checks.shape("reward_variance", values, (), pairs)
    checks.require("reward_variance", values, values >= 0, "must be at least 0")
    return values


def available_actions(table: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    if table is None:
        return None
    values = axes.by_state("available_actions", table)
    checks.shape("available_actions", values, shape)
    checks.require("available_actions", values, np.isin(values, (0, 1)), "must be true or false")
    return values == 1


def sparse_form(
    chances: np.ndarray,
    successors: np.ndarray,
    rewards: np.ndarray,
    available: np.ndarray,
    ends: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keep as many outcomes of each row as the fullest has, with the least likely first.

    The row of a missing action may hold anything, and is emptied unless it is valid. That of a
    state which ends a life may be empty.
    """
    if not available.all():
        is_valid = (chances >= 0).all(axis=-1) & (np.abs(chances.sum(axis=-1) - 1) <= 1e-5)
        is_readable = np.abs(rewards) <= checks.LARGEST
        chances[~available & ~(is_valid & is_readable.all(axis=-1))] = 0
        rewards = np.where(is_readable | available[..., None], rewards, 0)
    chances, rewards = checks.array("transitions", chances), checks.array("rewards", rewards)
    is_empty = ~chances.any(axis=-1)
    is_lacking = is_empty & available & ~ends[:, None]
    if is_lacking.any():
        raise ValueError(
            f"transitions{np.argwhere(is_lacking)[0].tolist()} must sum to 1, got 0. If the state "
            "lacks that action, say so in available_actions"
        )
    chances[is_empty, 0] = 1  # for the check, and so that this outcome is kept
    chances = checks.distributions("transitions", chances)
    order = chances.argsort(axis=-1, stable=True)[..., -np.count_nonzero(chances, axis=-1).max() :]
    chances[is_empty] = 0
    rewards[is_empty & available] = rewards[is_empty & available][:, :1]
    listed = np.broadcast_arrays(chances, successors, rewards)
    chances, successors, rewards = (np.take_along_axis(x, order, -1) for x in listed)
    return chances, successors, rewards


def _states(name: str, values: Any, count: int) -> np.ndarray:
    states = checks.array(name, values)
    valid = (states >= 0) & (states < count) & (states == states.round())
    checks.require(name, states, valid, f"must be a state from 0 to {count - 1}")
    return states.astype(np.int32)


def marked_states(name: str, marked: Any, count: int) -> np.ndarray | None:
    """Turn the numbers of some states, or a boolean for each, into booleans."""
    if marked is None:
        return None
    if isinstance(marked, tuple) and [type(part) for part in marked] == [np.ndarray]:
        marked = marked[0]  # as from np.nonzero
    given = np.asarray(sorted(marked) if isinstance(marked, set | frozenset) else marked)
    if given.dtype == bool:
        checks.shape(name, given, (count,))
        return given.copy()
    if given.ndim > 1 and given.size > len(given):
        raise ValueError(
            f"{name} must be a list of state numbers, got the shape {list(given.shape)}: "
            "turn coordinates into numbers first"
        )
    states = _states(name, given, count)
    if len(np.unique(states)) < states.size:
        raise ValueError(f"{name} lists a state twice; a mask must be of booleans, not of 0 and 1")
    return np.isin(np.arange(count), states)


def start_of(start: Any, count: int, ends: np.ndarray) -> Any:
    if np.ndim(start):
        start = checks.array("start", start)
        checks.shape("start", start, (count,))
        start = checks.distributions("start", start)
    else:
        start = checks.integer("start", start, 0, count - 1)
    if ends[start > 0 if np.ndim(start) else start].any():
        raise ValueError("start must not be a terminal state, or a deadly one")
    return start
