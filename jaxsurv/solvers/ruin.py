"""Chances of survival, by dynamic programming over a grid of budgets.

Rewards are rounded to the grid: down for a lower bound, and up for an upper one. More budget never
hurts, so the truth lies between. Without noise, and with rewards on the grid, nothing is rounded.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
import xarray as xr
from jax import Array, lax

from jaxsurv._core import checks
from jaxsurv._core.policies import checked_policy
from jaxsurv._life.settings import checked_budget, checked_horizon
from jaxsurv.envs.dynamics import Dynamics
from jaxsurv.protocols import Environment
from jaxsurv.solvers.model import at_start, in_float64, model_of, on_arrival, weighted, with_slip

_TAIL = 7  # standard deviations of noise that are followed
_SETTLED = 1e-7  # the most by which stopping early may widen the bounds
_STEPS_AT_ONCE = 16
_MOST_NUMBERS = 2**27
_ROUNDING = 2.0**-22  # relative: float32's 0.1 is not quite a tenth


class BudgetGrid(NamedTuple):
    """Level i, from 1, stands for a budget of i * unit. Level 0 and below is ruin."""

    unit: float
    levels: int
    reach: int  # the most levels that one reward can move

    @classmethod
    def covering(
        cls, model: Dynamics, budget: float, levels: int, unit: float | None
    ) -> BudgetGrid:
        levels = checks.integer("levels", levels, 2)
        rewards = np.unique(
            np.abs(np.asarray(model.rewards, float)[np.asarray(model.probabilities) > 0])
        )
        noise = float(model.noise.max())
        if unit is None:
            unit = 0.0 if noise else _common_unit(rewards)
            if not budget <= unit * levels / 2:
                unit = (2 * budget + 20 * (float(np.median(rewards)) + noise)) / levels
        unit = checks.number("unit", unit, budget / levels)
        reach = min(levels, math.ceil((rewards.max() + _TAIL * noise) / unit) + 1)
        if model.rewards.size * (levels + 2 * reach) > _MOST_NUMBERS:
            raise ValueError(
                f"levels must be at most {_MOST_NUMBERS // (3 * model.rewards.size):,} "
                f"in a world with {model.rewards.size:,} outcomes, got {levels:,}"
            )
        return cls(unit, levels, reach)

    def level_of(self, budget: Any) -> Array:
        """Rewards are whole levels, so any part of a level lasts as long as all of it."""
        return jnp.clip(jnp.ceil(budget / self.unit * (1 - _ROUNDING)), 1, self.levels).astype(
            jnp.int32
        )

    @property
    def padded(self) -> int:
        return scipy.fft.next_fast_len(self.levels + 2 * self.reach, real=True)


def _common_unit(rewards: np.ndarray) -> float:
    """Return the largest number of which all rewards are multiples, or else 0."""
    sizes = rewards[rewards > 0]
    if not sizes.size:
        return 1.0
    ratios = [Fraction(float(x / sizes[0])).limit_denominator(1000) for x in sizes[:1000]]
    counts = np.round(
        sizes / sizes[0] * float(min(math.lcm(*(x.denominator for x in ratios)), 2**30))
    )
    unit = float(sizes.sum() / counts.sum())
    return unit if np.allclose(counts * unit, sizes, _ROUNDING / 2, 0) else 0.0


class _Moves(NamedTuple):
    """The M different lists of outcomes. On a grid, all the ways into a cell share one."""

    of_pair: Any  # [S, A]: which one an action has
    successors: Any  # [M, K]
    probabilities: Any  # [M, K]
    spectra: Array  # [M, K, F]: the Fourier transform of each rounded reward

    @classmethod
    def of(cls, model: Dynamics, grid: BudgetGrid, round_up: bool) -> _Moves:
        shape = model.rewards.shape
        tables = model.successors, model.probabilities, model.rewards, model.noise[..., None]
        rows = np.stack(np.broadcast_arrays(*tables), axis=-1).reshape(-1, shape[-1], len(tables))
        distinct, of_pair = np.unique(rows, axis=0, return_inverse=True)
        successors, probabilities, rewards, noise = np.moveaxis(distinct, -1, 0)
        spectra = _reward_spectra(rewards, noise, grid, round_up)
        return cls(of_pair.reshape(shape[:2]), successors.astype(np.int32), probabilities, spectra)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _reward_spectra(rewards: Array, noise: Array, grid: BudgetGrid, round_up: bool) -> Array:
    mean, deviation = rewards[..., None] / grid.unit, noise[..., None] / grid.unit
    edges = jnp.arange(-grid.reach, grid.reach) + (0 if round_up else 1)
    slack = _ROUNDING * jnp.abs(mean)
    exact = mean <= edges + slack if round_up else mean < edges - slack
    below = jnp.where(deviation > 0, jax.scipy.special.ndtr((edges - mean) / deviation), exact)
    return jnp.fft.rfft(jnp.diff(below, prepend=0.0, append=1.0), grid.padded).conj()


def _action_chances(
    model: Dynamics, grid: BudgetGrid, moves: _Moves, round_up: bool, chances: Array
) -> Array:
    """Turn chances of survival by state and level, [S, B], into those of acting a step before."""
    ahead = on_arrival(model, chances, 1.0)
    beyond = jnp.ones_like(ahead[:, -1:]) if round_up else ahead[:, -1:]  # of the top level
    ruined = jnp.zeros((len(ahead), grid.reach))
    padded = jnp.concatenate([ruined, ahead, beyond.repeat(grid.reach, axis=1)], axis=1)
    outcomes = jnp.fft.rfft(padded, grid.padded)[moves.successors] * moves.spectra
    by_move = jnp.fft.irfft(weighted(moves.probabilities, outcomes), grid.padded)[:, : grid.levels]
    return with_slip(model, by_move[moves.of_pair]).clip(0, 1)


@functools.partial(jax.jit, static_argnums=(1, 3))
def _back_up(
    model: Dynamics,
    grid: BudgetGrid,
    moves: _Moves,
    round_up: bool,
    policy: Any,
    chances: Array,
    steps: int,
) -> tuple[Array, Array, Array]:
    """Take some steps back. Return the last step's action chances, its result and its change."""

    def step(_: int, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        q = _action_chances(model, grid, moves, round_up, carry[1])
        new = q.max(axis=1) if policy is None else (policy[..., None] * q).sum(axis=1)
        return q, new, jnp.abs(new - carry[1]).max()

    q = jnp.zeros((model.n_states, model.n_actions, grid.levels))
    return lax.fori_loop(0, steps, step, (q, chances, jnp.zeros(())))


def stages(
    model: Dynamics, grid: BudgetGrid, round_up: bool, policy: Any, stops: Sequence[int]
) -> Iterator[tuple[Array, Array]]:
    """Yield action chances and state chances with each number of steps to go, until they settle."""
    moves, done = _Moves.of(model, grid, round_up), 0
    chances = jnp.ones((model.n_states, grid.levels))
    for stop in stops:
        q, chances, change = _back_up(model, grid, moves, round_up, policy, chances, stop - done)
        # Chances only fall, and by no more at any later step than at this one.
        done, still_to_fall = stop, (stops[-1] - stop) * float(change)
        yield q, chances if round_up else jnp.maximum(chances - still_to_fall, 0)
        if still_to_fall < _SETTLED:
            return


@in_float64
def _survival(
    env: Environment, policy: Any, budget: Any, horizon: int, levels: int, unit: Any
) -> xr.Dataset:
    model, horizon = model_of(env), checked_horizon(horizon)
    budgets = np.atleast_1d(checks.array("budget", budget))
    checks.shape("budget", budgets, (max(budgets.size, 1),))
    grid = BudgetGrid.covering(model, max(map(checked_budget, budgets)), levels, unit)
    at = grid.level_of(budgets) - 1
    # Counted back from the horizon, so that it is the last.
    stops = range((horizon - 1) % _STEPS_AT_ONCE + 1, horizon + 1, _STEPS_AT_ONCE)
    bounds: dict[str, Any] = {}
    for name, round_up in (("lower", False), ("upper", True)):
        for _, chances in stages(model, grid, round_up, policy, stops):  # noqa: B007
            pass
        bounds[name] = "budget", np.array(at_start(model, chances)[at])
        bounds[f"{name}_by_state"] = ("state", "budget"), np.array(chances[:, at])
    result = xr.Dataset(bounds, {"budget": budgets}, {"unit": grid.unit})
    return result if np.ndim(budget) else result.squeeze("budget")


def best_survival(
    env: Environment, budget: Any, horizon: int, levels: int = 1024, unit: float | None = None
) -> xr.Dataset:
    r"""Bound the highest chance of survival that any policy can reach, knowing the world.

    The method is backward induction over states and budgets. With n steps to go the chance is 0
    for a budget b of 0 or less, and otherwise

    .. math:: V_n(s, b) = \max_a \mathbb{E} \, [V_{n-1}(s', b + r)], \qquad V_0 = 1

    Args:
        env: A `SurvivalGrid` or a `Tabular`.
        budget: One initial budget, or a list.
        horizon: The steps to survive.
        levels: How many budgets the grid has. More give closer bounds, in more time.
        unit: The step between them. By default, the rewards' common unit if they have one that
            fits, and else such that the grid spans a little over twice the highest budget.

    Returns:
        `lower` and `upper` from the start, and `lower_by_state` and `upper_by_state`.

    >>> coin = js.envs.Tabular.bernoulli_bandit([0.5, 0.75])
    >>> print(f"{js.solvers.best_survival(coin, 2, 1000).lower:.4f}")  # 1 - (1/3)**2
    0.8889
    """
    return _survival(env, None, budget, horizon, levels, unit)


def ruin_probability(
    env: Environment,
    policy: Any,
    budget: Any,
    horizon: int,
    levels: int = 1024,
    unit: float | None = None,
) -> xr.Dataset:
    """Bound the chance of ruin under a policy, by the method of `best_survival`.

    Args:
        env: A `SurvivalGrid` or a `Tabular`.
        policy: An action for each state, [S]; the chance of each action, [S, A]; or a `Policy`.
        budget, horizon, levels, unit: As for `best_survival`.

    Returns:
        `lower` and `upper` from the start, and `lower_by_state` and `upper_by_state`.

    >>> coin = js.envs.Tabular.bernoulli_bandit([0.75])
    >>> print(f"{js.solvers.ruin_probability(coin, [0], 1, 1000).upper:.4f}")
    0.3333
    """
    policy, shape = checked_policy(policy), (env.n_states, env.n_actions)
    checks.shape("policy", policy, shape[:1], shape)
    if policy.ndim == 1:
        checks.actions("policy", policy, shape[1])
        policy = np.eye(shape[1])[policy]
    model = model_of(env)
    if model.available_actions is not None:
        allowed = np.asarray(model.available_actions | (policy == 0))
        checks.require("policy", policy, allowed, "must be 0, as the state lacks that action")
    survival = _survival(env, policy, budget, horizon, levels, unit)
    swapped = {"lower": "upper", "upper": "lower"}
    swapped |= {f"{old}_by_state": f"{new}_by_state" for old, new in swapped.items()}
    return (1 - survival).rename(swapped).assign_attrs(survival.attrs)
