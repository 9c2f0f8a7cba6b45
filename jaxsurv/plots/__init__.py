"""Figures. Each function takes the Axes to draw on, or makes some, and returns them."""

from jaxsurv.plots.curves import mean_curve, measure
from jaxsurv.plots.maps import policy_map, q_map, relief, state_map
from jaxsurv.plots.style import save_figure

__all__ = ["mean_curve", "measure", "policy_map", "q_map", "relief", "save_figure", "state_map"]
