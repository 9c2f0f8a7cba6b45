"""Rewrites a traced function so that every operation in it is on scalars."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from jaxsurv._compiler import indexing, threefry
from jaxsurv._compiler.values import (
    MOST_CELLS,
    Cells,
    Table,
    UnsupportedError,
    Value,
    as_cells,
    build,
    each,
    from_list,
    literal,
)

_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call")
_ELEMENTWISE = """abs add add_any and atan2 bitcast_convert_type cbrt ceil clamp clz
    convert_element_type copy cos div eq erf erf_inv erfc exp exp2 expm1 floor ge gt integer_pow
    is_finite le log log1p logistic lt max min mul ne neg nextafter not or population_count pow rem
    round rsqrt shift_left shift_right_arithmetic shift_right_logical sign sin sqrt square
    stop_gradient sub tan tanh xor""".split()  # noqa: SIM905
_REDUCTIONS = {
    "reduce_and": lax.bitwise_and,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_or": lax.bitwise_or,
    "reduce_prod": lax.mul,
    "reduce_sum": lax.add,
}
_RUNNING = {"cummax": lax.max, "cummin": lax.min, "cumprod": lax.mul, "cumsum": lax.add}
_ACCUMULATING = ("cumprod", "cumsum", "dot_general", "reduce_prod", "reduce_sum")
_SCATTERS: dict[str, Callable[[Array, Array], Array]] = {
    "scatter": lambda new, old: new,
    "scatter-add": lax.add,
    "scatter-max": lax.max,
    "scatter-min": lax.min,
    "scatter-mul": lax.mul,
}


def constant(value: np.ndarray) -> Value:
    """Return an array that all lives share."""
    if jnp.issubdtype(value.dtype, jnp.bool) or jnp.issubdtype(value.dtype, jnp.number):
        if value.size > MOST_CELLS:
            return Table(-1, value.shape, value.ravel(), None)
        return build(value.shape, lambda at: value[at])
    raise UnsupportedError(f"a constant of type {value.dtype}")


def evaluate(function: ClosedJaxpr, arguments: Sequence[Value]) -> list[Value]:
    """Run a traced function on values that have been taken apart into scalars.

    An operation that comes twice is done once, as when `act` and `learn` read the same row.
    """
    done: dict[Any, tuple[Any, Any]] = {}  # with the inputs, to keep their ids in use
    jaxpr = function.jaxpr
    if jaxpr.effects:
        raise UnsupportedError("side effects")
    known = dict(zip(jaxpr.invars, arguments, strict=True))
    known |= zip(jaxpr.constvars, map(constant, map(np.asarray, function.consts)), strict=True)

    def read(atom: Any) -> Value:
        return constant(literal(atom)) if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        inputs = [read(atom) for atom in equation.invars]
        sources = tuple(
            (atom.aval, literal(atom).tobytes()) if isinstance(atom, Literal) else id(value)
            for atom, value in zip(equation.invars, inputs, strict=True)
        )
        operation = equation.primitive, sources, tuple(equation.params.items())
        if operation not in done:
            done[operation] = inputs, _apply(equation, inputs)
        result = done[operation][1]
        results = result if isinstance(result, list) else [result]
        known |= zip(equation.outvars, results, strict=True)
    return [read(atom) for atom in jaxpr.outvars]


def _apply(equation: JaxprEqn, inputs: list[Any]) -> Any:
    """Apply one operation. Those handled here accept tables."""
    name, params = equation.primitive.name, equation.params
    out: Any = equation.outvars[0].aval if equation.outvars else None
    if name in _ACCUMULATING and jnp.issubdtype(out.dtype, jnp.floating) and out.dtype.itemsize < 4:
        raise UnsupportedError(f"{name} in {out.dtype}, which XLA works out in float32")
    match name:
        case _ if name in _CALLS:
            return evaluate(params.get("jaxpr") or params["call_jaxpr"], inputs)
        case "cond":
            branches = [evaluate(branch, inputs[1:]) for branch in params["branches"]]
            return [indexing.select(inputs[0], *cases) for cases in zip(*branches, strict=True)]
        case "select_n":
            return indexing.select(*inputs)
        case "dynamic_slice":
            return indexing.dynamic_slice(*inputs, slice_sizes=out.shape)
        case "dynamic_update_slice":
            return indexing.dynamic_update_slice(*inputs)
        case "gather":
            return indexing.gather(inputs[0], inputs[1], out, params)
        case _ if name in _SCATTERS and not (name == "scatter" and params["update_jaxpr"]):
            return indexing.scatter(_SCATTERS[name], inputs[0], inputs[1], inputs[2], params)
        case "reshape" if isinstance(inputs[0], Table) and params["dimensions"] is None:
            return replace(inputs[0], shape=out.shape)
        case "convert_element_type" if isinstance(inputs[0], Table):
            return inputs[0] if inputs[0].buffer.dtype == out.dtype else as_cells(inputs[0])
        case "broadcast_in_dim" if inputs[0].shape == ():
            return np.broadcast_to(inputs[0], out.shape)  # of any size, to select between tables
    cells = [as_cells(value) for value in inputs]
    if name in _ELEMENTWISE and np.broadcast_shapes(*(x.shape for x in cells)) == out.shape:
        if any(isinstance(x.flat[0], threefry.Key) for x in cells if x.size):
            raise UnsupportedError(f"{name} on keys")
        return each(functools.partial(equation.primitive.bind, **params), *cells)
    return _apply_to_cells(name, cells, out, params)


def _apply_to_cells(name: str, cells: list[Cells], out: Any, params: dict[str, Any]) -> Any:
    x: Any = cells[0] if cells else None
    match name:
        case "iota":
            return build(out.shape, lambda at: out.dtype.type(at[params["dimension"]]))
        case "broadcast_in_dim":
            new_axes = set(range(out.ndim)) - set(params["broadcast_dimensions"])
            return np.broadcast_to(np.expand_dims(x, tuple(new_axes)), out.shape)
        case "reshape" | "squeeze" if name == "squeeze" or params["dimensions"] is None:
            return x.reshape(out.shape)
        case "transpose":
            return x.transpose(params["permutation"])
        case "rev":
            return np.flip(x, params["dimensions"])
        case "slice":
            strides = params["strides"] or [1] * x.ndim
            return x[*map(slice, params["start_indices"], params["limit_indices"], strides), ...]
        case "concatenate":
            return np.concatenate(cells, params["dimension"])
        case "stack":
            return np.stack(cells, params["axis"])
        case "unstack":
            return [part.squeeze(params["axis"]) for part in _cut_up(x, 1, params["axis"])]
        case "split":
            return _cut_up(x, params["sizes"], params["axis"])
        case _ if name in _REDUCTIONS:
            empty = out.dtype.type(name in ("reduce_and", "reduce_prod"))
            fold = functools.partial(_in_pairs, _REDUCTIONS[name])
            return _along(x, params["axes"], lambda row: fold(row) if row else empty)
        case "argmax" | "argmin":
            better = lax.gt if name == "argmax" else lax.lt
            return _along(x, params["axes"], functools.partial(_first_best, better, out.dtype))
        case _ if name in _RUNNING and not params["reverse"]:
            rows = np.moveaxis(x, params["axis"], -1)
            totals = (
                itertools.accumulate(rows[at], _RUNNING[name]) for at in np.ndindex(rows.shape[:-1])
            )
            return np.moveaxis(from_list(itertools.chain(*totals), rows.shape), -1, params["axis"])
        case "dot_general" if x.ndim == cells[1].ndim == 1 and not out.shape:
            terms = each(lambda a, b: a.astype(out.dtype) * b.astype(out.dtype), *cells)
            return _along(terms, (0,), functools.partial(functools.reduce, jnp.add))
        case "random_wrap":
            return threefry.wrap(x, params["impl"])
        case "random_unwrap":
            return threefry.unwrap(x)
        case "random_split":
            return threefry.split(x, params["shape"])
        case "random_fold_in":
            return threefry.fold_in(x, cells[1])
        case "random_bits" if params.get("order") is None:
            streams = params.get("num_streams", 1)
            return threefry.bits(x, params["bit_width"], params["shape"], streams)
    raise UnsupportedError(f"the operation {name}")


def _in_pairs(combine: Callable[[Array, Array], Array], row: list[Array]) -> Array:
    """Reduce as a tree, whose branches a core can work on at the same time."""
    half = len(row) // 2
    return (
        combine(_in_pairs(combine, row[:half]), _in_pairs(combine, row[half:])) if half else row[0]
    )


def _cut_up(cells: Cells, sizes: Any, axis: int) -> list[Cells]:
    lengths = [1] * cells.shape[axis] if sizes == 1 else sizes
    return np.split(cells, np.cumsum(lengths)[:-1], axis)


def _along(cells: Cells, axes: Sequence[int], reduce: Callable[[list[Array]], Any]) -> Cells:
    rows: Any = np.moveaxis(cells, axes, range(-len(axes), 0))
    return build(rows.shape[: cells.ndim - len(axes)], lambda at: reduce(list(rows[*at, ...].flat)))


def _first_best(better: Callable[[Array, Array], Array], dtype: Any, row: list[Array]) -> Array:
    best, index = row[0], dtype.type(0)
    for position, value in enumerate(row[1:], 1):
        is_first_nan = lax.ne(value, value) & lax.eq(best, best)
        wins = better(value, best) | is_first_nan
        best, index = lax.select(wins, value, best), lax.select(wins, dtype.type(position), index)
    return index
