"""Exact answers for worlds whose tables are known."""

from jaxsurv.solvers.values import best_return, q_values

__all__ = ["best_return", "q_values"]
