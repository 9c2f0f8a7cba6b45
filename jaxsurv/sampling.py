"""Samplers that turn one word of random bits into one draw."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsurv._core import threefry

__all__ = ["among", "below", "beta", "bits", "coin", "gamma", "normal", "outcome", "uniform"]

_BELOW_ONE = 1 - 2.0**-24
_FEW_VARIATES = 64  # up to which rejected ones are tried again one at a time
_NUMERATOR = (4.53642210148e-5, 0.0204231210245, 0.342242088547, 1.0, 0.322232431088)
_DENOMINATOR = (3.8560700634e-3, 0.103537752850, 0.531103462366, 0.588581570495, 0.0993484626060)


def bits(key: Array, shape: tuple[int, ...] = ()) -> Array:
    """Return the 32-bit words of `jax.random.bits`, faster.

    Args:
        key: A random key.
        shape: Of the result.

    Returns:
        Words of 32 random bits.

    >>> js.sampling.bits(jax.random.key(0), (3,)).shape
    (3,)
    """
    if jax.random.key_impl(key) != threefry.GENERATOR:
        return jax.random.bits(key, shape, jnp.uint32)
    words = threefry.Key(*(jnp.broadcast_to(word, shape) for word in jax.random.key_data(key)))
    counters = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    return lax.bitwise_xor(*threefry.block(words, counters))


def uniform(word: Array) -> Array:
    """Return a float in [0, 1), in steps as fine as 2^-31 near 0, where rare events are drawn.

    Args:
        word: From `bits`.

    Returns:
        A draw for each word.

    >>> float(js.sampling.uniform(jnp.uint32(2**31)))
    0.5
    """
    return jnp.minimum((word >> 1).astype(jnp.int32).astype(jnp.float32) * 2.0**-31, _BELOW_ONE)


def normal(word: Array) -> Array:
    """Return a standard normal by its inverse CDF: symmetric, finite, and out to 6.3 sigma.

    Args:
        word: From `bits`.

    Returns:
        A draw for each word.

    >>> words = js.sampling.bits(jax.random.key(0), (10_000,))
    >>> round(float(js.sampling.normal(words).std()), 1)
    1.0
    """
    signed = lax.bitcast_convert_type(word, jnp.int32)
    rank = (signed ^ (signed >> 31)) & 0x7FFFFFFF  # the mask only shows the compiler the range
    size = normal_above((rank.astype(jnp.float32) + 0.5) * 2.0**-32)
    return jnp.where(signed < 0, -size, size)


def normal_above(tail: Array) -> Array:
    """Return the value that a standard normal exceeds with a chance of `tail`, at most a half.

    This is the rational function of Odeh and Evans (1974), whose error of 1.5e-8 is below
    float32's. It has no branch, and so takes a third of the time of `erf_inv`.
    """
    y = jnp.sqrt(-2 * jnp.log(tail))
    return y - _polynomial(_NUMERATOR, y) / _polynomial(_DENOMINATOR, y)


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    *higher, constant = coefficients
    return (_polynomial(tuple(higher), x) * x if len(higher) > 1 else higher[0] * x) + constant


def companion(word: Array) -> Array:
    """Return a second word for the price of a multiplication.

    The pairs form a golden-ratio lattice of 2^32 points, so the chance that both words fall in
    given intervals is that of independent words to within 1e-8.
    """
    return word * jnp.uint32(0x9E3779B1)


def coin(draw: Array, chance: ArrayLike) -> tuple[Array, Array]:
    """Toss a coin with a uniform draw, and return with it a uniform independent of the result.

    Args:
        draw: From `uniform`.
        chance: Of heads.

    Returns:
        Whether it came up heads, and the new draw.

    >>> heads, rest = js.sampling.coin(jnp.float32(0.25), 0.5)
    >>> bool(heads), float(rest)
    (True, 0.5)
    """
    heads = draw < chance
    rest = jnp.where(heads, draw, draw - chance) / jnp.where(heads, chance, 1 - jnp.asarray(chance))
    return heads, jnp.minimum(rest, _BELOW_ONE)


def below(draw: Array, count: ArrayLike) -> Array:
    """Turn a uniform draw into a uniform integer below `count`.

    Args:
        draw: From `uniform`.
        count: How many integers there are to draw from.

    Returns:
        The integer.

    >>> int(js.sampling.below(jnp.float32(0.55), 10))
    5
    """
    return (draw * jnp.asarray(count, jnp.result_type(draw))).astype(jnp.int32)


def among(draw: Array, weights: Array) -> Array:
    """Turn a uniform draw into an index, with chances in proportion to some weights.

    Args:
        draw: From `uniform`.
        weights: Booleans, or numbers from 0 up. At least one has to be above 0.

    Returns:
        The index.

    >>> int(js.sampling.among(jnp.float32(0.7), jnp.array([True, False, True])))
    2
    """
    totals = jnp.cumsum(weights, dtype=jnp.int32 if weights.dtype == bool else None)
    totals = totals.astype(jnp.result_type(draw))
    return jnp.sum(totals[:-1] <= draw * totals[-1], dtype=jnp.int32)


def outcome(draw: Array, cumulative: Array, row: tuple[Array, ...] = ()) -> Array:
    """Draw an index from one row of cumulative probabilities, by bisection.

    Outcomes are listed from the least likely up. Those of probability 0 are then never drawn, and
    rounding in the sums falls on the likeliest.

    Args:
        draw: From `uniform`.
        cumulative: Probabilities, summed along the last axis.
        row: The indices along the other axes.

    Returns:
        The index along the last axis.

    >>> int(js.sampling.outcome(jnp.float32(0.2), jnp.array([0.1, 0.4, 1.0])))
    1
    """
    index, remaining = jnp.int32(0), cumulative.shape[-1]
    while remaining > 1:
        half = remaining // 2
        index = jnp.where(draw >= cumulative[(*row, index + half - 1)], index + half, index)
        remaining -= half
    return index


def gamma(key: Array, shape: ArrayLike) -> Array:
    """Draw gamma variates of scale 1, by the method of Marsaglia and Tsang (2000).


    Args:
        key: A random key.
        shape: The shape parameters, which are above 0.

    Returns:
        A variate for each parameter.

    >>> round(float(js.sampling.gamma(jax.random.key(0), jnp.full(10_000, 3)).mean()), 1)
    3.0
    """
    return jnp.exp(_log_gamma(key, jnp.asarray(shape, jnp.float32)))


def beta(key: Array, a: ArrayLike, b: ArrayLike) -> Array:
    """Draw beta variates, as X / (X + Y) of two gamma variates.


    Args:
        key: A random key.
        a, b: The parameters, which are above 0.

    Returns:
        A variate for each pair of parameters.

    >>> round(float(js.sampling.beta(jax.random.key(0), jnp.full(10_000, 3), 2).mean()), 1)
    0.6
    """
    x, y = _log_gamma(key, jnp.stack(jnp.broadcast_arrays(a, b)).astype(jnp.float32))
    return jax.nn.sigmoid(x - y)


def _log_gamma(key: Array, shapes: Array) -> Array:
    """Try all variates once, and then those that were rejected, which are under 5%."""
    words, flat = bits(key, (2,)), shapes.ravel()
    places = jnp.arange(flat.size, dtype=jnp.uint32)

    def try_again(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        used, found = carry
        pending = found == jnp.inf
        if flat.size > _FEW_VARIATES:
            return used + flat.size, jnp.where(
                pending, _try_gamma(words, used + places, flat), found
            )
        first = pending.argmax()
        return used + 1, found.at[first].set(_try_gamma(words, used, flat[first]))

    start = jnp.uint32(flat.size), _try_gamma(words, places, flat)
    _, found = lax.while_loop(lambda carry: (carry[1] == jnp.inf).any(), try_again, start)
    return found.reshape(shapes.shape)


def _try_gamma(words: Array, counters: Array, shape: Array) -> Array:
    """One try of Marsaglia and Tsang's (2000) method, in logarithms. A rejection gives infinity.

    Below a shape of 1, the variate for the shape plus 1 is multiplied by U^(1 / shape). An invalid
    shape gives NaN.
    """
    key = threefry.Key(*(jnp.broadcast_to(word, shape.shape) for word in words))
    for_normal, for_test = threefry.block(key, counters)
    x, log_u = normal(for_normal), jnp.log(uniform(for_test) + 2.0**-32)
    d = jnp.where(shape < 1, shape + 1, shape) - 1 / 3
    y = x * lax.rsqrt(d) / 3
    log_v = 3 * jnp.log1p(y)
    log_ratio = x * x / 2 + d * (log_v - y * (3 + y * (3 + y)))
    # Given acceptance, log_u - log_ratio is again the logarithm of a uniform.
    boost = jnp.where(shape < 1, (log_u - log_ratio) / shape, 0)
    found = jnp.where(log_u < log_ratio, jnp.log(d) + log_v + boost, jnp.inf)
    return jnp.where((shape > 0) & (shape < jnp.inf), found, jnp.nan)
