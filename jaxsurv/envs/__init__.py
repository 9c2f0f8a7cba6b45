"""Worlds."""

from typing import Any

from jaxsurv.envs.binned import Binned
from jaxsurv.envs.cliff import Cliff
from jaxsurv.envs.gymnasium_import import from_gymnasium
from jaxsurv.envs.gymnax_import import from_gymnax
from jaxsurv.envs.hazard_grid import HazardGrid
from jaxsurv.envs.maps import grid_from_text, random_grid
from jaxsurv.envs.safety_world import SafetyWorld
from jaxsurv.envs.survival_field import SurvivalField, random_field
from jaxsurv.envs.survival_grid import SurvivalGrid
from jaxsurv.envs.tabular import Tabular
from jaxsurv.envs.terrain import Terrain
from jaxsurv.protocols import Environment

__all__ = [
    "Binned",
    "Cliff",
    "HazardGrid",
    "SafetyWorld",
    "SurvivalField",
    "SurvivalGrid",
    "Tabular",
    "Terrain",
    "from_gymnasium",
    "from_gymnax",
    "grid_from_text",
    "random_field",
    "random_grid",
    "to_gymnasium",
]


def to_gymnasium(
    env: Environment, budget: Any = None, horizon: int = 5000, render_mode: None = None
) -> Any:
    """Wrap a world as a Gymnasium environment, in which an episode is a life.

    Args:
        env: The world.
        budget: A number, a function that draws one from a key, or None. It is reported in `info`.
        horizon: The steps after which an episode is truncated.
        render_mode: It has to be None, as worlds are not drawn.

    Returns:
        The environment. Ruin and terminal states terminate an episode.

    >>> js.envs.to_gymnasium(js.envs.SurvivalGrid(), budget=40).reset(seed=0)
    (2, {'budget': 40.0})
    """
    if render_mode is not None:
        raise ValueError(f"render_mode must be None, as worlds are not drawn, got {render_mode!r}")
    from jaxsurv.envs.gymnasium_export import BudgetedEnv  # Gymnasium is optional

    return BudgetedEnv(env, budget, horizon)
