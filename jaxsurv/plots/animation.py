"""One life as a film."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes

from jaxsurv._core import checks
from jaxsurv.envs import SurvivalField
from jaxsurv.plots.fields import field_map
from jaxsurv.plots.maps import state_map, visited

_TRAIL = 25


def animate(
    env: Any, life: xr.Dataset, frames: int = 200, *, ax: Axes | None = None
) -> FuncAnimation:
    """Animate one traced life over the map of rewards.


    Args:
        env: A world with `cells`, such as a `SurvivalGrid`; or a `SurvivalField`.
        life: One life of one setting, with its trace, as from `replay`.
        frames: The most pictures. A longer life is shown at even intervals.
        ax: Where to draw. By default, in a new figure.

    Returns:
        The animation.

    >>> grid = js.envs.SurvivalGrid()
    >>> runs = js.simulate(grid, js.agents.STQ(), 100, lives=20, horizon=300, trace=True)
    >>> js.plots.animate(grid, runs.sel(life=0), frames=3).save("life.gif", writer="pillow")
    """
    x, y = visited(env, life).T
    if isinstance(env, SurvivalField):
        ax = field_map(env, ax=ax)
    else:
        rewards = env.mean_rewards() if hasattr(env, "mean_rewards") else life["table_reward"]
        ax = state_map(env, rewards, "Mean reward", ax=ax, cmap="cividis")
    (trail,) = ax.plot([], [], color="white", linewidth=1.2, alpha=0.7)
    (dot,) = ax.plot([], [], "o", color="#D55E00", markeredgecolor="white", markersize=9)
    amount = "budget" if "final_budget" in life else "total reward"

    def draw(step: int) -> list[Any]:
        recent = slice(max(0, step - _TRAIL), step + 1)
        trail.set_data(x[recent], y[recent])
        dot.set_data(x[[step]], y[[step]])
        mode = int(life["trace_mode"][step])
        dot.set_marker("os^D"[mode % 4])
        text = f"step {step + 1:,}, {amount} {float(life['trace_budget'][step]):,.1f}, mode {mode}"
        return [trail, dot, ax.set_title(text, loc="left", fontsize="medium")]

    shown = np.linspace(0, len(x) - 1, min(len(x), checks.integer("frames", frames, 1)))
    draw(0)
    return FuncAnimation(ax.figure, draw, shown.round().astype(int), interval=60)  # type: ignore[arg-type]
