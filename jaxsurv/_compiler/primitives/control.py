"""Calls, branches and loops. A lane that does not take part in a turn or a branch is masked."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import jaxpr_as_fun

from jaxsurv._compiler import arrays, walker
from jaxsurv._compiler.arrays import Array, Table
from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._compiler.program import Buffer, Kind, current, loop, repeat, temporary, when
from jaxsurv._compiler.rules import Call, rule, storage_dtype
from jaxsurv._compiler.scalars import Scalar, constant


@rule("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "custom_vmap_call", "remat2")
def inline(call: Call, *operands: Array) -> list[Array]:
    (function,) = (call.params[x] for x in ("jaxpr", "call_jaxpr", "call") if x in call.params)
    return walker.walk(function, operands)


@rule("call_hi_primitive")
def high_level(call: Call, *operands: Array) -> list[Array]:
    """JAX keeps some functions, such as `searchsorted`, as one equation."""
    definition = functools.partial(call.equation.primitive.to_lojax, **call.params)
    return walker.expand(call, definition, operands)


def _read_all(call: Call, buffers: Sequence[Buffer]) -> list[Array]:
    return [arrays.read(x, result.shape) for x, result in zip(buffers, call.results, strict=False)]


def _carried(call: Call, values: Sequence[Array]) -> list[Buffer]:
    return [arrays.taken(x, (id(call.equation), i)) for i, x in enumerate(values)]


@rule("platform_index")
def platform(call: Call) -> Array:
    """A kernel's branches and loops are like a CPU's on any device."""
    fitting = [i for i, names in enumerate(call.params["platforms"]) if not names or "cpu" in names]
    if not fitting:
        raise UnsupportedError("code for other platforms only")
    return arrays.of(constant(fitting[0]))


@rule("cond")
def branch(call: Call, which: Array, *operands: Array) -> list[Array]:
    builder, branches = current(), call.params["branches"]
    if (known := which.at().value) is not None:
        return walker.walk(branches[int(known)], operands)
    before, after = builder.overwritten, dict(builder.overwritten)
    buffers: list[Buffer] = []
    # The shortest goes first: where it leaves a table as it is, the others update that in place.
    lengths = [len(list(walker.equations_in(function))) for function in branches]
    for number in sorted(range(len(branches)), key=lengths.__getitem__):
        builder.overwritten = dict(before)
        with when(which.at().eq(number)):
            results = walker.walk(branches[number], operands)
            for i, x in list(enumerate(results))[len(buffers) :]:
                place = id(call.equation), i
                if (
                    isinstance(x, Table)
                    and arrays.can_overwrite(x, place)
                    and x.buffer not in buffers
                ):
                    buffers.append(x.buffer)
                    after[x.version] = place
                else:
                    buffers.append(arrays.buffer_for(x))
            arrays.assign(buffers, results)
        after |= builder.overwritten
    builder.overwritten = after
    return _read_all(call, buffers)


@rule("while")
def while_loop(call: Call, *operands: Array) -> list[Array]:
    tested, used = call.params["cond_nconsts"], call.params["body_nconsts"]
    if call.params["cond_jaxpr"].out_avals[0].shape:
        return walker.expand(call, functools.partial(_while_any, **call.params), operands)
    for_test, for_body = operands[:tested], operands[tested : tested + used]
    buffers = _carried(call, operands[tested + used :])

    def goes_on() -> Scalar:
        values = _read_all(call, buffers)
        for value in values:
            if isinstance(value, Table):
                value.version.owner = None  # the test may not change it
        return walker.walk(call.params["cond_jaxpr"], [*for_test, *values])[0].at()

    with when(goes_on()), loop() as region:
        values = [*for_body, *_read_all(call, buffers)]
        arrays.assign(buffers, walker.walk(call.params["body_jaxpr"], values))
        region.condition = goes_on()
    return _read_all(call, buffers)


def _while_any(*operands: jax.Array, **params: Any) -> list[jax.Array]:
    """Under `vmap` a loop's test is an array. It goes on while any is true, and only there."""
    tested, used = params["cond_nconsts"], params["body_nconsts"]
    test = functools.partial(jaxpr_as_fun(params["cond_jaxpr"]), *operands[:tested])
    body = functools.partial(jaxpr_as_fun(params["body_jaxpr"]), *operands[tested : tested + used])

    def turn(values: list[jax.Array]) -> list[jax.Array]:
        (holds,), pairs = test(*values), zip(body(*values), values, strict=True)
        return [jnp.where(holds.T, new.T, old.T).T for new, old in pairs]

    return lax.while_loop(lambda x: test(*x)[0].any(), turn, list(operands[tested + used :]))


@rule("scan")
def scan(call: Call, *operands: Array) -> list[Array]:
    body, length = call.params["jaxpr"], call.params["length"]
    # What is scanned or stacked has one more axis outside the body than inside.
    scanned = sum(
        map(operator.ne, (x.shape for x in operands), (x.shape for x in body.in_avals), strict=True)
    )
    carried = sum(x.shape == y.shape for x, y in zip(call.results, body.out_avals, strict=True))
    shared = len(operands) - scanned - carried
    buffers = _carried(call, operands[shared : shared + carried])
    stacked = [
        temporary(storage_dtype(x.dtype), x.size, Kind.PRIVATE) for x in call.results[carried:]
    ]

    def turn(i: Scalar) -> None:
        def row_of(x: Array) -> Array:
            return arrays.computed(x.shape[1:], x.dtype, lambda at: x.at((i, *at)), [x])

        rows = map(row_of, operands[shared + carried :])
        results = walker.walk(body, [*operands[:shared], *_read_all(call, buffers), *rows])
        for buffer, row in zip(stacked, results[carried:], strict=True):
            arrays.fill(buffer, row, start=i * row.size)
        arrays.assign(buffers, results[:carried])

    if length:
        with repeat(length) as counter:
            turn(length - 1 - counter if call.params["reverse"] else counter)
    return _read_all(call, buffers + stacked)
