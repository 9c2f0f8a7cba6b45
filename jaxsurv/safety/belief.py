"""The GLM's estimate and bounds, as an agent keeps them up to date."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurv.safety.experience import observations
from jaxsurv.safety.glm import Interval, LogisticGLM
from jaxsurv.safety.knowledge import SafetyKnowledge


class Belief(NamedTuple):
    weights: Array
    interval: Interval  # of each row of features

    def lower(self, known: SafetyKnowledge) -> Array:
        """Return the lower bounds on the scores, [A or 1, S]."""
        return self.interval.lower.reshape(known.trials.shape)


def prior(model: LogisticGLM, known: SafetyKnowledge) -> Belief:
    features = observations(known).features
    return Belief(jnp.zeros_like(features[0]), model.prior_interval(features))


def update_ellipsoid(model: LogisticGLM, known: SafetyKnowledge, belief: Belief) -> Belief:
    """Take one step of the fit, and narrow the bounds by the ellipsoid around it."""
    data = observations(known)
    weights = model.fit(data, belief.weights, iterations=1)
    return Belief(weights, model.narrow(data, weights, belief.interval, rounds=1))


def refit(
    model: LogisticGLM, known: SafetyKnowledge, belief: Belief, patience: Callable[[Array], Array]
) -> Belief:
    """Fit in full, and raise the lower bounds wherever that can change an action's `patience`."""

    def verdict(lower: Array) -> Array:
        steps = jnp.floor(patience(lower.reshape(known.trials.shape)))
        return steps.clip(-1, known.geometry.episode_length).reshape(-1, len(lower)).sum(axis=0)

    data = observations(known)
    weights = model.fit(data, belief.weights)
    lower, upper = model.narrow(data, weights, belief.interval)
    return Belief(weights, Interval(model.profile(data, weights, lower, verdict), upper))


def start_bound(known: SafetyKnowledge, lower: Array) -> Array:
    """Return the lower bound of the conservative action at the start."""
    start = known.geometry.start
    return lower[known.geometry.conservative[start] % len(lower), start]
