"""Each paper's settings, tables and figures."""

from jaxsurv.papers import lobisarl, stq

__all__ = ["lobisarl", "stq"]
