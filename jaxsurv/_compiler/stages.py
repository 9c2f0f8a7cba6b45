"""Cuts a scalar step into stages, each of which XLA compiles to one loop over the lanes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var

from jaxsurv._compiler import memory
from jaxsurv._compiler.codegen import stored
from jaxsurv._compiler.values import literal

_LONGEST_LOOP = 60  # operations; a longer chain leaves the core waiting on its own results
_MOST_TERMS = 8  # of an address: a base, and one for each axis
_WORTH_STORING = 3  # operations saved, above which a store and a load are cheaper


def _inputs(equation: JaxprEqn) -> list[Var]:
    return [atom for atom in equation.invars if not isinstance(atom, Literal)]


def _is_read(equation: JaxprEqn) -> bool:
    return equation.primitive.name == "gather"


def _changes_type(equation: JaxprEqn) -> bool:
    """Tell where a stage ends, such as hashing, so that nothing else of it has to be stored."""
    return equation.primitive.name == "convert_element_type"


def _loops(function: ClosedJaxpr, ends: set[Var]) -> dict[Var, set[Var]]:
    """Return the loops that use each needed value, if reads, shared values and `ends` end one."""
    results = [atom for atom in function.jaxpr.outvars if not isinstance(atom, Literal)]
    loops = {result: {result} for result in results}
    for equation in reversed(function.jaxpr.eqns):
        (value,) = equation.outvars
        if value in loops:
            ends_one = len(loops[value]) > 1 or _is_read(equation) or value in ends
            for source in _inputs(equation):
                loops.setdefault(source, set()).update({value} if ends_one else loops[value])
    return loops


def _worth_storing(equations: Sequence[JaxprEqn], loops: dict[Var, set[Var]]) -> set[Var]:
    keep: set[Var] = set()
    work: dict[Var, set[Var]] = {}  # what recomputing each value would take
    for equation in equations:
        (value,) = equation.outvars
        work[value] = {value}.union(*(work.get(source, ()) for source in _inputs(equation)))
        saved = len(work[value]) * (len(loops[value]) - 1)
        narrows = len(work[value]) > _LONGEST_LOOP and _changes_type(equation)
        if _is_read(equation) or saved > _WORTH_STORING or narrows:
            keep.add(value)
            del work[value]
    return keep


def _plan(function: ClosedJaxpr) -> tuple[list[JaxprEqn], set[Var]]:
    """Return the operations that the results need, and the values that are worth storing."""
    loops = _loops(function, set())
    needed = [equation for equation in function.jaxpr.eqns if equation.outvars[0] in loops]
    # Cutting a long loop makes its parts share values, so look a second time.
    return needed, _worth_storing(needed, _loops(function, _worth_storing(needed, loops)))


def _rows(equations: Sequence[JaxprEqn]) -> dict[Var, list[Var]]:
    """Group the reads into rows of cells that follow each other in memory, named by the first."""
    addresses: dict[Var, tuple[tuple[Var, ...], int]] = {}  # as a sum of values and a number
    ends: dict[Any, list[Var]] = {}  # each row, by the address after it

    def address(atom: Any) -> tuple[tuple[Var, ...], int]:
        if isinstance(atom, Literal):
            return (), int(atom.val)
        return addresses.get(atom, ((atom,), 0))

    rows = {}
    for equation in equations:
        (value,), name = equation.outvars, equation.primitive.name
        if name in ("add", "broadcast_in_dim") and getattr(value.aval, "dtype", 0) == np.uint32:
            terms, numbers = zip(*map(address, equation.invars), strict=True)
            if sum(map(len, terms)) <= _MOST_TERMS:
                addresses[value] = sum(terms, ()), sum(numbers)
        elif _is_read(equation):
            buffer, (terms, number) = equation.invars[0], address(equation.invars[1])
            row = ends[buffer, terms, number + 1] = [*ends.pop((buffer, terms, number), []), value]
            rows[row[0]] = row
    return rows


def run_storing(
    function: ClosedJaxpr, arguments: Sequence[Array], cached: Sequence[Array]
) -> tuple[list[Array], list[Array]]:
    """Run a scalar program, storing shared values. Return its results, and all that it read.

    `cached` are those of the arguments whose reads are expected to hit the cache.
    """
    needed, keep = _plan(function)
    known: dict[Any, Any] = dict(zip(function.jaxpr.invars, arguments, strict=True))
    known |= zip(function.jaxpr.constvars, function.consts, strict=True)
    rows, reads = _rows(needed), []

    def value_of(atom: Any) -> Any:
        return literal(atom) if isinstance(atom, Literal) else known[atom]

    for equation in needed:
        (value,), inputs = equation.outvars, [value_of(atom) for atom in equation.invars]
        if not _is_read(equation):
            result = equation.primitive.bind(*inputs, **equation.params)
            known[value] = stored(result) if value in keep else result
        elif value in rows:
            buffer, at = inputs
            cells = memory.read_row(buffer, at, len(rows[value]), any(buffer is x for x in cached))
            known |= zip(rows[value], cells, strict=True)
            reads += cells
    return [value_of(atom) for atom in function.jaxpr.outvars], reads
