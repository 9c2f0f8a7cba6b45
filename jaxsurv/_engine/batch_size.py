"""How many lives the `jax` back end steps together."""

from jax.extend.core import jaxprs_in_params

from jaxsurv._compiler.walker import equations_in
from jaxsurv._core.integers import power_of_two
from jaxsurv._engine.tracing import TracedLife, size_in_bytes, size_of

_CACHE_BYTES, _LARGE_BYTES = 2**20, 2**22
_LOOP_NUMBERS = 2**14  # in one operation, to outweigh the cost of starting it
_ARITHMETIC = ("add", "sub", "mul", "div", "max", "min", "dot_general")  # unlike writes to a table


def lanes_for(life: TracedLife, on_cpu: bool) -> int:
    """On a CPU a batch should stay in the cache. In a `while_loop` it waits for its slowest life,
    so it has just enough lives to fill the loop's operations.
    """
    life_bytes = size_in_bytes(life.state)
    if not on_cpu:
        return power_of_two(2**28 / life_bytes, 1, 512)
    lanes = power_of_two(
        _LARGE_BYTES / life_bytes, 1, power_of_two(_CACHE_BYTES / life_bytes, 8, 256)
    )
    loops = [x for x in equations_in(life.step.jaxpr) if x.primitive.name == "while"]
    looped = [
        size_of(equation.outvars[0])
        for loop in loops
        for part in jaxprs_in_params(loop.params)
        for equation in equations_in(part)
        if equation.primitive.name in _ARITHMETIC
    ]
    return power_of_two(_LOOP_NUMBERS / max([1, *looped]), 1, lanes)
