"""Pictures of grid worlds. Values come one for each state, or for each state and action."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from jaxsurv._core.axes import without_padding
from jaxsurv.envs import SurvivalField
from jaxsurv.envs.grid_layout import MOVES
from jaxsurv.plots import style

_WALL = "0.75"
_ARROW: dict[str, Any] = {"width": 0.07, "headwidth": 4, "headlength": 3.5, "headaxislength": 3.2}
_ARROW |= {"color": "white", "edgecolor": "black", "linewidth": 0.3}


def _cells(env: Any) -> np.ndarray:
    if not hasattr(env, "cells"):
        raise TypeError(f"a map needs a world with `cells`, which {type(env).__name__} lacks")
    return np.asarray(env.cells)


def _checked(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(values, float)
    if values.shape != shape:
        values = without_padding(values)
    if values.shape != shape:
        raise ValueError(
            f"the map needs values of shape {shape}, got {np.shape(values)}: "
            "select one setting, and one life or the mean over lives"
        )
    return values


def frame(env: Any, ax: Axes | None) -> Axes:
    is_field = isinstance(env, SurvivalField)
    width, height = (env.width, env.height) if is_field else _cells(env).max(axis=0) + 1
    ax = style.axes(ax, (6.4, float(np.clip(5.2 * height / width + 0.9, 1.8, 5.4))))
    ax.set(xlim=(-0.5, width - 0.5), ylim=(-0.5, height - 0.5), xlabel="x", ylabel="y")
    ax.set(aspect="equal", facecolor=_WALL)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=True, min_n_ticks=1))
    return ax


def color_bar(ax: Axes, colored: Any, label: str | None) -> None:
    if label is not None:
        beside = ax.inset_axes((1.02, 0, 0.025, 1))
        ax.figure.colorbar(colored, cax=beside, label=style.plain(label))


def draw_arrows(ax: Axes, x: Any, y: Any, east: Any, north: Any) -> None:
    ax.quiver(x, y, 0.45 * east, 0.45 * north, units="xy", angles="xy", scale=1, **_ARROW)


def as_image(env: Any, values: Any) -> np.ndarray:
    """Lay one value for each state out as rows and columns, with NaN for walls."""
    x, y = _cells(env).T
    image = np.full((y.max() + 1, x.max() + 1), np.nan)
    image[y, x] = _checked(values, x.shape)
    return image


def state_map(
    env: Any, values: Any, label: str | None = "", *, ax: Axes | None = None, **colors: Any
) -> Axes:
    """Colour each cell by a value.


    Args:
        env: A world with `cells`, such as a `SurvivalGrid`.
        values: One for each state.
        label: Of the colour bar. None leaves the bar out.
        colors: For `imshow`, such as `cmap`.
        ax: Where to draw. By default, in a new figure.

    Returns:
        The Axes.

    >>> grid = js.envs.SurvivalGrid()
    >>> ax = js.plots.state_map(grid, grid.mean_rewards(), "Mean reward")
    """
    image, ax = as_image(env, values), frame(env, ax)
    color_bar(ax, ax.imshow(image, origin="lower", interpolation="none", **colors), label)
    return ax


def q_map(env: Any, q: Any, label: str = "Action value", *, ax: Axes | None = None) -> Axes:
    """Cut each cell into four triangles, coloured by the value of the move that way.

    Args:
        env: A world with `cells`, such as a `SurvivalGrid`.
        q: Action values, [S, A], such as one life's `table_q`.
        label: Of the colour bar.
        ax: Where to draw. By default, in a new figure.

    Returns:
        The Axes.

    >>> grid = js.envs.SurvivalGrid()
    >>> ax = js.plots.q_map(grid, js.solvers.q_values(grid))
    """
    q, ax = _checked(q, (env.n_states, len(MOVES))), frame(env, ax)
    wedges = np.array([[(0, 0), (x - y, y + x), (x + y, y - x)] for x, y in MOVES]) / 2
    corners: Any = (_cells(env)[:, None, None] + wedges).reshape(-1, 3, 2)
    triangles = PolyCollection(corners, array=q.ravel(), edgecolors="face", linewidths=0.2)
    color_bar(ax, ax.add_collection(triangles), label)
    return ax


def policy_map(env: Any, q: Any, *, ax: Axes | None = None) -> Axes:
    """Draw an arrow for each best action, except in cells where all actions tie.

    Args:
        env: A world with `cells`, such as a `SurvivalGrid`.
        q: Action values, [S, A], such as one life's `table_q`.
        ax: Where to draw. By default, in a new figure.

    Returns:
        The Axes.

    >>> grid = js.envs.SurvivalGrid()
    >>> ax = js.plots.policy_map(grid, js.solvers.q_values(grid))
    """
    q, ax = _checked(q, (env.n_states, env.n_actions)), frame(env, ax)
    best = np.isclose(q, q.max(axis=1, keepdims=True), rtol=1e-6, atol=0)
    states, actions = np.nonzero((best & ~best.all(axis=1, keepdims=True))[:, : len(MOVES)])
    draw_arrows(ax, *_cells(env)[states].T, *np.array(MOVES)[actions].T)
    return ax


def relief(env: Any, values: Any, label: str, *, ax: Any) -> Axes:
    """Draw values as a surface.


    Args:
        env: A world with `cells`, such as a `SurvivalGrid`.
        values: One for each state.
        label: Of the vertical axis.
        ax: Where to draw, made with `projection="3d"`.

    Returns:
        The Axes.

    >>> from matplotlib.figure import Figure
    >>> grid, ax = js.envs.SurvivalGrid(), Figure().add_subplot(projection="3d")
    >>> ax = js.plots.relief(grid, grid.mean_rewards(), "Mean reward", ax=ax)
    """
    image = as_image(env, values)
    y, x = np.indices(image.shape)
    ax.plot_surface(x, y, image, cmap="viridis", edgecolor="0.25", linewidth=0.2)
    ax.set(xlabel="x", ylabel="y", zlabel=style.plain(label))
    ax.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    ax.zaxis.set_major_locator(MaxNLocator(3))
    return ax


def safety_map(env: Any, hazard: Any, certified: Any, *, ax: Axes | None = None) -> Axes:
    """Shade the cells that are truly hazardous, and those that an agent has certified.

    Args:
        env: A world with `cells`, such as a `SurvivalGrid`.
        hazard, certified: A boolean for each state.
        ax: Where to draw. By default, in a new figure.

    Returns:
        The Axes.

    >>> world = js.envs.HazardGrid()
    >>> x, y = world.cells.T
    >>> ax = js.plots.safety_map(world, hazard=x > 12, certified=x < 5)
    """
    ax = frame(env, ax)
    ax.set_facecolor("white")
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
    for label, chosen, color in (
        ("Hazard", hazard, "#E8905A"),
        ("Certified", certified, "#C5E3F6"),
    ):
        corners: Any = _cells(env)[_checked(chosen, (env.n_states,)) > 0, None] + square
        ax.add_collection(PolyCollection(corners, color=color, linewidths=0.2, label=label))
    return ax


def visited(env: Any, life: Any) -> np.ndarray:
    """Return the places (x, y) at which one traced life acted, in order."""
    states = style.traced(life, "state")
    if left := states.dims[: states.dims.index("step")]:
        raise ValueError(f"select one life and setting first; these are left: {left}")
    if isinstance(env, SurvivalField):
        return states.dropna("step").values
    return _cells(env)[states.values[states.values >= 0].astype(int)]


def path(env: Any, life: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the way that one traced life went, with a cross on each unsafe action.

    Args:
        env: A world with `cells`, such as a `SurvivalGrid`; or a `SurvivalField`.
        life: One life of one setting, with its trace, as from `replay`.
        ax: Where to draw. By default, in a new figure.

    Returns:
        The Axes.

    >>> grid = js.envs.SurvivalGrid()
    >>> runs = js.simulate(grid, js.agents.STQ(), 100, lives=20, horizon=300, trace=True)
    >>> ax = js.plots.path(grid, runs.sel(life=0))
    """
    ax, (x, y) = frame(env, ax) if ax is None else ax, visited(env, life).T
    ax.plot(
        x, y, color="black", linewidth=1, marker="o", markersize=3, markevery=[-1], label="Path"
    )
    if "trace_safe" in life:
        unsafe = life["trace_safe"].values[: len(x)] == 0
        ax.plot(x[unsafe], y[unsafe], "x", color="black", markersize=4, label="Unsafe action")
    return ax


