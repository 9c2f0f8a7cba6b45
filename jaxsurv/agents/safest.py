"""The policy that survives most often, for an agent that is given the model."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.pytrees import pytree
from jaxsurv._life.settings import checked_budget, checked_horizon
from jaxsurv.protocols import Briefing, Situation, Transition
from jaxsurv.solvers.model import check_solvable, in_float64, model_of
from jaxsurv.solvers.ruin import BudgetGrid, stages
from jaxsurv.solvers.values import q_values

_MOST_ENTRIES = 2**25
_TIE = 1e-11


@pytree
class Safest:
    """Follows the policy behind the lower bound of `js.solvers.best_survival`. It does not learn.

    Among equally safe actions it takes the one that earns most. It is a limit to measure learners
    against, since it is given the tables that they are not.

    Args:
        env: The world that it plans for.
        budget: The highest initial budget that it plans for.
        horizon: The most steps that it plans for.
        levels, unit: The grid of budgets, as for `best_survival`.

    >>> coin = js.envs.Tabular.bernoulli_bandit([0.4, 0.9])
    >>> runs = js.simulate(coin, js.agents.Safest(coin, budget=5, horizon=50), 5, horizon=50)
    >>> bool(runs.survived.mean() > 0.99)
    True
    """

    env: Any
    budget: float
    horizon: int = 5000
    levels: int = 1024
    unit: Any = None

    def __post_init__(self) -> None:
        check_solvable(self.env)
        checked_budget(self.budget)
        checked_horizon(self.horizon)

    @in_float64
    @jax.ensure_compile_time_eval()  # also when `live` is traced
    def prepare(self) -> _Lookup:
        model = model_of(self.env)
        grid = BudgetGrid.covering(model, self.budget, self.levels, self.unit)
        # The policy changes most when few steps are left, so that is where most of it is kept.
        room = max(2, _MOST_ENTRIES // (model.n_states * grid.levels))
        stops = np.unique(np.geomspace(1, self.horizon, room).round().astype(np.int32))
        stops = np.arange(1, self.horizon + 1, dtype=np.int32) if room >= self.horizon else stops
        earnings, dtype = q_values(model, 0.99)[..., None], np.min_scalar_type(model.n_actions)
        actions = [
            np.where(q >= q.max(axis=1, keepdims=True) - _TIE, earnings, -np.inf)
            .argmax(1)
            .astype(dtype)
            for q, _ in stages(model, grid, False, None, stops.tolist())
        ]
        return _Lookup(np.array(actions), stops[: len(actions)], grid.unit)

    def init(self, key: Array, briefing: Briefing) -> Array:
        return self.prepare().init(key, briefing)

    def act(self, key: Array, state: Array, now: Situation) -> tuple[Array, Array]:
        return self.prepare().act(key, state, now)

    def learn(self, key: Array, state: Array, step: Transition) -> Array:
        return state


@pytree
class _Lookup:
    """Its state is the horizon."""

    actions: Any  # [stages, S, levels]
    stops: Any  # [stages]: the most steps to go for which each stage is used
    unit: float

    def init(self, key: Array, briefing: Briefing) -> Array:
        if briefing.n_states != self.actions.shape[1]:
            raise ValueError(
                f"Safest planned for {self.actions.shape[1]} states, not {briefing.n_states}"
            )
        return briefing.horizon

    def act(self, key: Array, state: Array, now: Situation) -> tuple[Array, Array]:
        stage = jnp.searchsorted(self.stops[:-1], state - now.time, method="scan_unrolled")
        level = BudgetGrid(self.unit, self.actions.shape[2], 0).level_of(now.budget)
        return state, self.actions[stage, now.observation, level - 1]

    def learn(self, key: Array, state: Array, step: Transition) -> Array:
        return state
