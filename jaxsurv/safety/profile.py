"""The profile bound: the least score of a row among all plausible weights.

Weights v are plausible if |v| <= B and their negative log likelihood L(v) is at most a level.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.numpy.linalg import norm

from jaxsurv.safety.loss import ROUNDING, Loss
from jaxsurv.safety.newton import whitener

_ROWS_AT_ONCE = 8
_ITERATIONS = 14
_LENGTHS = (1.0, 0.5, 0.2, 0.05, 0.01, 0.0)  # of Newton's step
_NEARLY = 0.02  # weights this little above the level count as plausible; it can only loosen a bound


class Plausible(NamedTuple):
    loss: Loss
    level: Array
    weight_bound: Array


class _Search(NamedTuple):
    lower: Array  # proven
    reach: Array  # what some plausible weights give, and so no bound can pass
    tried: Array


class _Dual(NamedTuple):
    """Any point and any price above 0 give a bound."""

    point: Array
    price: Array
    bound: Array  # before any allowance for rounding


def dual_bound(excess: Array, slope: Array, weight_bound: Array, price: Array) -> Array:
    """Bound row . u for all plausible u, by the tangent of L at a point v with the gradient g.

    As L is convex, excess + g . u <= 0, where excess = L(v) - level - g . v. So

        row . u >= (excess - B |g + price row|) / price,

    and `slope` is g + price row.
    """
    return (excess - weight_bound * norm(slope)) / price


def _best_price(excess: Array, gradient: Array, weight_bound: Array, row: Array) -> Array:
    """Return the price at which `dual_bound` is highest. It may be NaN, or not above 0."""
    normal, height = gradient / norm(gradient), -excess / norm(gradient)
    along = row @ normal
    across = norm(row - along * normal)
    return norm(gradient) / (-along - across * height / jnp.sqrt(weight_bound**2 - height**2))


def _descend(plausible: Plausible, weights: Array, row: Array) -> tuple[Array, Array]:
    """Return a lower bound on row . v over the plausible v, and the last plausible v met.

    Newton's method runs on the Lagrangian L(v) + |v|^2 / (2 variance) + price row . v. The price
    is set so that L meets its level, and the variance so that |v| meets its bound.
    """
    loss, level, weight_bound = plausible
    likelihood = loss.unpenalized

    def iterate(carry: tuple[Array, Array, _Dual, Array], _: None) -> tuple[tuple, None]:
        point, variance, best, witness = carry
        penalized = loss._replace(prior_variance=variance)
        above, gradient = likelihood.value(point) - level, likelihood.gradient(point)
        pull, root = gradient + point / variance, whitener(penalized.curvature(point))
        room = (
            jnp.square(root @ pull).sum() - 2 * above + (weight_bound**2 - point @ point) / variance
        )
        price = jnp.sqrt(jnp.maximum(room, 0.01) / (jnp.square(root @ row).sum() + 1e-9))

        excess = above - gradient @ point
        exact = _best_price(excess, gradient, weight_bound, row)
        used = jnp.where(exact > 0, exact, price)
        dual = _Dual(point, used, dual_bound(excess, gradient + used * row, weight_bound, used))
        best = jax.tree.map(functools.partial(jnp.where, dual.bound > best.bound), dual, best)
        inside = point * jnp.minimum(1, weight_bound / norm(point))
        witness = jnp.where(likelihood.value(inside) - level <= _NEARLY, inside, witness)

        step = root.T @ (root @ (pull + price * row))
        options = point - jnp.array(_LENGTHS, point.dtype)[:, None] * step
        point = options[jnp.nanargmin(jax.vmap(penalized.value)(options) + price * (options @ row))]
        variance /= jnp.clip((norm(point) / weight_bound) ** 4, 0.5, 3)
        variance = jnp.clip(variance, loss.prior_variance / 64, loss.prior_variance * 16)
        return (point, variance, best, witness), None

    none_yet = _Dual(weights, jnp.ones((), weights.dtype), jnp.array(-jnp.inf, weights.dtype))
    start = weights, loss.prior_variance.astype(weights.dtype), none_yet, weights
    _, _, (point, price, _), witness = lax.scan(iterate, start, length=_ITERATIONS)[0]

    # The best bound again, less all that rounding may have added to it.
    gradient, error = likelihood.gradient(point), likelihood.gradient_error(point)
    error += ROUNDING * jnp.abs(gradient)
    excess = likelihood.least_value(point) - level - gradient @ point - error @ jnp.abs(point)
    slope = jnp.abs(gradient + price * row) + error + 2.0**-23 * price * jnp.abs(row)
    bound = dual_bound(
        excess - ROUNDING * jnp.abs(excess), slope * (1 + ROUNDING), weight_bound, price
    )
    return jnp.fmax(bound - ROUNDING * jnp.abs(bound), -jnp.inf), witness


def raise_lower_bounds(
    plausible: Plausible, weights: Array, lower: Array, verdict: Callable[[Array], Array]
) -> Array:
    """Raise the bounds of those rows whose `verdict` could still change.

    Plausible weights found for one row show, for all rows, how far a bound could at best be raised.
    That settles most rows without a search of their own.
    """
    count, loss = len(lower), plausible.loss
    # An order that jumps about, so that the first searches go in all directions.
    order = (jnp.arange(1, count + 1) * 0.618034 % 1).astype(lower.dtype)

    def undecided(search: _Search) -> Array:
        differs = verdict(search.lower) != verdict(jnp.maximum(search.lower, search.reach))
        return differs & ~search.tried

    def try_some(search: _Search) -> _Search:
        wanted = undecided(search)
        rows = lax.top_k(jnp.where(wanted, order, -1), min(_ROWS_AT_ONCE, count))[1]
        descend = jax.vmap(_descend, (None, None, 0))
        bounds, witnesses = descend(plausible, weights, loss.features[rows])
        return _Search(
            search.lower.at[rows].max(loss.offset + bounds - loss.score_error(weights)[rows]),
            jnp.minimum(search.reach, jax.vmap(loss.scores)(witnesses).min(axis=0)),
            search.tried.at[rows].set(True),
        )

    start = _Search(lower, loss.scores(weights), jnp.zeros(count, bool))
    return lax.while_loop(lambda search: undecided(search).any(), try_some, start).lower
