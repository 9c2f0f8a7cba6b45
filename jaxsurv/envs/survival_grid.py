"""The reward desert of Perotto, Nargeot and Ouahbi (2024)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core import checks
from jaxsurv._core.built_in import jit_for, standard_promotion
from jaxsurv._core.pytrees import assign, pytree
from jaxsurv.envs.dynamics import Dynamics, FiniteWorld

MOVES = ((1, 0), (0, 1), (-1, 0), (0, -1))  # east, north, west, south
MOST_CELLS = 4_000_000


@pytree
class SurvivalGrid(FiniteWorld):
    """A grid on which every move costs, and a few spots pay.

    The reward is Gaussian around the mean of the cell arrived in:

        mean(x, y) = cost(x) + sum over spots of reward * spread ** manhattan_distance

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

    >>> SurvivalGrid(width=3, height=1, start=(0, 0), spots=[(2, 0, 4)], spread=0.5).mean_rewards()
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

    def __post_init__(self) -> None:
        checks.integer("width", self.width, 1)
        checks.integer("height", self.height, 1)
        checks.integer("width * height", self.width * self.height, 1, MOST_CELLS)
        checks.number("spread", self.spread, 0, 1)
        checks.number("reward_variance", self.reward_variance, 0)
        assign(self, slip=checks.probability("slip", self.slip))
        cost = checks.items("cost", self.cost, "(first column, last column)", 2)
        assign(self, cost=tuple(checks.number("cost", end) for end in cost))
        if not checks.is_traced(self.walls, self.start):
            self._check_cells()

    def _check_cells(self) -> None:
        listed = checks.items("walls", self.walls, "a list of (x, y)")
        walls = {self._cell(f"walls[{i}]", wall) for i, wall in enumerate(listed)}
        start, spots = self._cell("start", self.start), []
        if start in walls:
            raise ValueError(f"start must be an open cell, but {start} is a wall")
        for i, spot in enumerate(checks.items("spots", self.spots, "a list of (x, y, reward)")):
            *cell, reward = checks.items(f"spots[{i}]", spot, "(x, y, reward)", 3)
            name = f"spots[{i}]"
            spots.append((*self._cell(name, cell), checks.number(f"{name} reward", reward)))
        as_array = np.array(sorted(walls), np.int32) if walls else ()
        assign(self, start=start, spots=tuple(spots), walls=as_array)

    def _cell(self, name: str, cell: Any) -> tuple[int, int]:
        x, y = checks.items(name, cell, "(x, y)", 2)
        return (
            checks.integer(f"{name} x", x, 0, self.width - 1),
            checks.integer(f"{name} y", y, 0, self.height - 1),
        )

    @property
    def n_states(self) -> int:
        return self.width * self.height - len(self.walls)

    @property
    def n_actions(self) -> int:
        return len(MOVES)

    @property
    def cells(self) -> Array:
        """The (x, y) of each state, [S, 2]."""
        every = jnp.indices((self.width, self.height), jnp.int32).reshape(2, -1).T
        if not len(self.walls):
            return every
        walls = self.walls[:, 0] * self.height + self.walls[:, 1]
        return jnp.delete(every, jnp.asarray(walls), axis=0, assume_unique_indices=True)

    @standard_promotion()
    def mean_rewards(self) -> Array:
        """Return the mean reward for arriving in each state, [S]."""
        x, y = self.cells.T
        first, last, spread = jnp.array([*self.cost, self.spread], jnp.float32)
        mean = first + (last - first) * (x / max(self.width - 1, 1))
        spots = jnp.array(self.spots, jnp.float32).reshape(-1, 3)

        def add_spot(total: Array, spot: Array) -> tuple[Array, None]:
            return total + spot[2] * spread ** (abs(x - spot[0]) + abs(y - spot[1])), None

        return jax.lax.scan(add_spot, mean, spots)[0]

    def prepare(self) -> Dynamics:
        return jit_for(self, SurvivalGrid._dynamics)(self)

    def _dynamics(self) -> Dynamics:
        x, y = self.cells.T
        states = jnp.arange(self.n_states, dtype=jnp.int32)
        # The index -1 and those just past the end all land in one closed row and column.
        state_at = jnp.full((self.width + 1, self.height + 1), -1, jnp.int32).at[x, y].set(states)
        ahead = jnp.stack([state_at[x + dx, y + dy] for dx, dy in MOVES], axis=1)
        successors = jnp.where(ahead < 0, states[:, None], ahead)[..., None]
        certain = jnp.ones(successors.shape, jnp.float32)
        return Dynamics(
            successors=successors,
            probabilities=certain,
            cumulative=certain,
            rewards=self.mean_rewards()[successors],
            noise=jnp.sqrt(jnp.float32(self.reward_variance)),
            slip=jnp.float32(self.slip),
            starts=state_at[self.start][None],
            start_cumulative=jnp.ones(1, jnp.float32),
        )
