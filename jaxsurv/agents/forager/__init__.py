"""A budget-aware, model-based learner. It is ours, and not from either paper."""

from jaxsurv.agents.forager.agent import Forager

__all__ = ["Forager"]
