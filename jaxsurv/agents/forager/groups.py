"""A hierarchical normal model of rewards in groups, whose prior is estimated from them all."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxsurv.agents.counts import Index, Means

TINY = 1e-20  # keeps a variance above 0 while all rewards are


class Prior(NamedTuple):
    mean: Array
    between: Array  # the variance of the groups' true means
    noise: Array  # the variance of a reward within its group


class Groups(NamedTuple):
    """Mean rewards by group. `strength` is the weight of each prior guess, in samples."""

    means: Means
    seen: Array  # how many groups
    moments: Array  # [4]: weighted sums over the groups of 1, the mean, its square, and 1 / count
    scatter: Array  # the sum of squares within groups
    repeats: Array  # its degrees of freedom

    @classmethod
    def empty(cls, *shape: int) -> Groups:
        zero = jnp.float32(0)
        return cls(Means.empty(*shape), zero, jnp.zeros(4, jnp.float32), zero, zero)

    def plus(self, index: Index, reward: Array, strength: ArrayLike) -> Groups:
        def moments(count: Array, mean: Array) -> Array:
            # A learner drops the groups that begin badly, so those with few samples weigh less.
            terms = count, count * mean, count * mean**2, jnp.float32(count > 0)
            return jnp.stack(terms) / (count + strength)

        means = self.means.plus(index, reward)
        before, after = self.means.at(index), means.at(index)
        return Groups(
            means,
            self.seen + (before.count == 0),
            self.moments + (moments(*after) - moments(*before)),
            self.scatter + (reward - before.mean) * (reward - after.mean),
            self.repeats + (before.count > 0),
        )

    def prior(self, strength: ArrayLike, hope: ArrayLike) -> Prior:
        """Estimate the prior by moments. At first its mean is 0, and most variance is noise.

        A negative mean is raised towards 0, by up to `hope` standard deviations of the noise.
        """
        (weight, total, squares, inverse_counts), one = self.moments, 1 / (1 + strength)
        mean, weight = total / (weight + strength * one), jnp.maximum(weight, one)
        variance = jnp.maximum(squares - mean * total, 0) / weight
        guessed_noise = strength * one * variance
        noise = (self.scatter + guessed_noise) / (self.repeats + 1) + TINY
        excess = jnp.maximum(weight * variance - inverse_counts * noise, 0)
        between = (excess + 2 * one * noise) / (weight + 2 * one * strength)
        hoped = mean + jnp.clip(-mean, 0, hope * jnp.sqrt(noise))
        return Prior(hoped, jnp.maximum(between, noise / (2 * strength)), noise)

    def posterior(self, index: Index, prior: Prior) -> tuple[Array, Array]:
        """Return some groups' estimated means, and the variances of these estimates.

        The prior has heavy tails: it widens for a group that lies further out than noise explains.
        """
        means = self.means.at(index)
        squared_error = prior.noise / jnp.maximum(means.count, 1)
        beyond_noise = (means.mean - prior.mean) ** 2 - 2 * squared_error
        between = jnp.maximum(prior.between, jnp.where(means.count > 0, beyond_noise, 0))
        return means.posterior(prior.mean, prior.noise / between, prior.noise)

    def effects(self) -> Array:
        """Return how far each group's mean is from that of all, shrunk as by James and Stein.

        All are 0 unless the groups differ by more than their measured noise explains.
        """
        counts, means = self.means.count.astype(jnp.float32), self.means.mean
        total = counts.sum()
        deviations = means - counts @ means / total
        squares = counts @ deviations**2
        noise = (self.scatter + squares / total) / (self.repeats + 1) + TINY
        excess = jnp.where(self.repeats > 0, squares - (self.seen - 1) * noise, 0)
        between = jnp.maximum(excess, 0) / total
        return deviations * counts * between / (counts * between + noise)

    def log_likelihood(
        self, index: Index, reward: Array, prior: Prior, freedom: ArrayLike
    ) -> Array:
        """Score the prediction of a reward by Student's t, up to a constant."""
        mean, variance = self.posterior(index, prior)
        spread = prior.noise + variance
        surprise = jnp.log(1 + (reward - mean) ** 2 / (freedom * spread))
        return -(jnp.log(spread) + (freedom + 1) * surprise) / 2
