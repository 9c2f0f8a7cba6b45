"""The moves of a grid with safety labels, on which a move may slip to either side.

Actions are east, north, west, south and perhaps stay. State x * height + y is cell (x, y).
"""

from typing import Any, NamedTuple

import numpy as np

from jaxsurv._core import checks
from jaxsurv.envs.dynamics import Dynamics, arrays_for
from jaxsurv.envs.grid_layout import MOVES
from jaxsurv.safety.knowledge import Geometry

EAST, NORTH, WEST, SOUTH, STAY = range(5)

_MOVE_PRIOR = (2.0, 0.5, 0.5, 0.5)  # ahead, left, back, right
_USUAL_SLIP_BOUND = 0.25


class SlipperyGrid(NamedTuple):
    width: int
    height: int
    stay: bool

    @property
    def n_actions(self) -> int:
        return len(MOVES) + self.stay

    @property
    def cells(self) -> np.ndarray:
        return np.indices((self.width, self.height), np.int32).reshape(2, -1).T

    def way_to(self, start: tuple[int, int]) -> np.ndarray:
        """Return the policy that stays put or, if it cannot, heads for a cell."""
        east, north = (start - self.cells).T
        sideways, upright = np.where(east > 0, EAST, WEST), np.where(north > 0, NORTH, SOUTH)
        return np.where(self.stay, STAY, np.where(abs(east) > abs(north), sideways, upright))

    def geometry(self, conservative: np.ndarray, start: tuple[int, int], steps: int) -> Geometry:
        """Neighbours lie in the order of the actions. All moves share the same four counts."""
        ahead = self.cells + np.array([*MOVES, (0, 0)])[: self.n_actions, None]
        ahead = ahead.clip(0, (self.width - 1, self.height - 1))
        outcomes = np.full((5, 5), -1)
        outcomes[:4, :4] = (np.arange(4) - np.arange(4)[:, None]) % 4
        outcomes[STAY, STAY] = 4
        return Geometry(
            neighbours=(ahead @ (self.height, 1)).astype(np.int32),
            outcomes=outcomes[: self.n_actions, : self.n_actions, None],
            prior_counts=np.array([*_MOVE_PRIOR, 1]),
            conservative=conservative,
            start=start[0] * self.height + start[1],
            episode_length=steps,
        )

    def moves(self, geometry: Geometry, slip: Any) -> Dynamics:
        ways = [[(a + 1) % 4, (a - 1) % 4, a] for a in range(4)] + [[STAY] * 3]
        successors, xp = geometry.neighbours.T[:, ways[: self.n_actions]], arrays_for(slip)
        slip = xp.float32(slip)
        chances = xp.broadcast_to(xp.stack([slip / 2, slip / 2, 1 - slip]), successors.shape)
        tables: tuple[Any, Any, Any, Any] = (
            successors,
            chances,
            chances.cumsum(axis=-1),
            xp.zeros_like(chances),
        )
        nothing, certain = xp.float32(0), xp.ones(1, xp.float32)
        return Dynamics(*tables, nothing, nothing, xp.full(1, geometry.start, xp.int32), certain)

    def chance_bounds(self, slip: Any, slip_bound: Any) -> Any:
        """Return what an agent is told of the slips, which it needs only if it cannot stay."""
        if self.stay:
            return None
        xp, turns = arrays_for(slip, slip_bound), (np.arange(4) - np.arange(4)[:, None]) % 4
        bound = xp.maximum(slip, _USUAL_SLIP_BOUND) if slip_bound is None else slip_bound
        return xp.where(turns == 0, 1, turns % 2 * bound / 2)[..., None].astype(xp.float32)


def checked_slips(slip: Any, slip_bound: Any) -> dict[str, Any]:
    slip = checks.probability("slip", slip)
    if slip_bound is not None:
        slip_bound = checks.number(
            "slip_bound", slip_bound, 0 if checks.is_traced(slip) else slip, 1
        )
    return {"slip": slip, "slip_bound": slip_bound}
