"""The scalar form of one life's step."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsurv._compiler import scalarize
from jaxsurv._compiler.values import (
    MOST_CELLS,
    Row,
    Table,
    UnsupportedError,
    Value,
    WholeArrayError,
    as_cells,
    from_list,
    read_at,
    written,
)

StepFunction = Callable[[Any, Any], Any]  # (what lives share, one life) -> that life

_ALWAYS_CELLS = 4


class ScalarStep:
    """A step on scalars, in which small arrays are loose cells and tables stay in flat buffers.

    Leaves are numbered through the life first, and then through what lives share.
    """

    def __init__(self, step: StepFunction, shared: Any, life: Any) -> None:
        self.life = jax.tree.leaves(life)
        self.structure: Any = jax.tree.structure(life)
        self.leaves = self.life + jax.tree.leaves(shared)
        if any(jax.dtypes.issubdtype(x.dtype, jax.dtypes.extended) for x in self.leaves):
            raise UnsupportedError("keys in the state")
        if not all(leaf.size for leaf in self.leaves):  # on which XLA's one routine aborts
            raise UnsupportedError("an empty array")
        self._traced = jax.make_jaxpr(lambda life, shared: step(shared, life))(life, shared)
        self.tables = {i for i, leaf in enumerate(self.leaves) if leaf.size > _ALWAYS_CELLS}
        while not self._try_tables():
            pass

    def _try_tables(self) -> bool:
        """Trace the scalar form, or else give up one table that turns out to be used whole."""
        inputs = [
            jax.ShapeDtypeStruct((leaf.size,), leaf.dtype)
            if i in self.tables
            else [jax.ShapeDtypeStruct((), leaf.dtype)] * leaf.size
            for i, leaf in enumerate(self.leaves)
        ]
        try:
            jax.eval_shape(lambda *args: self(*args), inputs, np.uint32(0))
        except WholeArrayError as error:
            if error.source not in self.tables or self.leaves[error.source].size > MOST_CELLS:
                raise
            self.tables.remove(error.source)
            return False
        return True

    def __call__(
        self, inputs: list[Any], slot: Array, block: Array | None = None
    ) -> list[list[Any]]:
        """Return, for each leaf of the life, its new cells or the rows to write to it.

        Each input is a list of cells or a buffer. The life's tables are at `slot` in theirs, and
        the shared ones at `block`, if those buffers hold several.
        """
        values: list[Value] = []
        for i, (leaf, given) in enumerate(zip(self.leaves, inputs, strict=True)):
            if i in self.tables:
                place = slot if i < len(self.life) else block
                base = None if place is None else place * np.uint32(leaf.size)
                values.append(Table(i, leaf.shape, given, base))
            else:
                values.append(from_list(given, leaf.shape))
        results: list[list[Any]] = []
        for i, result in enumerate(scalarize.evaluate(self._traced, values)):
            if i not in self.tables:
                results.append(list(as_cells(result).flat))
            elif isinstance(result, Table) and result.source == i:
                results.append(result.rows())
            else:
                raise WholeArrayError(i)
        return results

    def load(self, i: int, buffer: Array, slot: Array) -> Any:
        """Return the input for one leaf of one life."""
        if i in self.tables:
            return buffer
        return [read_at(buffer, at[None]) for at in self.addresses(i, slot)]

    def in_place(
        self, life: list[Any], shared: list[Any], slot: Array, block: Array | None = None
    ) -> list[Any]:
        """Step one life, and write to its tables."""
        results = self([*life, *shared], slot, block)
        return [written(life[i], x) if i in self.tables else x for i, x in enumerate(results)]

    def store(self, i: int, buffer: Array, slot: Array, leaf: Any) -> Array:
        """Undo `load`."""
        return leaf if i in self.tables else written(buffer, [Row.in_slot(slot, leaf)])

    def addresses(self, i: int, slot: Array) -> list[Array]:
        """Return where the cells of a leaf lie in a buffer that holds many such."""
        size = self.leaves[i].size
        return [slot * np.uint32(size) + np.uint32(cell) for cell in range(size)]
