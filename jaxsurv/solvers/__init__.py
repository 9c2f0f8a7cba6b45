"""Exact answers for worlds whose tables are known."""

from jaxsurv.solvers.ruin import best_survival, ruin_probability
from jaxsurv.solvers.values import best_return, q_values

__all__ = ["best_return", "best_survival", "q_values", "ruin_probability"]
