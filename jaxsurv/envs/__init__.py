"""Worlds."""

from jaxsurv.envs.survival_grid import SurvivalGrid

__all__ = ["SurvivalGrid"]
