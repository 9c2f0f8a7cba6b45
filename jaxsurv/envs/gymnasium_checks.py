"""Refuses a Gymnasium environment whose real steps are not those of its table."""

import contextlib
import copy
import math
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from scipy import stats

_STEPS, _RESETS = 20_000, 1000
_STEPS_A_PLAN, _SWEEPS = 200, 40
_FALSE_ALARM = 1e-9  # the chance of refusing a faithful environment for its frequencies
_PASSING_ON = {  # Gymnasium's wrappers that change no observation, reward or termination
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
    "Wrapper",
}


def check_importable(env: Any) -> None:
    """Reject an environment that has no table, or that plainly departs from it."""
    if not isinstance(env, gymnasium.Env):
        raise TypeError(f"expected the result of gymnasium.make, got {env!r}")
    changers = gymnasium.ObservationWrapper | gymnasium.ActionWrapper | gymnasium.RewardWrapper
    for layer in _layers(env):
        if hasattr(layer, "P"):
            break
        if isinstance(layer, changers):
            raise ValueError(f"the wrapper {type(layer).__name__} changes what the table P says")
    for name in ("observation_space", "action_space"):
        space = getattr(env, name)
        if not isinstance(space, gymnasium.spaces.Discrete) or space.start != 0:
            raise ValueError(f"{name} must be Discrete and start at 0, got {space}")
    if not env.has_wrapper_attr("P"):
        raise ValueError(f"{type(env.unwrapped).__name__} does not publish its transition table, P")
    if getattr(env.unwrapped, "fickle_passenger", False):
        raise ValueError("fickle_passenger is not part of Taxi's table P, and cannot be imported")


def check_follows_table(env: gymnasium.Env, table: np.ndarray, start: Any) -> None:
    """Step a copy of the environment, unless all its code is known to follow the table.

    `table` has the chance, next state, reward and ending of each outcome, [S, A, K, 4]. `start` is
    the distribution of first states that the environment publishes, or None.
    """
    unknown = ", ".join(type(layer).__name__ for layer in _layers(env) if not _is_known(layer))
    if not unknown:
        return
    try:
        trial = copy.deepcopy(env)
    except (TypeError, copy.Error) as error:
        raise ValueError(f"{unknown} cannot be copied, to check it against P: {error}") from None
    trial.unwrapped.render_mode = None
    with contextlib.suppress(NotImplementedError):  # it is a table and nothing else
        if difference := _first_difference(trial, table, start):
            raise ValueError(
                f"{unknown} changes what the table P says: {difference}. Give the outermost "
                "wrapper a P that is true of it, or import env.unwrapped to leave wrappers out"
            )


def _layers(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from _layers(env.env)


def _is_known(layer: gymnasium.Env) -> bool:
    def is_known(method: Any) -> bool:
        module, owner = getattr(method, "__module__", ""), getattr(method, "__qualname__", "")
        passes_on = module.startswith("gymnasium.") and owner.partition(".")[0] in _PASSING_ON
        return passes_on or module.startswith("gymnasium.envs.toy_text.")

    own_tables = {"P", "initial_state_distrib"} & set(dir(layer))
    if isinstance(layer, gymnasium.Wrapper) and own_tables:
        return False
    return is_known(layer.step) and is_known(layer.reset)


def _first_difference(env: gymnasium.Env, table: np.ndarray, start: Any) -> str | None:
    """Walk towards the actions tried least, and describe the first departure from the table."""
    seen = np.zeros(table.shape[:3], int)
    state = env.reset(seed=0)[0]
    for step in range(_STEPS):
        if state not in range(len(table)):
            return f"it showed the observation {state!r}"
        if step % max(_STEPS_A_PLAN, table.size // 1000) == 0:
            ahead = _novelty_ahead(table, seen)
        action = int(np.argmax(_novelty(seen[state]) + ahead[state]))
        after, reward, terminated, truncated, _ = env.step(action)
        outcome = _matching(table[state, action], after, float(reward), terminated)
        if outcome is None:
            ending = " and terminated" if terminated else ""
            return f"action {action} in state {state} led to {after}, paid {reward:g}{ending}"
        seen[state, action, outcome] += 1
        state = env.reset()[0] if terminated or truncated else after

    chances = np.zeros(seen.shape)
    for state, action in np.argwhere(seen.any(axis=-1)).tolist():
        row = table[state, action]
        for chance, *outcome in row[row[:, 0] > 0]:  # one outcome may be listed twice
            chances[state, action, _matching(row, *outcome)] += chance
    if _is_unlikely(seen, chances):
        return "its outcomes came with other chances"
    if np.ndim(start):
        firsts = np.array([env.reset()[0] for _ in range(_RESETS)])
        if _is_unlikely((firsts[:, None] == np.arange(len(table))).sum(axis=0), np.asarray(start)):
            return "its first states were not drawn from initial_state_distrib, so pass start="
    return None


def _novelty(seen: np.ndarray) -> np.ndarray:
    return 1 / (1 + seen.sum(axis=-1)) ** 2


def _novelty_ahead(table: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Return, for each state and action, the discounted novelty that it leads to."""
    going_on = table[..., 0] * (table[..., 3] == 0)
    successors = np.where(going_on > 0, table[..., 1], 0).astype(int)
    novelty, ahead = _novelty(seen), np.zeros(table.shape[:2])
    for _ in range(_SWEEPS):
        ahead = 0.95 * (going_on * np.maximum(novelty, ahead).max(axis=1)[successors]).sum(axis=-1)
    return ahead


def _matching(row: np.ndarray, after: Any, reward: float, terminated: bool) -> int | None:
    """Return the first of an action's outcomes that a real step may have been."""
    for index, (chance, successor, pays, ends) in enumerate(row.tolist()):
        same_end = bool(ends) == bool(terminated) and (ends or successor == after)
        if chance > 0 and same_end and math.isclose(pays, reward, rel_tol=1e-6):
            return index
    return None


def _is_unlikely(counts: np.ndarray, chances: np.ndarray) -> bool:
    """Tell whether some count is too far from its binomial mean. Outcomes are on the last axis."""
    trials, chances = counts.sum(axis=-1, keepdims=True), chances.clip(0, 1)
    below = stats.binom.cdf(counts, trials, chances)
    above = stats.binom.sf(counts - 1, trials, chances)
    return 2 * np.minimum(below, above).min() * np.count_nonzero(chances) < _FALSE_ALARM
