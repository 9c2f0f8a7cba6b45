"""The two-threshold rule that switches survival mode on and off."""

import math

from jax import Array
from jax.typing import ArrayLike

from jaxsurv._core import checks


def thermostat(
    surviving: Array, budget: Array, safety_threshold: ArrayLike, exploration_threshold: ArrayLike
) -> Array:
    r"""Switch survival mode on below one threshold, and off above another.

    .. math:: m' = (b < w_\text{safety}) \lor (m \land b \le w_\text{exploration})

    Args:
        surviving: Whether the mode m is on.
        budget: The present budget b.
        safety_threshold: A budget below this turns it on.
        exploration_threshold: A budget above this turns it off.

    Returns:
        Whether it is on now.

    >>> bool(js.agents.thermostat(jnp.array(True), 60.0, 50, 800))
    True
    """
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
