"""The penalised logistic loss, and how high it can be at the true weights."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.nn import sigmoid

ROUNDING = 1e-6  # a bound on the relative error of a float32 sum, by which results are loosened


def _excess(x: Array) -> Array:
    """Return softplus(-x)."""
    return jnp.maximum(-x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x)))


class Loss(NamedTuple):
    """J(v) = -log likelihood + |v|^2 / (2 prior_variance), where scores are offset + features v."""

    features: Array  # [N, d]
    trials: Array  # [N]
    successes: Array  # [N]
    offset: Array
    prior_variance: Array

    def scores(self, weights: Array) -> Array:
        return self.offset + sum(x * w for x, w in zip(self.features.T, weights, strict=True))

    def _hinge(self, scores: Array) -> Array:
        failures = self.trials - self.successes
        return jnp.where(scores < 0, -self.successes, failures) * scores

    def value(self, weights: Array) -> Array:
        scores = self.scores(weights)
        terms = self._hinge(scores) + self.trials * _excess(jnp.abs(scores))
        return terms.sum() + weights @ weights / (2 * self.prior_variance)

    def gradient(self, weights: Array) -> Array:
        scores, failures = self.scores(weights), self.trials - self.successes
        slopes = failures * sigmoid(scores) - self.successes * sigmoid(-scores)
        return slopes @ self.features + weights / self.prior_variance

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
        """Return c, such that J(true weights) <= c at all times but with the given probability.

        The likelihood averaged over the prior, divided by the true one, is a martingale with mean
        1. Ville's inequality bounds it, and any Gaussian around `weights` bounds the average: here
        three multiples of the covariance `root.T @ root` are tried.
        """
        d, scores = len(weights), self.scores(weights)
        scales = jnp.array([1, 1 / 4, 1 / 16], weights.dtype)
        variances = scales[:, None] * jnp.square(root @ self.features.T).sum(axis=0)
        size = jnp.abs(scores)
        spread = jnp.sqrt(size**2 + variances)
        by_mean = _excess(size - variances / 2)
        by_square = variances / (2 * (spread + size) + 1e-30) + _excess(spread)
        expected = (self._hinge(scores) + self.trials * jnp.minimum(by_mean, by_square)).sum(axis=1)
        divergence = 0.5 * (
            (scales * jnp.square(root).sum() + weights @ weights) / self.prior_variance
            + d * (jnp.log(self.prior_variance / scales) - 1)
            - 2 * jnp.log(jnp.diag(root)).sum()
        )
        level = (expected + divergence).min() - jnp.log(failure_probability) + d / 2
        return level * (1 + ROUNDING)
