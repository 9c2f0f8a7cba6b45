"""Pictures of fields, whose positions are real numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxsurv.envs import SurvivalField
from jaxsurv.envs.grid_layout import MOVES
from jaxsurv.plots import maps

_POINTS, _ARROWS = 200, 30  # along the longer side


def field_map(
    env: SurvivalField,
    values: Callable[[Any], Any] | None = None,
    label: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Colour a field by its mean reward, or by any function of the position.

    Args:
        env: The field.
        values: Returns one value for each of N positions, [N]. Or it returns one for each action,
            [N, 4], and then the best is drawn, with an arrow.
        label: Of the colour bar.
        ax: Where to draw. By default, in a new figure.

    Returns:
        The Axes.

    >>> ax = js.plots.field_map(js.envs.SurvivalField())
    """
    if not isinstance(env, SurvivalField):
        raise TypeError(f"env must be a SurvivalField, got {type(env).__name__}")
    label = label or ("Mean reward" if values is None else "Value")
    values, ax = values or env.mean_rewards, maps.frame(env, ax)
    ax.set_facecolor("white")

    def sampled(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        longest = max(env.width, env.height)
        sides = ((n - 1, max(2, round(count * n / longest))) for n in (env.width, env.height))
        x, y = np.meshgrid(*(np.linspace(0, end, points) for end, points in sides))
        found = np.asarray(values(np.stack([x.ravel(), y.ravel()], axis=1, dtype=np.float32)))
        if found.shape not in ((x.size,), (x.size, len(MOVES))):
            raise ValueError(f"values must return [N] or [N, 4] for N positions, got {found.shape}")
        return x, y, found.reshape(*x.shape, -1)

    found = sampled(_POINTS)[2]
    extent = 0, max(env.width - 1, 0.1), 0, max(env.height - 1, 0.1)
    maps.color_bar(ax, ax.imshow(found.max(axis=-1), origin="lower", extent=extent), label)
    if found.shape[-1] > 1:
        x, y, found = sampled(min(_ARROWS, max(env.width, env.height)))
        arrows = np.moveaxis(np.array(MOVES)[found.argmax(axis=-1)], -1, 0)
        maps.draw_arrows(ax, x, y, *arrows)
    return ax
