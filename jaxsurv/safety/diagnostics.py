"""What a safety agent records about itself. No decision reads any of it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv.protocols import Situation
from jaxsurv.safety.knowledge import Geometry

Typical = dict[str, float]  # the median of each measure, over the lives that a warning is about


class Diagnostics(NamedTuple):
    has_begun: Array
    falling_back: Array
    fallback_steps: Array
    stuck_at_birth: Array
    held_at_start: Array  # it has never been anywhere else, nor been free to leave
    first_bound: Array

    @classmethod
    def at_birth(cls, geometry: Geometry) -> Diagnostics:
        no = jnp.array(False)
        return cls(no, no, jnp.int32(0), no, jnp.array(_leaving(geometry).any()), jnp.float32(0))

    def after(
        self, geometry: Geometry, admitted: Array, now: Situation, start_bound: Array | float = 0
    ) -> Diagnostics:
        stuck, is_first = ~admitted.any(), ~self.has_begun
        may_leave = (admitted & _leaving(geometry) & geometry.departs[:, geometry.start]).any()
        may_leave &= now.time % geometry.episode_length == 0  # a last step may lead anywhere
        return Diagnostics(
            jnp.array(True),
            stuck,
            self.fallback_steps + stuck,
            jnp.where(is_first, stuck, self.stuck_at_birth),
            self.held_at_start & (now.observation == geometry.start) & ~may_leave,
            jnp.where(is_first, start_bound, self.first_bound),
        )


def _leaving(geometry: Geometry) -> np.ndarray:
    """Mark the actions that can lead away from the start."""
    elsewhere = geometry.neighbours[:, geometry.start] != geometry.start
    return (geometry.possible[:, :, geometry.start] & elsewhere).any(axis=1)


def complaint(
    agent: str, measures: Mapping[str, np.ndarray], explain: Callable[[Typical, bool], str]
) -> str | None:
    """Return a warning, if one is due. `explain` is told whether any action was admitted."""
    if (contradicted := measures["contradicted"] == 1).any():
        return (
            f"In {contradicted.sum():,} of {contradicted.size:,} lives the labels contradicted "
            f"the world's weight_bound or offset, and {agent} followed the "
            "conservative policy from then on, with no guarantee."
        )
    can_stay = not (measures["stuck_at_birth"] == 1).any()
    lives = measures["held_at_start" if can_stay else "stuck_at_birth"] == 1
    if not lives.any():
        return None
    typical = {name: float(np.median(values[lives])) for name, values in measures.items()}
    count = f"in {lives.sum():,} of {lives.size:,} lives"
    if can_stay:
        fate = f"never left the start {count}"
    else:
        fate = (
            f"had no admissible first action {count}, and followed the conservative policy with no "
            "guarantee"
        )
    return (
        f"{agent} {fate}. The score at the start was known to be at least "
        f"{typical['first_bound']:.4g}, and {explain(typical, can_stay)}."
    )
