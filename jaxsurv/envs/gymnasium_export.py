"""Any of our worlds as a Gymnasium environment, under the engine's own rules."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import jax
import numpy as np
from jax import Array

from jaxsurv._core import checks, processes
from jaxsurv._core.built_in import jit_for
from jaxsurv._core.pytrees import pytree
from jaxsurv._life import contracts, life, settings
from jaxsurv._life.life import Life, Setting, Status
from jaxsurv._life.streams import life_key
from jaxsurv.protocols import Briefing, Environment, Situation, Transition


@pytree
class _Puppet:
    action: Any

    def init(self, key: Array, briefing: Briefing) -> None:
        return None

    def act(self, key: Array, state: None, now: Situation) -> tuple[None, Array]:
        return state, self.action

    def learn(self, key: Array, state: None, step: Transition) -> None:
        return state


def _begin(setting: Setting, seed: Array) -> Life:
    return life.begin(setting, life_key(seed, 0))


def _advance(setting: Setting, before: Life, action: Array) -> tuple[Life, life.Step]:
    return life.advance(replace(setting, agent=_Puppet(action)), before, before.ledger.steps)


def _plain(tree: Any) -> Any:
    """Return a pytree as nested dicts and tuples, which are all that Gymnasium has spaces for."""
    if isinstance(tree, Mapping):
        return {key: _plain(part) for key, part in tree.items()}
    children = jax.tree.leaves(tree, is_leaf=lambda part: part is not tree)
    return tree if jax.tree_util.all_leaves([tree]) else tuple(map(_plain, children))


def _space_of(shapes: Any) -> gymnasium.Space[Any]:
    if isinstance(shapes, dict):
        return gymnasium.spaces.Dict({key: _space_of(part) for key, part in shapes.items()})
    if isinstance(shapes, tuple):
        return gymnasium.spaces.Tuple(map(_space_of, shapes))
    low, high = (0, 1) if shapes.dtype == bool else (-np.inf, np.inf)
    if np.issubdtype(shapes.dtype, np.integer):
        low, high = np.iinfo(shapes.dtype).min, np.iinfo(shapes.dtype).max
    return gymnasium.spaces.Box(low, high, shapes.shape, shapes.dtype)


class BudgetedEnv(gymnasium.Env[Any, Any]):
    """An episode is a life: ruin or a terminal state terminates it; the horizon truncates it."""

    def __init__(self, env: Environment, budget: Any, horizon: int) -> None:
        # JAX does not start before `reset`, as a vector environment builds one and then forks.
        settings.check_env_shape(env)
        self._env, self._budget = env, settings.checked_budget(budget)
        self._horizon = settings.checked_horizon(horizon)
        self._life: Life | None = None
        self.action_space = gymnasium.spaces.Discrete(env.n_actions)
        if env.n_states:
            self.observation_space = gymnasium.spaces.Discrete(env.n_states)
        else:
            seen = jax.eval_shape(lambda: contracts.reset(env, life_key(0, 0))[1].observation)
            self.observation_space = _space_of(_plain(seen))

    @functools.cached_property
    def _setting(self) -> Setting:
        env, agent = settings.prepared(self._env), _Puppet(np.int32(0))
        return jax.device_put(settings.make_setting(env, agent, self._budget, self._horizon))

    @functools.cached_property
    def _compiled(self) -> tuple[Callable[..., Life], Callable[..., tuple[Life, life.Step]]]:
        return jit_for(self._setting, _begin), jit_for(self._setting, _advance)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        processes.check_not_forked()
        begin, _ = self._compiled
        self._life = begin(self._setting, self.np_random.integers(2**32, size=2, dtype=np.uint32))
        self._status(self._life)
        return self._observed(self._life), self._info(self._life.ledger.budget)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._life is None:
            raise gymnasium.error.ResetNeeded("no life is under way: call reset")
        action = checks.integer("action", action, 0, self._setting.env.n_actions - 1)
        _, advance = self._compiled
        after, row = advance(self._setting, self._life, np.int32(action))
        status = self._status(after)
        terminated = status != Status.ALIVE
        truncated = not terminated and int(after.ledger.steps) == self._horizon
        self._life = None if terminated or truncated else after
        info = self._info(row.budget) | {"ruined": status == Status.RUINED}
        if row.safe is not None:
            info["safe"] = bool(row.safe)
        return self._observed(after), float(row.reward), terminated, truncated, info

    def _observed(self, current: Life) -> Any:
        if self._setting.env.n_states:
            return int(current.observation)
        return jax.tree.map(np.array, _plain(current.observation))

    def _info(self, budget: Array) -> dict[str, Any]:
        return {"budget": float(budget) if self._setting.mortal else np.inf}

    def _status(self, current: Life) -> Status:
        status = Status(int(current.ledger.status))
        life.raise_if_fault(status, self._setting)
        return status
