"""Each paper's settings, tables and figures."""

from jaxsurv.papers import stq

__all__ = ["stq"]
