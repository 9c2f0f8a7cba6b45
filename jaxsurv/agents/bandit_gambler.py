"""Perotto's Bandit-Gambler."""

import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree
from jaxsurv.agents.bandits import IndexPolicy, wins_and_losses
from jaxsurv.agents.counts import Means

_PRECISION = 1e-6
_MOST_STAKES = 1e9  # stands for an infinite budget


@pytree
class BanditGambler(IndexPolicy):
    r"""Pulls the arm that, if pulled for ever, is the least likely to ruin it.

    An arm that wins with the chance p ruins a budget of b stakes with the chance below. The index
    is its expectation under the posterior Beta(wins + 1, losses + 1). The policy is Perotto's.

    .. math:: \min\Big(1, \frac{1 - p}{p}\Big)^b

    Args:
        stake: Rewards are +stake or -stake, and one in between counts as part of a win.

    >>> arms = js.envs.Tabular.bernoulli_bandit([0.4, 0.7])
    >>> runs = js.simulate(arms, js.agents.BanditGambler(), 10, lives=8, horizon=100)
    """

    stake: float = 1.0

    def __post_init__(self) -> None:
        checks.number("stake", self.stake, 0, ends="(]")

    def index(self, key: Array, arms: Means, budget: Array) -> Array:
        wins, losses = wins_and_losses(arms, self.stake)
        return -log_ruin(wins + 1, losses + 1, jnp.minimum(budget / self.stake, _MOST_STAKES))


def log_ruin(a: Array, c: Array, budget: Array) -> Array:
    """Return the logarithm of the expected chance of ruin under Beta(a, c).

    The substitution p -> 1 - p turns the part above a half into an integral like the part below.
    """
    below, above = _log_lower_half(jnp.stack([a, c + budget]), a + c)
    return jnp.logaddexp(below, above) - _log_beta(a, c)


def _log_lower_half(a: Array, n: Array) -> Array:
    """Return the logarithm of the integral of p^(a - 1) (1 - p)^(n - a - 1) from 0 to a half.

    It is a hypergeometric series (DLMF 8.17.8) that converges fast for a >= n / 2, even past n,
    where `betainc` is undefined. For smaller a, the upper half is taken from the whole.
    """
    larger = jnp.maximum(a, n - a)

    def add_term(series: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        k, term, total = series
        term *= (n + k) / (2 * (larger + k + 1))
        return k + 1, term, total + term

    first = jnp.float32(0), jnp.ones_like(a), jnp.ones_like(a)
    *_, total = lax.while_loop(lambda series: series[1].max() > _PRECISION, add_term, first)
    half = jnp.log(total / larger) - n * jnp.log(2.0)
    whole = _log_beta(jnp.minimum(a, n / 2), jnp.maximum(n - a, n / 2))
    return jnp.where(a >= n / 2, half, whole + jnp.log1p(-jnp.exp(jnp.minimum(half - whole, -0.5))))


def _log_beta(a: Array, b: Array) -> Array:
    """By Stirling's formula, for a, b >= 1. JAX's `betaln` is too long for a kernel."""

    def rest(x: Array) -> Array:
        y = x + 1  # where Stieltjes' continued fraction is close enough
        beyond = 1 / 12 / (y + 1 / 30 / (y + 53 / 210 / (y + 195 / 371 / y)))
        return beyond + (x + 0.5) * jnp.log1p(1 / x) - 1

    shares = (a - 0.5) * jnp.log1p(b / a) + (b - 0.5) * jnp.log1p(a / b)
    return jnp.log(2 * jnp.pi / (a + b)) / 2 - shares + rest(a) + rest(b) - rest(a + b)
