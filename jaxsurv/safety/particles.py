"""A posterior over the GLM's weights, from a uniform prior on their ball.

The method is sequential Monte Carlo with tempering (Del Moral, Doucet and Jasra, 2006).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv.safety.experience import observations
from jaxsurv.safety.glm import full_precision
from jaxsurv.safety.knowledge import SafetyKnowledge
from jaxsurv.safety.loss import surprise

_LEAST_SHARE = 0.5  # of the particles, below which their effective number may not fall
_STEP_SIZES = (0.9, 0.3) * 4  # of the Metropolis moves, in standard deviations of the particles
_MOST_ROUNDS = 30  # in one update. The labels left over wait for the next


class Particles(NamedTuple):
    """Draws from the posterior given some of the labels. Weights account for the rest."""

    points: Array  # [N, d]
    trials: Array  # by row of features; fractions, while labels are being tempered in
    successes: Array

    @classmethod
    def prior(cls, key: Array, known: SafetyKnowledge, count: int) -> Particles:
        features, trials, _ = observations(known)
        points = jax.random.ball(key, features.shape[1], shape=(count,), dtype=jnp.float32)
        return cls(known.weight_bound * points, jnp.zeros_like(trials), jnp.zeros_like(trials))


@full_precision
def scores(known: SafetyKnowledge, points: Array) -> Array:
    """Return the score of each row of features under each particle, [N, rows]."""
    return known.offset + points @ observations(known).features.T


def _log_likelihood(
    known: SafetyKnowledge, points: Array, trials: Array, successes: Array
) -> Array:
    return -surprise(scores(known, points), trials, successes).sum(axis=-1)


def _effective_share(log_weights: Array) -> Array:
    return 1 / jnp.square(jax.nn.softmax(log_weights)).sum(axis=-1) / log_weights.shape[-1]


def updated(
    key: Array, particles: Particles, known: SafetyKnowledge, is_needed: Array
) -> tuple[Particles, Array]:
    """Return particles for all the labels so far, and their weights."""
    _, trials, successes = observations(known)

    def log_weights(particles: Particles) -> Array:
        new = trials - particles.trials, successes - particles.successes
        return _log_likelihood(known, particles.points, *new)

    def is_uneven(carry: tuple[Array, Particles, Array]) -> Array:
        rounds, _, logs = carry
        return is_needed & (rounds < _MOST_ROUNDS) & (_effective_share(logs) < _LEAST_SHARE)

    def temper(carry: tuple[Array, Particles, Array]) -> tuple[Array, Particles, Array]:
        """Take in the largest share of the new labels that leaves enough particles."""
        rounds, old, logs = carry
        for_choice, for_moves = jax.random.split(jax.random.fold_in(key, rounds))
        shares = 0.6 ** jnp.arange(50, dtype=logs.dtype)
        is_even = _effective_share(shares[:, None] * logs) >= 0.6 * _LEAST_SHARE
        share = jnp.where(is_even, shares, shares[-1]).max()
        weights = jax.nn.softmax(share * logs)
        new = Particles(
            jax.random.choice(for_choice, old.points, (len(logs),), p=weights),
            old.trials + share * (trials - old.trials),
            old.successes + share * (successes - old.successes),
        )
        new = new._replace(points=_moved(for_moves, new, known))
        return rounds + 1, new, log_weights(new)

    start = jnp.int32(0), particles, log_weights(particles)
    _, particles, logs = lax.while_loop(is_uneven, temper, start)
    return particles, jax.nn.softmax(logs)


def _moved(key: Array, particles: Particles, known: SafetyKnowledge) -> Array:
    """Take Metropolis steps along the differences between particles, which have their shape."""

    def step(
        carry: tuple[Array, Array], inputs: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], None]:
        (points, logs), (key, size) = carry, inputs
        for_pair, for_jitter, for_test = jax.random.split(key, 3)
        one, other = particles.points[
            jax.random.randint(for_pair, (2, len(points)), 0, len(points))
        ]
        jitter = (
            1e-4 * known.weight_bound * jax.random.normal(for_jitter, points.shape, points.dtype)
        )
        proposed = points + size * (one - other) * (2 / points.shape[1]) ** 0.5 + jitter
        new_logs = _log_likelihood(known, proposed, *particles[1:])
        accepted = -jax.random.exponential(for_test, logs.shape) < new_logs - logs
        accepted &= jnp.linalg.norm(proposed, axis=1) <= known.weight_bound
        return (
            jnp.where(accepted[:, None], proposed, points),
            jnp.where(accepted, new_logs, logs),
        ), None

    start = particles.points, _log_likelihood(known, *particles)
    inputs = jax.random.split(key, len(_STEP_SIZES)), jnp.array(_STEP_SIZES, jnp.float32)
    return lax.scan(step, start, inputs)[0][0]
