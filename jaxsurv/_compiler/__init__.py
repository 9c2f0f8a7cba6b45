"""Runs a step that was written for one life on many, each in a vector lane or a GPU thread.

`vmap` alone leaves short rows of action values on the innermost axis and copies tables on every
selection. So the step is first rewritten into scalar operations and table accesses, and that form
is mapped over the lives. A step that cannot be rewritten is mapped as it stands.
"""

from jaxsurv._compiler.step import ScalarStep
from jaxsurv._compiler.tiles import ArrayTiles, ScalarTiles, Tiles, tiles_for

__all__ = ["ArrayTiles", "ScalarStep", "ScalarTiles", "Tiles", "tiles_for"]
