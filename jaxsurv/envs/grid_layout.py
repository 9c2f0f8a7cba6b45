"""Which cell of a grid with walls is which state, and where each move leads."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsurv._core import checks
from jaxsurv.envs.dynamics import arrays_for

MOVES = ((1, 0), (0, 1), (-1, 0), (0, -1))  # east, north, west, south


class Layout(NamedTuple):
    """States count the open cells column by column."""

    x: Array  # [S]
    y: Array  # [S]
    successors: Array  # [S, A, 1]
    certain: Array  # [S, A, 1] of ones


def layout_of(width: int, height: int, walls: ArrayLike) -> Layout:
    """Return the layout for walls [N, 2]. The grids of a sweep mostly share one."""
    if checks.is_traced(walls):
        return _worked_out(width, height, jnp.asarray(walls))
    return _kept(width, height, np.asarray(walls, np.int32).tobytes())


@functools.lru_cache(maxsize=4)
def _kept(width: int, height: int, walls: bytes) -> Layout:
    layout = _worked_out(width, height, np.frombuffer(walls, np.int32).reshape(-1, 2))
    for array in layout:
        np.asarray(array).setflags(write=False)
    return layout


def _worked_out(width: int, height: int, walls: Array | np.ndarray) -> Layout:
    xp = arrays_for(walls)
    closed = xp.sort(walls[:, 0] * height + walls[:, 1])  # counted among all cells
    states = xp.arange(width * height - len(walls), dtype=xp.int32)
    walls_before = xp.searchsorted(closed - xp.arange(len(walls)), states, side="right")
    x, y = xp.divmod((states + walls_before).astype(xp.int32), height)

    east, north = np.array(MOVES, np.int32).T
    to_x, to_y = x[:, None] + east, y[:, None] + north
    ahead = to_x * height + to_y
    before, up_to = (xp.searchsorted(closed, ahead, side=side) for side in ("left", "right"))
    is_open = (to_x >= 0) & (to_x < width) & (to_y >= 0) & (to_y < height) & (before == up_to)
    successors = xp.where(is_open, ahead - before, states[:, None]).astype(xp.int32)[..., None]
    return Layout(x, y, successors, xp.ones(successors.shape, xp.float32))
