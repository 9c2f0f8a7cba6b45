"""Walks a traced function, and builds its scalar form one equation at a time."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from jaxsurv._compiler import arrays
from jaxsurv._compiler.arrays import Array, Index
from jaxsurv._compiler.decompositions import DECOMPOSITIONS
from jaxsurv._compiler.instructions import OPERATIONS, UnsupportedError
from jaxsurv._compiler.program import current
from jaxsurv._compiler.rules import KEY, RULES, Call, storage_dtype
from jaxsurv._compiler.scalars import Scalar, apply, constant


def as_numpy(value: jax.Array | np.ndarray) -> np.ndarray:
    """Return an array as the scalar form holds it."""
    if storage_dtype(value.dtype) == value.dtype:
        return np.asarray(value)
    words = np.asarray(jax.random.key_data(value), KEY)
    return np.asarray(words[..., 0] << np.uint64(32) | words[..., 1])


def equations_in(function: ClosedJaxpr | Jaxpr) -> Iterator[JaxprEqn]:
    """Yield a traced function's equations, and those of the functions inside them."""
    for equation in getattr(function, "jaxpr", function).eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations_in(inner)


def without_dead_code(function: ClosedJaxpr) -> ClosedJaxpr:
    """Drop the equations that no result needs, which may have no scalar form."""
    jaxpr, _ = dce_jaxpr(function.jaxpr, [True] * len(function.out_avals), instantiate=True)
    return ClosedJaxpr(jaxpr, function.consts)


def walk(function: ClosedJaxpr | Jaxpr, arguments: Sequence[Array]) -> list[Array]:
    """Apply a traced function to arrays of the scalar form."""
    jaxpr = getattr(function, "jaxpr", function)
    if jaxpr.effects:
        raise UnsupportedError("a side effect, such as a callback or a print")
    constants = [arrays.from_numpy(as_numpy(x)) for x in getattr(function, "consts", ())]
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(atom: Literal | Var) -> Array:
        if not isinstance(atom, Literal):
            return known[atom]
        return arrays.from_numpy(np.asarray(atom.val, storage_dtype(atom.aval.dtype)))  # type: ignore[attr-defined]

    for equation in jaxpr.eqns:
        if equation.outvars:
            operands = [read(atom) for atom in equation.invars]
            call = Call(equation, operands)
            result = RULES.get(call.name, elementwise)(call, *operands)
            results = result if isinstance(result, list) else [result]
            known.update(zip(equation.outvars, results, strict=True))
            current().check_size()
    return [read(atom) for atom in jaxpr.outvars]


def expand(call: Call, definition: Callable[..., object], operands: Sequence[Array]) -> list[Array]:
    """Apply a JAX function that computes a primitive from simpler ones."""
    types: list[Any] = [atom.aval for atom in call.equation.invars]
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in types]
    return walk(jax.make_jaxpr(definition)(*shapes), operands)


def elementwise(call: Call, *operands: Array) -> Array:
    """The rule for a primitive that has a decomposition or an instruction."""
    if call.name in DECOMPOSITIONS:
        function = DECOMPOSITIONS[call.name]
        params = {name: call.params[name] for name in _keywords(function)}
        return mapped(call, functools.partial(function, **params), *operands)
    if call.name in OPERATIONS:
        return mapped(call, functools.partial(apply, call.name), *operands)
    raise UnsupportedError(f"the operation {call.name}")


def mapped(call: Call, function: Callable[..., Scalar], *operands: Array) -> Array:
    """Apply a function of scalars to each element, with broadcasting."""

    def element_of(operand: Array, index: Index) -> Scalar:
        lengths = zip(index, operand.shape, strict=False)
        return operand.at(tuple(i if length > 1 else constant(0) for i, length in lengths))

    return call.result(
        lambda index: function(*(element_of(x, index) for x in operands)), aligned=True
    )


@functools.cache
def _keywords(function: Callable[..., Scalar]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]
