"""The profile bound: the least score of a row among all weights whose loss is below a level."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv.safety.loss import ROUNDING, Loss
from jaxsurv.safety.newton import whitener

_ROWS_AT_ONCE = 8
_ITERATIONS = 12
_LENGTHS = (1.0, 0.5, 0.2, 0.05, 0.01)
_NEARLY = 0.02  # weights this little above the level count as plausible; it can only loosen a bound


class _Search(NamedTuple):
    lower: Array  # proven
    reach: Array  # what some plausible weights give, and so no bound can pass
    tried: Array


class _Dual(NamedTuple):
    """A point and a price. Weak duality and strong convexity make a bound of any such pair."""

    point: Array
    price: Array
    bound: Array  # before any allowance for rounding


def _descend(loss: Loss, level: Array, weights: Array, row: Array) -> tuple[Array, Array]:
    """Return a lower bound on row . v over {J(v) <= level}, and the last plausible v met."""

    def fall(excess: Array, slope: Array, price: Array) -> Array:
        return (loss.prior_variance * (slope @ slope) / 2 - excess) / price

    def iterate(carry: tuple[Array, Array, _Dual, Array], _: None) -> tuple[tuple, None]:
        point, value, best, witness = carry
        excess, gradient = value - level, loss.gradient(point)
        root = whitener(loss.curvature(point))
        room = jnp.maximum(jnp.square(root @ gradient).sum() - 2 * excess, 0.01)
        price = jnp.sqrt(room / (jnp.square(root @ row).sum() + 1e-9))
        tilted = gradient + price * row
        dual = _Dual(point, price, row @ point - fall(excess, tilted, price))
        best = jax.tree.map(functools.partial(jnp.where, dual.bound > best.bound), dual, best)
        options = point - jnp.array(_LENGTHS, point.dtype)[:, None] * (root.T @ (root @ tilted))
        values = jnp.append(jax.vmap(loss.value)(options), value)  # the last is to stay
        options = jnp.vstack([options, point])
        chosen = jnp.nanargmin(values + price * (options @ row))
        witness = jnp.where(excess <= _NEARLY, point, witness)
        return (options[chosen], values[chosen], best, witness), None

    none_yet = _Dual(weights, jnp.ones((), weights.dtype), jnp.array(-jnp.inf, weights.dtype))
    start = weights, loss.value(weights), none_yet, weights
    _, _, (point, price, _), witness = lax.scan(iterate, start, length=_ITERATIONS)[0]

    # The best bound again, less all that rounding may have added to it.
    slope = jnp.abs(loss.gradient(point) + price * row)
    slope += loss.gradient_error(point) + 2.0**-23 * price * jnp.abs(row)
    drop = fall(loss.least_value(point) - level, slope, price)
    bound = row @ point - drop - ROUNDING * (jnp.abs(row) @ jnp.abs(point) + jnp.abs(drop))
    return jnp.fmax(bound, -jnp.inf), witness


def raise_lower_bounds(
    loss: Loss, level: Array, weights: Array, lower: Array, verdict: Callable[[Array], Array]
) -> Array:
    """Raise the bounds of those rows whose `verdict` could still change.

    Plausible weights found for one row show, for all rows, how far a bound could at best be raised.
    That settles most rows without a search of their own.
    """
    count = len(lower)
    # An order that jumps about, so that the first searches go in all directions.
    order = (jnp.arange(1, count + 1) * 0.618034 % 1).astype(lower.dtype)

    def undecided(search: _Search) -> Array:
        differs = verdict(search.lower) != verdict(jnp.maximum(search.lower, search.reach))
        return differs & ~search.tried

    def try_some(search: _Search) -> _Search:
        wanted = undecided(search)
        rows = lax.top_k(jnp.where(wanted, order, -1), min(_ROWS_AT_ONCE, count))[1]
        descend = jax.vmap(_descend, (None, None, None, 0))
        bounds, witnesses = descend(loss, level, weights, loss.features[rows])
        return _Search(
            search.lower.at[rows].max(loss.offset + bounds - loss.score_error(weights)[rows]),
            jnp.minimum(search.reach, jax.vmap(loss.scores)(witnesses).min(axis=0)),
            search.tried.at[rows].set(True),
        )

    start = _Search(lower, loss.scores(weights), jnp.zeros(count, bool))
    return lax.while_loop(lambda search: undecided(search).any(), try_some, start).lower
