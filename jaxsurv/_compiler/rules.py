"""The register of rules, each of which gives one of JAX's primitives its scalar form."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn

from jaxsurv._compiler import arrays
from jaxsurv._compiler.arrays import Array, Element, Shape
from jaxsurv._compiler.instructions import UnsupportedError

KEY = np.dtype(np.uint64)  # a random key's two words


def storage_dtype(dtype: Any) -> np.dtype:
    """Return the dtype in which the scalar form holds one of JAX's."""
    if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key) and dtype.name == "key<fry>":
        return KEY
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biuf" or dtype.char == "e":
        raise UnsupportedError(f"numbers of type {dtype}")
    return dtype


class Call:
    """One use of a primitive: its parameters, and the shape and dtype of its first result."""

    def __init__(self, equation: JaxprEqn, operands: list[Array]) -> None:
        self.equation, self.name, self.params = equation, equation.primitive.name, equation.params
        self.results: list[Any] = [variable.aval for variable in equation.outvars]
        self.shape: tuple[int, ...] = self.results[0].shape
        self.dtype = [storage_dtype(result.dtype) for result in self.results][0]  # noqa: RUF015
        self._operands = operands

    def result(self, element: Element, shape: Shape | None = None, aligned: bool = False) -> Array:
        """Return the result that has this element at each index. See `arrays.computed`."""
        shape = self.shape if shape is None else shape
        return arrays.computed(shape, self.dtype, element, self._operands, aligned)


RULES: dict[str, Callable[..., Array | list[Array]]] = {}


def rule[Rule: Callable[..., Array | list[Array]]](*primitives: str) -> Callable[[Rule], Rule]:
    """Register a function that takes a `Call` and an `Array` for each operand."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return register
