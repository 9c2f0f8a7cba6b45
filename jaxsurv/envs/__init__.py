"""Worlds."""

from typing import Any

from jaxsurv.envs.gymnasium_import import from_gymnasium
from jaxsurv.envs.hazard_grid import HazardGrid
from jaxsurv.envs.maps import grid_from_text, random_grid
from jaxsurv.envs.safety_world import SafetyWorld
from jaxsurv.envs.survival_grid import SurvivalGrid
from jaxsurv.envs.tabular import Tabular
from jaxsurv.protocols import Environment

__all__ = [
    "HazardGrid",
    "SafetyWorld",
    "SurvivalGrid",
    "Tabular",
    "from_gymnasium",
    "grid_from_text",
    "random_grid",
    "to_gymnasium",
]


def to_gymnasium(
    env: Environment, budget: Any = None, horizon: int = 5000, render_mode: None = None
) -> Any:
    """Return a Gymnasium environment whose episodes are lives. The budget is in `info`."""
    if render_mode is not None:
        raise ValueError(f"render_mode must be None, as worlds are not drawn, got {render_mode!r}")
    from jaxsurv.envs.gymnasium_export import BudgetedEnv  # Gymnasium is optional

    return BudgetedEnv(env, budget, horizon)