def value_map(env: Any, q: Any, *, ax: Axes | None = None) -> Axes:
    """Colour each cell by the value of its best action.

    Args:
        env: A world with `cells`, such as a `SurvivalGrid`.
        q: Action values, [S, A], such as one life's `table_q`.
        ax: Where to draw. By default, in a new figure.

    Returns:
        The Axes.

    >>> grid = js.envs.SurvivalGrid()
    >>> ax = js.plots.value_map(grid, js.solvers.q_values(grid))
    """
    values = _checked(q, (env.n_states, env.n_actions)).max(axis=1)
    return state_map(env, values, "State value", ax=ax)


def visit_map(env: Any, runs: Any, *, ax: Axes | None = None) -> Axes:
    """Colour each cell by its share of all traced steps, on a log scale. Others are grey.

    Args:
        env: A world with `cells`, such as a `SurvivalGrid`.
        runs: A result with a trace.
        ax: Where to draw. By default, in a new figure.

    Returns:
        The Axes.

    >>> grid = js.envs.SurvivalGrid()
    >>> runs = js.simulate(grid, js.agents.STQ(), 100, lives=20, horizon=300, trace=True)
    >>> ax = js.plots.visit_map(grid, runs)
    """
    states = style.traced(runs, "state").values
    visits = np.bincount(states[states >= 0].astype(int), minlength=env.n_states)
    return state_map(env, visits / visits.sum(), "Share of steps", ax=ax, norm="log")
