"""A user's own grid with safety labels, from images."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxsurv._core import checks
from jaxsurv._core.pytrees import assign, pytree, static
from jaxsurv.envs.labelled import (
    Episodes,
    LabelledWorld,
    Landscape,
    always,
    check_weights,
    checked_episodes,
)
from jaxsurv.envs.slippery_grid import SlipperyGrid, checked_slips


@pytree
class Terrain(LabelledWorld):
    """A grid whose rewards and features are images, with the moves and slips of `HazardGrid`.

    A step is safe with probability sigmoid(offset + features . weights), at the present cell. An
    image's first row is the top, and its bottom left cell is (0, 0), so maps show it as it is.

    Args:
        rewards: [height, width].
        features: [height, width, d], or [height, width] for one feature.
        weights: [d]. They are hidden from the agent.
        weight_bound: A bound on their norm.
        offset: The known part of the score.
        start: The cell (x, y) where each episode begins.
        slip, initial_samples, episode_length, stay, slip_bound: As for `HazardGrid`.

    >>> height = np.array([[3.0, 4, 5], [0, 1, 2]])
    >>> hill = js.envs.Terrain(height, height, weights=[-8], weight_bound=10, offset=40)
    >>> ax = js.plots.state_map(hill, hill.by_state(height), "Height")
    """

    rewards: Any
    features: Any
    weights: Any
    weight_bound: float
    offset: float = 0.0
    start: tuple[int, int] = static((0, 0))
    slip: float = 0.2
    initial_samples: Any = 10
    episode_length: int = 50
    stay: bool = True
    slip_bound: Any = None

    def __post_init__(self) -> None:
        rewards, weights = (
            checks.array("rewards", self.rewards),
            checks.array("weights", self.weights),
        )
        if rewards.ndim != 2 or not rewards.size:
            raise ValueError(
                f"rewards must be an image, [height, width], got {list(rewards.shape)}"
            )
        weights, features = np.atleast_1d(weights), checks.array("features", self.features)
        checks.shape("weights", weights, (max(weights.size, 1),))
        features = features[..., None] if features.ndim == 2 else features
        checks.shape("features", features, (*rewards.shape, len(weights)))
        assign(self, **checked_slips(self.slip, self.slip_bound), **checked_episodes(self))
        check_weights(weights, self.weight_bound)
        checks.number("offset", self.offset, -1e6, 1e6)
        x, y = checks.items("start", self.start, "(x, y)", 2)
        height, width = rewards.shape
        start = (
            checks.integer("start x", x, 0, width - 1),
            checks.integer("start y", y, 0, height - 1),
        )
        assign(self, rewards=rewards, features=features, weights=weights, start=start)

    @property
    def _grid(self) -> SlipperyGrid:
        height, width = self.rewards.shape
        return SlipperyGrid(width, height, self.stay)

    @property
    def n_states(self) -> int:
        return self.rewards.size

    @property
    def n_actions(self) -> int:
        return self._grid.n_actions

    @property
    def cells(self) -> np.ndarray:
        """The (x, y) of each state, [S, 2]."""
        return self._grid.cells

    def by_state(self, image: Any) -> Any:
        """Return an image's value at each state, [S, ...]."""
        x, y = self.cells.T
        return image[::-1][y, x]

    def prepare(self) -> Episodes:
        grid = self._grid
        geometry = grid.geometry(grid.way_to(self.start), self.start, self.episode_length)
        tables = self.by_state(self.rewards)[None], self.by_state(self.features)[None], self.weights
        return Episodes(
            geometry,
            grid.moves(geometry, self.slip),
            Partial(always, Landscape(*map(jnp.float32, tables))),
            self.offset,
            self.weight_bound,
            self.initial_samples,
            grid.chance_bounds(self.slip, self.slip_bound),
        )
