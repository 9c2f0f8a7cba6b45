"""Vectorized reinforcement learning in JAX, for agents that have one life."""

import lazy_loader

from jaxsurv._core import processes  # noqa: F401 (it has to see every fork)

__version__ = "0.2.0"

# The public names are listed in __init__.pyi. They load on first use, so importing is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
