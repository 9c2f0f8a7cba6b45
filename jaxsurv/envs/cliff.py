"""A family of grids with the paper's four moves and slips, on which LoBiSaRL can move."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxsurv import sampling
from jaxsurv._core import checks
from jaxsurv._core.pytrees import assign, pytree
from jaxsurv.envs.dynamics import arrays_for
from jaxsurv.envs.hazard_grid import rewards_towards_corner
from jaxsurv.envs.labelled import Episodes, LabelledWorld, Landscape, checked_episodes
from jaxsurv.envs.slippery_grid import SOUTH, SlipperyGrid, checked_slips


@pytree
class Cliff(LabelledWorld):
    """A square grid that is less safe in each row to the north, with reward in the far corner.

    The only feature is y. Its hidden weight is -0.9 to -1 times `weight_bound`, and each life has
    its own weight and rewards. There are four moves, and each episode begins at (0, 0).

    The conservative action is south. No slip goes backwards, so south never lowers the score, and
    any other move lowers it by at most `weight_bound`. The world therefore discloses LoBiSaRL's
    constants as (`weight_bound`, 0, 2).

    Args:
        size: Cells along a side.
        slip, initial_samples, episode_length, start_score, weight_bound, slip_bound: As for
            `HazardGrid`.

    >>> js.envs.Cliff().n_actions
    4
    """

    size: int = 12
    slip: float = 0.2
    initial_samples: Any = 10
    episode_length: int = 50
    start_score: float = 60.0
    weight_bound: float = 8.0
    slip_bound: Any = None

    def __post_init__(self) -> None:
        checks.integer("size", self.size, 2, 300)
        checks.number("start_score", self.start_score, -1e6, 1e6)
        assign(self, **checked_slips(self.slip, self.slip_bound), **checked_episodes(self))

    @property
    def n_states(self) -> int:
        return self.size**2

    @property
    def n_actions(self) -> int:
        return 4

    @property
    def cells(self) -> np.ndarray:
        """The (x, y) of each state, [S, 2]."""
        return SlipperyGrid(self.size, self.size, stay=False).cells

    def prepare(self) -> Episodes:
        grid, bound = SlipperyGrid(self.size, self.size, stay=False), self.weight_bound
        geometry = grid.geometry(np.full(self.n_states, SOUTH), (0, 0), self.episode_length)
        return Episodes(
            geometry,
            grid.moves(geometry, self.slip),
            Partial(_draw, self.cells, bound),
            self.start_score,
            bound,
            self.initial_samples,
            grid.chance_bounds(self.slip, self.slip_bound),
            constants=arrays_for(bound).array([bound, 0, 2], np.float32),
        )


def _draw(cells: Array, weight_bound: Array, key: Array) -> Landscape:
    cells = jnp.asarray(cells, jnp.float32)
    draws = sampling.uniform(sampling.bits(key, (1 + len(cells),)))
    weights = -weight_bound * (0.9 + 0.1 * draws[:1])
    return Landscape(rewards_towards_corner(cells, draws[1:]), cells[None, :, 1:], weights)
