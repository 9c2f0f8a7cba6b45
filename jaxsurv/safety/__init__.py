"""The parts of learning safety from binary labels: a model, its bounds, and a planner."""

from jaxsurv.safety.glm import Interval, LogisticGLM, Observations
from jaxsurv.safety.knowledge import Geometry, SafetyKnowledge
from jaxsurv.safety.newton import newton

__all__ = ["Geometry", "Interval", "LogisticGLM", "Observations", "SafetyKnowledge", "newton"]
