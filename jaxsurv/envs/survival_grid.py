"""The reward desert of Perotto, Nargeot and Ouahbi (2024)."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsurv._core import checks
from jaxsurv._core.built_in import standard_promotion
from jaxsurv._core.pytrees import pytree
from jaxsurv.envs.desert import check_desert
from jaxsurv.envs.dynamics import Dynamics, FiniteWorld, arrays_for
from jaxsurv.envs.grid_layout import MOVES, layout_of

_ONE: Any = np.ones(1, np.float32)


@pytree
class SurvivalGrid(FiniteWorld):
    r"""A grid on which every move costs, and a few spots pay.

    The reward is Gaussian around the mean of the cell arrived in:

    .. math:: \text{cost}(x) + \sum_{\text{spots } i} \text{reward}_i \,
        \text{spread}^{\,|x - x_i| + |y - y_i|}

    A move into a wall stays put and is paid that cell's reward. Actions are east, north, west and
    south. States count the open cells column by column; `cells` gives their coordinates.

    Args:
        width, height: Size in cells.
        start: The first cell, (x, y), counted from 0.
        spots: Each is (x, y, reward).
        spread: The share of a spot's reward that reaches one cell further.
        cost: Reward of a move in the first and in the last column; linear in between.
        reward_variance: Variance of the reward.
        slip: Chance that a uniform random action replaces the chosen one.
        walls: Cells (x, y) that cannot be entered.
        terminal: Cells in which the life ends, which counts as survived.
        deadly: Cells in which the life ends in ruin.
        restart: Let a life go on from the start after a terminal cell.

    >>> grid = js.envs.SurvivalGrid(width=3, height=1, start=(0, 0), spots=[(2, 0, 4)], spread=0.5)
    >>> grid.mean_rewards()
    Array([0.5 , 1.25, 3.  ], dtype=float32)
    """

    width: int = 25
    height: int = 5
    start: tuple[int, int] = (0, 2)
    spots: tuple[tuple[int, int, float], ...] = ((23, 3, 10.0), (6, 1, 1.0), (14, 2, 2.0))
    spread: float = 0.3
    cost: tuple[float, float] = (-0.5, -1.0)
    reward_variance: float = 0.1
    slip: float = 0.0
    walls: Any = ()
    terminal: Any = ()
    deadly: Any = ()
    restart: bool = False

    def __post_init__(self) -> None:
        check_desert(self, checks.integer, ("walls", "terminal", "deadly"))

    @property
    def n_states(self) -> int:
        return self.width * self.height - len(self.walls)

    @property
    def n_actions(self) -> int:
        return len(MOVES)

    @property
    def cells(self) -> Array:
        """The (x, y) of each state, [S, 2]."""
        x, y, *_ = layout_of(self.width, self.height, self.walls)
        return jax.device_put(arrays_for(x).stack([x, y], axis=1))

    @standard_promotion()
    def mean_rewards(self) -> Array:
        """Return the mean reward for arriving in each state, [S]."""
        xp = arrays_for(self)
        x, y, *_ = layout_of(self.width, self.height, self.walls)
        # Each product and its sum are rounded to float32 together. Saved lives depend on that.
        first, last, spread = xp.asarray([*self.cost, self.spread], xp.float32)
        slope = (last - first) * np.float32(1 / max(self.width - 1, 1))
        mean = (first + slope.astype(float) * x).astype(xp.float32)
        shares = (spread.astype(float) ** xp.arange(self.width + self.height)).astype(xp.float32)
        for spot_x, spot_y, reward in self.spots:
            distance = xp.asarray(abs(x - spot_x) + abs(y - spot_y), xp.int32)
            mean = (mean + xp.float32(reward) * shares[distance].astype(float)).astype(xp.float32)
        return jax.device_put(mean)

    def prepare(self) -> Dynamics:
        xp, means = arrays_for(self), self.mean_rewards()
        x, y, successors, certain = layout_of(self.width, self.height, self.walls)
        is_start = (x == self.start[0]) & (y == self.start[1])
        deadly, ends = (_marked(x, y, self.height, cells) for cells in (self.deadly, self.terminal))
        if deadly is not None:
            ends = deadly if ends is None else deadly | ends
        return Dynamics(
            successors=successors,
            probabilities=certain,
            cumulative=certain,
            rewards=arrays_for(means).asarray(means, np.float32)[successors],
            noise=xp.sqrt(xp.float32(self.reward_variance)),
            slip=xp.float32(self.slip),
            starts=is_start.argmax(keepdims=True).astype(np.int32),
            start_cumulative=_ONE,
            terminal=ends,
            restart=self.restart,
            deadly=deadly,
        )


def _marked(x: Array, y: Array, height: int, cells: Any) -> Array | None:
    """Return which states are among some cells, if there are any."""
    if not len(cells):
        return None
    xp = arrays_for(x, cells)
    listed = xp.asarray(cells)
    return xp.isin(x * height + y, listed[:, 0] * height + listed[:, 1])
