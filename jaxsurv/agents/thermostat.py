"""The two-threshold rule that switches survival mode on and off."""

import math

from jax import Array
from jax.typing import ArrayLike

from jaxsurv._core import checks


def thermostat(
    surviving: Array, budget: Array, safety_threshold: ArrayLike, exploration_threshold: ArrayLike
) -> Array:
    """Return the new mode: on below the first threshold, off above the second, else as it was."""
    return (budget < safety_threshold) | (surviving & (budget <= exploration_threshold))


def check_thresholds(safety_threshold: float, exploration_threshold: float) -> None:
    """Reject thresholds that are not numbers, or in the wrong order."""
    checks.number("safety_threshold", safety_threshold, -math.inf, math.inf)
    checks.number("exploration_threshold", exploration_threshold, -math.inf, math.inf)
    if checks.is_traced(safety_threshold, exploration_threshold):
        return
    if safety_threshold > exploration_threshold:
        raise ValueError(
            f"safety_threshold must be at most exploration_threshold "
            f"({exploration_threshold:g}), got {safety_threshold:g}"
        )
