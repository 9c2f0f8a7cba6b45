"""Newton's method with a line search, as an optax optimizer."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

# With batches of larger matrices, XLA's calls of LAPACK from two threads can wait for ever.
_MOST_FOR_LAPACK = 4


def whitener(matrix: Array) -> Array:
    """Return R such that the inverse of a positive definite matrix is R.T @ R."""
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    if len(matrix) <= _MOST_FOR_LAPACK:
        return jax.scipy.linalg.solve_triangular(jnp.linalg.cholesky(matrix), identity, lower=True)

    def eliminate(k: Array, both: Array) -> Array:
        """Take one step of Cholesky's method on the matrix, and the same on the identity."""
        row, rows = both[k] / jnp.sqrt(both[k, k]), jnp.arange(len(matrix))[:, None]
        below = both - row[: len(matrix), None] * row
        return jnp.where(rows > k, below, jnp.where(rows == k, row, both))

    both = jnp.hstack([(matrix + matrix.T) / 2, identity])
    return jax.lax.fori_loop(0, len(matrix), eliminate, both)[:, len(matrix) :]


def newton() -> optax.GradientTransformationExtraArgs:
    """Return an optimizer for convex losses. It needs `hessian`, `value`, `grad` and `value_fn`.

    Far from its minimum a logistic loss has almost no curvature, and Newton's step is far too long:
    hence the many halvings allowed.

    Returns:
        The optimizer.

    >>> glm = js.safety.LogisticGLM(weight_bound=5, optimizer=js.safety.newton())
    """

    def precondition(gradient: Array, state: Any, params: Any = None, **extra: Any) -> Any:
        root = whitener(extra["hessian"])
        return root.T @ (root @ gradient), state

    return optax.chain(
        optax.GradientTransformationExtraArgs(optax.init_empty_state, precondition),
        optax.scale(-1.0),
        optax.scale_by_backtracking_linesearch(
            60, slope_rtol=0.1, decrease_factor=0.5, increase_factor=1e30, atol=1e-4, rtol=1e-6
        ),
    )
