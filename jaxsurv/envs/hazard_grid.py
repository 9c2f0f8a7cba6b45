"""A family of random grids on which LoBiSaRL's assumptions provably hold."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from jaxsurv import sampling
from jaxsurv._core import checks
from jaxsurv._core.pytrees import assign, pytree
from jaxsurv.envs.dynamics import Dynamics
from jaxsurv.envs.grid_layout import MOVES
from jaxsurv.envs.labelled import MOST_SAMPLES, Episodes, LabelledWorld, Landscape
from jaxsurv.safety.knowledge import Geometry

WEST, SOUTH, STAY = 2, 3, 4
_MOVE_PRIOR = (2.0, 0.5, 0.5, 0.5)  # ahead, left, back, right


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

    def __post_init__(self) -> None:
        checks.integer("size", self.size, 2, 300)
        assign(self, slip=checks.probability("slip", self.slip))
        checks.integer("episode_length", self.episode_length, 1, 1_000_000)
        checks.number("start_score", self.start_score, -1e6, 1e6)
        checks.number("weight_bound", self.weight_bound, 0, 1e6, "(]")
        samples = checks.integer("initial_samples", self.initial_samples, 0, MOST_SAMPLES)
        assign(self, initial_samples=samples)

    @property
    def n_states(self) -> int:
        return self.size**2

    @property
    def n_actions(self) -> int:
        return len(MOVES) + self.stay

    @property
    def cells(self) -> np.ndarray:
        """The (x, y) of each state, [S, 2]."""
        return _cells(self.size)

    def prepare(self) -> Episodes:
        geometry = _geometry(self.size, self.stay, self.episode_length)
        moves, draw = _moves(geometry, self.slip), Partial(_draw, self.cells, self.weight_bound)
        return Episodes(
            geometry, moves, draw, self.start_score, self.weight_bound, self.initial_samples
        )


def _cells(size: int) -> np.ndarray:
    return np.indices((size, size), np.int32).reshape(2, -1).T


@functools.lru_cache(maxsize=16)
def _geometry(size: int, stay: bool, episode_length: int) -> Geometry:
    """Neighbours lie in the order of the actions. All moves share the same four counts."""
    x, y = _cells(size).T
    ahead = np.clip(_cells(size) + np.array([*MOVES, (0, 0)])[:, None], 0, size - 1)
    outcomes = np.full((5, 5), -1)
    outcomes[:4, :4] = (np.arange(4) - np.arange(4)[:, None]) % 4
    outcomes[STAY, STAY] = 4
    actions = len(MOVES) + stay
    return Geometry(
        neighbours=(ahead @ (size, 1))[:actions].astype(np.int32),
        outcomes=outcomes[:actions, :actions, None],
        prior_counts=np.array([*_MOVE_PRIOR, 1]),
        conservative=np.full_like(x, STAY) if stay else np.where(x > y, WEST, SOUTH),
        start=0,
        episode_length=episode_length,
    )


@jax.jit
def _moves(geometry: Geometry, slip: float) -> Dynamics:
    ways = [[(a + 1) % 4, (a - 1) % 4, a] for a in range(4)] + [[STAY] * 3]
    successors = geometry.neighbours.T[:, ways[: len(geometry.outcomes)]]
    chances = jnp.broadcast_to(
        jnp.array([slip / 2, slip / 2, 1 - slip], jnp.float32), successors.shape
    )
    return Dynamics(
        successors=jnp.asarray(successors),
        probabilities=chances,
        cumulative=chances.cumsum(axis=-1),
        rewards=jnp.zeros_like(chances),
        noise=jnp.float32(0),
        slip=jnp.float32(0),
        starts=jnp.zeros(1, jnp.int32),
        start_cumulative=jnp.ones(1, jnp.float32),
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

    distance = jnp.linalg.norm(cells - cells[-1], axis=1)
    rewards = jnp.maximum(1 - distance / distance[0], 0) ** 0.6 * (0.7 + 0.3 * draws[11:])
    return Landscape(rewards[None], features[None], weights)
