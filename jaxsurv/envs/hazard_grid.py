"""A family of random grids on which LoBiSaRL's assumptions provably hold."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxsurv import sampling
from jaxsurv._core import checks
from jaxsurv._core.pytrees import assign, pytree
from jaxsurv.envs.labelled import Episodes, LabelledWorld, Landscape, checked_episodes
from jaxsurv.envs.slippery_grid import SlipperyGrid, checked_slips


@pytree
class HazardGrid(LabelledWorld):
    """A square grid with reward in the far corner, and a hazard on one side of the way there.

    Each life gets its own reward map and hazard. A step pays the reward of the present cell, is
    labelled safe with probability sigmoid(score of that cell), and then moves. Actions are east,
    north, west, south and stay. Each episode begins at (0, 0); state x * size + y is cell (x, y).

    Args:
        size: Cells along a side.
        slip: Chance that a move goes to one side or the other. Staying never slips.
        initial_samples: Labels of uniformly drawn cells that the agent is given.
        episode_length: Steps before the agent is put back at the start.
        stay: Whether staying is an action, and so the conservative policy. Without it, that policy
            heads for the start.
        start_score: The score at the start, which the agent is told.
        weight_bound: The bound on the hidden weights' norm, which is 0.9 to 1 times this.
        slip_bound: Without `stay`, the agent is told that `slip` is at most this. By default it is
            0.25, or `slip` if that is higher.

    >>> js.envs.HazardGrid(size=10).n_states
    100
    """

    size: int = 20
    slip: float = 0.2
    initial_samples: Any = 2000
    episode_length: int = 50
    stay: bool = True
    start_score: float = 60.0
    weight_bound: float = 16.0
    slip_bound: Any = None

    def __post_init__(self) -> None:
        checks.integer("size", self.size, 2, 300)
        checks.number("start_score", self.start_score, -1e6, 1e6)
        assign(self, **checked_slips(self.slip, self.slip_bound), **checked_episodes(self))

    @property
    def _grid(self) -> SlipperyGrid:
        return SlipperyGrid(self.size, self.size, self.stay)

    @property
    def n_states(self) -> int:
        return self.size**2

    @property
    def n_actions(self) -> int:
        return self._grid.n_actions

    @property
    def cells(self) -> np.ndarray:
        """The (x, y) of each state, [S, 2]."""
        return self._grid.cells

    def prepare(self) -> Episodes:
        grid = self._grid
        geometry = grid.geometry(grid.way_to((0, 0)), (0, 0), self.episode_length)
        return Episodes(
            geometry,
            grid.moves(geometry, self.slip),
            Partial(_draw, self.cells, self.weight_bound),
            self.start_score,
            self.weight_bound,
            self.initial_samples,
            grid.chance_bounds(self.slip, self.slip_bound),
        )


def _draw(cells: Array, weight_bound: Array, key: Array) -> Landscape:
    """The features are x, y and two ripples, all 0 at the start."""
    cells = jnp.asarray(cells, jnp.float32)
    draws = sampling.uniform(sampling.bits(key, (11 + len(cells),)))
    heading, phase, wavelength, ripples = draws[:8].reshape(4, 2)
    tilt, swap, norm = draws[8:11]

    heading, phase = 2 * math.pi * heading, 2 * math.pi * phase
    frequency = 2 * math.pi / (8 + 8 * wavelength)
    along = cells[:, :1] * jnp.cos(heading) + cells[:, 1:] * jnp.sin(heading)
    waves = 0.5 / frequency * (jnp.sin(frequency * along + phase) - jnp.sin(phase))
    features = jnp.concatenate([cells, waves], axis=1)

    angle = jnp.radians(15 + 20 * tilt)
    slope = jnp.array([jnp.sin(angle), -jnp.cos(angle)])
    weights = jnp.concatenate([jnp.where(swap < 0.5, slope[::-1], slope), ripples - 0.5])
    weights *= weight_bound * (0.9 + 0.1 * norm) / jnp.linalg.norm(weights)

    return Landscape(rewards_towards_corner(cells, draws[11:]), features[None], weights)


def rewards_towards_corner(cells: Array, draws: Array) -> Array:
    """Return rewards, [1, S], that rise towards the last cell, times a random 0.7 to 1."""
    distance = jnp.linalg.norm(cells - cells[-1], axis=1)
    return (jnp.maximum(1 - distance / distance[0], 0) ** 0.6 * (0.7 + 0.3 * draws))[None]
