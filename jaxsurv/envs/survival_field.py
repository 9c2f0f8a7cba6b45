"""The reward desert with real-valued positions."""

from dataclasses import fields
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsurv import sampling
from jaxsurv._core import checks
from jaxsurv._core.built_in import standard_promotion
from jaxsurv._core.pytrees import pytree
from jaxsurv.envs.desert import check_desert
from jaxsurv.envs.dynamics import after_slip
from jaxsurv.envs.grid_layout import MOVES
from jaxsurv.envs.maps import random_grid
from jaxsurv.envs.survival_grid import SurvivalGrid
from jaxsurv.protocols import Outcome, Start


@pytree
class SurvivalField:
    r"""`SurvivalGrid` without its cells: the agent sees its position, as two floats.

    An action moves it by 1 to the east, north, west or south, plus Gaussian jitter. It stays
    between (0, 0) and (width - 1, height - 1). The reward is Gaussian around the mean at the
    position p arrived at:

    .. math:: \text{cost}(p_x) + \sum_{\text{spots } i} \text{reward}_i \,
        \text{spread}^{\,\lVert p - p_i \rVert_2}

    Args:
        width, height, spread, cost, reward_variance, slip, restart: As for `SurvivalGrid`.
        start, spots: Likewise, but they need not lie at whole numbers.
        terminal, deadly: Cells (x, y). Each covers the positions that round to it.
        jitter: The standard deviation that is added to each coordinate at each move.

    >>> field = js.envs.SurvivalField(spots=[(3, 4, 8)], spread=0.5, cost=(0, 0))
    >>> field.mean_rewards(jnp.array([[3, 4], [0, 0]])).tolist()
    [8.0, 0.25]
    """

    width: int = SurvivalGrid.width
    height: int = SurvivalGrid.height
    start: tuple[float, float] = SurvivalGrid.start
    spots: tuple[tuple[float, float, float], ...] = SurvivalGrid.spots
    spread: float = SurvivalGrid.spread
    cost: tuple[float, float] = SurvivalGrid.cost
    reward_variance: float = SurvivalGrid.reward_variance
    slip: float = 0.0
    terminal: Any = ()
    deadly: Any = ()
    restart: bool = False
    jitter: float = 0.1

    n_states = 0
    n_actions = len(MOVES)

    def __post_init__(self) -> None:
        check_desert(self, checks.number, ("terminal", "deadly"))
        checks.number("jitter", self.jitter, 0)

    @property
    def observation_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the cells, so that `Binned` with (width, height) gives the grid's."""
        return np.full(2, -0.5), np.array([self.width, self.height]) - 0.5

    @standard_promotion()
    def mean_rewards(self, positions: ArrayLike) -> Array:
        """Return the mean reward for arriving at some positions, [..., 2]."""
        x, y = jnp.unstack(jnp.asarray(positions, jnp.float32), axis=-1)
        first, last = self.cost
        mean = first + (last - first) * x / max(self.width - 1, 1)
        for spot_x, spot_y, reward in self.spots:
            distance = jnp.sqrt((x - spot_x) ** 2 + (y - spot_y) ** 2)
            # This is the power, which a kernel would have to call C for.
            share = jnp.exp(distance * jnp.log(jnp.float32(self.spread)))
            mean += reward * jnp.where(distance > 0, share, 1)
        return mean

    def reset(self, key: Array) -> tuple[Array, Start]:
        position = jnp.asarray(self.start, jnp.float32)
        return position, Start(position)

    def step(self, key: Array, position: Array, action: Array) -> tuple[Array, Outcome]:
        words = sampling.bits(key, (3,))
        noise = sampling.normal(words)
        action = after_slip(words[0], self.slip, action, self.n_actions)
        moved = position + jnp.asarray(MOVES, jnp.float32)[action] + self.jitter * noise[1:]
        position = jnp.clip(moved, 0, np.array([self.width - 1, self.height - 1], np.float32))
        reward = self.mean_rewards(position) + jnp.sqrt(self.reward_variance) * noise[0]
        terminal, ruined = (_is_in(position, cells) for cells in (self.terminal, self.deadly))
        restarted = terminal & self.restart
        position = jnp.where(restarted, self.reset(key)[0], position)
        return position, Outcome(position, reward, terminal, restarted, ruined=ruined)


def _is_in(position: Array, cells: Any) -> Array | bool:
    return (jnp.round(position) == cells).all(axis=1).any() if len(cells) else False


def random_field(seed: int, **given: Any) -> SurvivalField:
    """Return the field that has the size, spots and costs of `random_grid`.

    Args:
        seed: Decides all that is drawn.
        given: Any arguments of `SurvivalField`, which then are not drawn.

    Returns:
        The field.

    >>> js.envs.random_field(0, width=10, jitter=0.3).width
    10
    """
    grid = random_grid(seed, **{name: given[name] for name in ("width", "height") if name in given})
    drawn = {x.name: getattr(grid, x.name) for x in fields(grid) if x.name != "walls"}
    return SurvivalField(**drawn | given)
