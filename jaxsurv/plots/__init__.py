"""Figures. Each function takes the Axes to draw on, or makes some, and returns them."""

from jaxsurv.plots.curves import mean_curve, measure
from jaxsurv.plots.maps import path, policy_map, q_map, relief, safety_map, state_map
from jaxsurv.plots.style import save_figure

__all__ = [
    "mean_curve",
    "measure",
    "path",
    "policy_map",
    "q_map",
    "relief",
    "safety_map",
    "save_figure",
    "state_map",
]
