"""Worlds."""

from jaxsurv.envs.hazard_grid import HazardGrid
from jaxsurv.envs.safety_world import SafetyWorld
from jaxsurv.envs.survival_grid import SurvivalGrid
from jaxsurv.envs.tabular import Tabular

__all__ = ["HazardGrid", "SafetyWorld", "SurvivalGrid", "Tabular"]
