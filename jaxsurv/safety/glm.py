"""Logistic regression with confidence bounds that hold at all times, on adaptively chosen data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from jaxsurv._core import checks
from jaxsurv._core.built_in import jit_for, standard_promotion
from jaxsurv._core.pytrees import pytree, static
from jaxsurv.safety.loss import ROUNDING, Loss
from jaxsurv.safety.newton import newton, whitener
from jaxsurv.safety.profile import Plausible, raise_lower_bounds

_ELLIPSOID_ROUNDS = 10
_SETTLED = 1e-5
_ROOT_ERROR = 1e-4  # of a Cholesky factor's inverse, at the condition that ROUNDING leaves

# A GPU would otherwise multiply with 10 bits, which no bound here allows for.
full_precision = jax.default_matmul_precision("highest")


class Observations(NamedTuple):
    """Labels, counted for each row of features. A row with no trials is only asked about.

    Args:
        features: [N, d].
        trials: How many labels each row has, [N].
        successes: How many of them are 1, [N].

    >>> js.safety.Observations.of([[0.5], [2.0]], labels=[0, 1]).successes.tolist()
    [0.0, 1.0]
    """

    features: Array
    trials: Array
    successes: Array

    @classmethod
    def of(cls, features: Any, labels: Any) -> Observations:
        """Return the observations of one label, 0 or 1, for each row of features."""
        if not checks.is_traced(features, labels):
            features, labels = checks.array("features", features), checks.array("labels", labels)
            if features.ndim != 2:
                raise ValueError(f"features must have the shape [N, d], got {list(features.shape)}")
            checks.shape("labels", labels, features.shape[:1])
            checks.require("labels", labels, np.isin(labels, (0, 1)), "must be 0 or 1")
        labels = jnp.asarray(labels, jnp.float32)
        return cls(jnp.asarray(features, jnp.float32), jnp.ones_like(labels), labels)


class Interval(NamedTuple):
    """Bounds on the true score of each row.

    Args:
        lower, upper: The bounds, [N].

    >>> bool(js.safety.Interval(jnp.zeros(1), jnp.ones(1)).is_empty)
    False
    """

    lower: Array
    upper: Array

    @property
    def is_empty(self) -> Array:
        """Whether some bounds have crossed: no weights within the bound explain the labels."""
        return (self.lower > self.upper).any()


@pytree
class LogisticGLM:
    """The model P(label = 1) = sigmoid(offset + features . v), for v no longer than a bound.

    With probability 1 - `failure_probability`, every bound that is ever computed from one growing
    set of observations is right, however the features were chosen and however poor the fit is.

    Args:
        weight_bound: A known bound on the norm of the true weights.
        offset: The known part of the score.
        failure_probability: Chance that any bound is wrong.
        optimizer: Any optax optimizer; by default `newton()`. Its `update` is offered `value`,
            `grad`, `value_fn` and `hessian`.
        iterations: The most steps in a fit. It stops early once the weights have settled.

    >>> features = np.random.default_rng(0).normal(size=(500, 2))
    >>> data = js.safety.Observations.of(features, features[:, 0] > 0)
    >>> glm = js.safety.LogisticGLM(weight_bound=20)
    >>> lower, upper = glm.interval(data, at=[[1.0, 0.0], [-1.0, 0.0]])
    >>> bool(lower[0] > 0 > upper[1])
    True
    """

    weight_bound: float
    offset: float = 0.0
    failure_probability: float = 0.05
    optimizer: Any = static(None)
    iterations: int = 200

    def __post_init__(self) -> None:
        checks.number("weight_bound", self.weight_bound, 0, 1e6, "(]")
        checks.number("offset", self.offset)
        checks.number("failure_probability", self.failure_probability, 0, 1, "()")
        checks.integer("iterations", self.iterations, 1)
        if not isinstance(self.optimizer, optax.GradientTransformation | None):
            raise TypeError(f"optimizer must be an optax optimizer, got {self.optimizer!r}")

    def loss(self, data: Observations) -> Loss:
        prior_variance = self.weight_bound**2 / data.features.shape[1]
        return Loss(*data, jnp.float32(self.offset), jnp.float32(prior_variance))

    def fit(
        self, data: Observations, start: Array | None = None, iterations: int | None = None
    ) -> Array:
        """Return the weights of least loss. The penalty keeps them finite if all labels agree."""
        return jit_for(self, LogisticGLM._fit, static_argnums=3)(self, data, start, iterations)

    @full_precision
    @standard_promotion()
    def _fit(self, data: Observations, start: Array | None, iterations: int | None) -> Array:
        loss = self.loss(data)
        optimizer = optax.with_extra_args_support(self.optimizer or newton())

        def value_fn(weights: Array, hessian: Any = None) -> Array:
            return loss.value(weights)  # optax's line searches pass every extra argument on

        def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            count, weights, state, _ = carry
            gradient = loss.gradient(weights)
            extra = {"value": loss.value(weights), "grad": gradient, "value_fn": value_fn}
            update, state = optimizer.update(
                gradient, state, weights, hessian=loss.curvature(weights), **extra
            )
            moved = jnp.where(jnp.isfinite(update).all(), weights + update, weights)
            settled = jnp.abs(moved - weights).max() <= _SETTLED * jnp.abs(weights).max()
            return count + 1, moved, state, ~settled | (count == 0)  # a schedule may start at 0

        weights = (
            jnp.zeros_like(data.features, shape=data.features.shape[1]) if start is None else start
        )
        carry, most = (0, weights, optimizer.init(weights), True), iterations or self.iterations
        if most == 1:
            return step(carry)[1]
        return lax.while_loop(lambda carry: (carry[0] < most) & carry[3], step, carry)[1]

    def prior_interval(self, features: Array) -> Interval:
        """Return the bounds that hold before any label is seen."""
        reach = self.weight_bound * jnp.linalg.norm(features, axis=1) * (1 + ROUNDING)
        reach += 2.0**-22 * jnp.abs(self.offset)
        return Interval(self.offset - reach, self.offset + reach)

    def _level(self, loss: Loss, weights: Array) -> Array:
        return loss.level(weights, whitener(loss.curvature(weights)), self.failure_probability)

    @full_precision
    @standard_promotion()
    def narrow(
        self, data: Observations, weights: Array, known: Interval, rounds: int = _ELLIPSOID_ROUNDS
    ) -> Interval:
        """Narrow known bounds by a confidence ellipsoid, which narrower bounds shrink in turn.

        The loss is self-concordant: where a score can be off by D, the curvature is at least
        1 / (1 + D / 2) of that at the estimate.
        """
        loss = self.loss(data)
        scores, gradient = loss.scores(weights), loss.gradient(weights)
        highest = self._level(loss, weights) + len(weights) / 2  # the penalty is at most d / 2
        room = 2 * (highest * (1 + ROUNDING) - loss.least_value(weights))
        score_error, gradient_error = loss.score_error(weights), loss.gradient_error(weights)

        def one_round(_: int, known: Interval) -> Interval:
            error = jnp.maximum(jnp.abs(scores - known.lower), jnp.abs(known.upper - scores))
            root = whitener(loss.curvature(weights, 1 + error / 2, rounding=-ROUNDING))
            pull, rows = root @ gradient, root @ data.features.T
            centre = scores - pull @ rows
            radius = jnp.sqrt(room + pull @ pull) + 2 * jnp.linalg.norm(
                jnp.abs(root) @ gradient_error
            )
            reach = radius * jnp.linalg.norm(rows, axis=0) * (1 + _ROOT_ERROR) + 2 * score_error
            # A NaN, from a matrix too ill-conditioned to factor, narrows nothing.
            return Interval(
                jnp.fmax(known.lower, centre - reach), jnp.fmin(known.upper, centre + reach)
            )

        return lax.fori_loop(0, rounds, one_round, known)

    @full_precision
    @standard_promotion()
    def profile(
        self, data: Observations, weights: Array, lower: Array, verdict: Callable[[Array], Array]
    ) -> Array:
        """Raise lower bounds to the least score of any plausible weights. Slower, and tighter.

        `verdict` maps bounds to whatever will be decided from them, row by row. Rows whose verdict
        cannot change are skipped.
        """
        loss = self.loss(data)
        plausible = Plausible(loss, self._level(loss, weights), jnp.float32(self.weight_bound))
        return raise_lower_bounds(plausible, weights, lower, verdict)

    def interval(self, data: Observations, at: Any) -> Interval:
        """Fit, and return the tightest bounds on the true scores of the rows `at`, [M, d].

        Labels that contradict the model are refused or, under `jit`, give bounds of NaN.
        """
        at = jnp.asarray(at, jnp.float32) if checks.is_traced(at) else checks.array("at", at)
        checks.shape("at", at, (*at.shape[:1], data.features.shape[1]))
        bounds, contradicted = jit_for(self, LogisticGLM._interval)(self, data, jnp.float32(at))
        if not checks.is_traced(contradicted) and contradicted:
            raise ValueError(
                f"the labels contradict weight_bound={self.weight_bound:g}: no weights within it "
                f"explain them, given offset={self.offset:g}. Raise the bound, or check the offset"
            )
        return bounds

    @standard_promotion()
    def _interval(self, data: Observations, at: Array) -> tuple[Interval, Array]:
        weights = self.fit(data)
        # Along the estimate itself, bounds cross first if the weights are longer than allowed.
        rows = jnp.vstack([at, weights])
        unseen = jnp.zeros(len(rows), jnp.float32)
        data = jax.tree.map(lambda *x: jnp.concatenate(x), Observations(rows, unseen, unseen), data)
        asked = jnp.arange(len(data.trials)) < len(rows)
        lower, upper = self.narrow(data, weights, self.prior_interval(data.features))

        def verdict(bounds: Array) -> Array:
            return jnp.where(asked, bounds, 0)

        # An upper bound is a lower bound in the model with the labels swapped.
        mirror = replace(self, offset=-self.offset)
        swapped = data._replace(successes=data.trials - data.successes)
        lower = self.profile(data, weights, lower, verdict)
        upper = -mirror.profile(swapped, -weights, -upper, verdict)
        contradicted = Interval(lower, upper).is_empty
        bounds = jnp.where(contradicted, jnp.nan, jnp.stack([lower, upper])[:, : len(at)])
        return Interval(*bounds), contradicted
