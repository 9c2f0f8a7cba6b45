"""The penalised logistic loss, and how high it can be at the true weights."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.nn import sigmoid, softplus

ROUNDING = 1e-6  # a bound on the relative error of a float32 sum, by which results are loosened
_FEW_FEATURES = 8  # up to which XLA is faster with the terms of a score written out


def _hinge(scores: Array, trials: Array, successes: Array) -> Array:
    return jnp.where(scores < 0, -successes, trials - successes) * scores


def surprise(scores: Array, trials: Array, successes: Array) -> Array:
    """Return each row's negative log likelihood."""
    # This is softplus(-|scores|), with which the safety agents take 1.6 times as long.
    return _hinge(scores, trials, successes) + trials * jnp.log1p(jnp.exp(-jnp.abs(scores)))


class Loss(NamedTuple):
    """J(v) = -log likelihood + |v|^2 / (2 prior_variance), where scores are offset + features v."""

    features: Array  # [N, d]
    trials: Array  # [N]
    successes: Array  # [N]
    offset: Array
    prior_variance: Array

    def scores(self, weights: Array) -> Array:
        if len(weights) > _FEW_FEATURES:
            return self.offset + (self.features * weights).sum(axis=-1)
        return self.offset + sum(x * w for x, w in zip(self.features.T, weights, strict=True))

    @property
    def unpenalized(self) -> Loss:
        """The negative log likelihood alone."""
        return self._replace(prior_variance=jnp.full_like(self.prior_variance, jnp.inf))

    def score_error(self, weights: Array) -> Array:
        """Bound the rounding in each score, of its sum and of the numbers that go into it."""
        sizes = self._replace(features=jnp.abs(self.features), offset=jnp.abs(self.offset))
        return (len(weights) + 2) * 2.0**-24 * sizes.scores(jnp.abs(weights))

    def _by_row(self, weights: Array) -> Array:
        return surprise(self.scores(weights), self.trials, self.successes)

    def _penalty(self, weights: Array) -> Array:
        return weights @ weights / (2 * self.prior_variance)

    def value(self, weights: Array) -> Array:
        return self._by_row(weights).sum() + self._penalty(weights)

    def least_value(self, weights: Array) -> Array:
        """Return `value`, less all that rounding may have added.

        A row's loss has a slope no larger than itself, so an error e in its score scales it by
        between exp(-e) and exp(e).
        """
        by_row = self._by_row(weights) * jnp.exp(-self.score_error(weights))
        return (by_row.sum() + self._penalty(weights)) * (1 - ROUNDING)

    def _slopes(self, weights: Array) -> tuple[Array, Array]:
        """Return how the failures and the successes of each row pull on its score."""
        scores, failures = self.scores(weights), self.trials - self.successes
        return failures * sigmoid(scores), self.successes * sigmoid(-scores)

    def gradient(self, weights: Array) -> Array:
        down, up = self._slopes(weights)
        return (down - up) @ self.features + weights / self.prior_variance

    def gradient_error(self, weights: Array) -> Array:
        """Bound the rounding in each entry of `gradient`, whose terms largely cancel."""
        down, up = self._slopes(weights)
        sizes = (down + up) @ jnp.abs(self.features) + jnp.abs(weights) / self.prior_variance
        return 2.0**-23 * sizes

    def curvature(
        self, weights: Array, damping: Array | float = 1, rounding: float = ROUNDING
    ) -> Array:
        """Return the Hessian, with each row's share divided by `damping`."""
        scores = self.scores(weights)
        shares = (
            self.trials * sigmoid(scores) * sigmoid(-scores) / damping
        )  # 1 - mu would round off
        identity = jnp.eye(len(weights), dtype=weights.dtype)
        matrix = (self.features.T * shares) @ self.features + identity / self.prior_variance
        return matrix * (1 + rounding * identity)

    def level(self, weights: Array, root: Array, failure_probability: Array | float) -> Array:
        """Return c, such that the negative log likelihood L of the true weights stays under it.

        With the prior p, for any distribution q of weights, and the failure probability Delta:

            c = E_q[L] + KL(q || p) + log(1 / Delta)

        Here q is a Gaussian around `weights`, and three multiples of the covariance `root.T @ root`
        are tried. The manual's page on the confidence bounds has the derivation.
        """
        d, scores = len(weights), self.scores(weights)
        scales = jnp.array([1, 1 / 4, 1 / 16], weights.dtype)
        variances = scales[:, None] * jnp.square(root @ self.features.T).sum(axis=0)
        size = jnp.abs(scores)
        spread = jnp.sqrt(size**2 + variances)
        by_mean = softplus(variances / 2 - size)
        by_square = variances / (2 * (spread + size) + 1e-30) + softplus(-spread)
        hinge = _hinge(scores, self.trials, self.successes)
        by_row = hinge + self.trials * jnp.minimum(by_mean, by_square)
        # Both these scores and the true ones are rounded: see `least_value`.
        expected = (by_row * jnp.exp(2 * self.score_error(weights))).sum(axis=1)
        divergence = 0.5 * (
            (scales * jnp.square(root).sum() + weights @ weights) / self.prior_variance
            + d * (jnp.log(self.prior_variance / scales) - 1)
            - 2 * jnp.log(jnp.diag(root)).sum()
        )
        level = (expected + divergence).min() - jnp.log(failure_probability)
        return level * (1 + ROUNDING)
