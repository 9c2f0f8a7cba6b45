"""Figures. Each function takes the Axes to draw on, or makes some, and returns them."""

from jaxsurv.plots.animation import animate
from jaxsurv.plots.curves import (
    budget_fan,
    episode_curve,
    limit,
    mean_curve,
    measure,
    survival_curves,
)
from jaxsurv.plots.fields import field_map
from jaxsurv.plots.heat import heat_map
from jaxsurv.plots.maps import (
    path,
    policy_map,
    q_map,
    relief,
    safety_map,
    state_map,
    value_map,
    visit_map,
)
from jaxsurv.plots.profile import performance_profile
from jaxsurv.plots.style import save_figure

__all__ = [
    "animate",
    "budget_fan",
    "episode_curve",
    "field_map",
    "heat_map",
    "limit",
    "mean_curve",
    "measure",
    "path",
    "performance_profile",
    "policy_map",
    "q_map",
    "relief",
    "safety_map",
    "save_figure",
    "state_map",
    "survival_curves",
    "value_map",
    "visit_map",
]
