"""Builds a program, and builds it again until all of the builder's optimistic choices hold."""

import contextlib
from collections.abc import Callable, Hashable

from jaxsurv._compiler.primitives import (  # noqa: F401 (importing them registers their rules)
    control,
    indexing,
    products,
    random,
    reductions,
    shapes,
    sorting,
)
from jaxsurv._compiler.program import Builder, Program, RebuildError, TooLargeError, building
from jaxsurv._compiler.schedule import schedule

# Each try has the size up to which arrays are unrolled, and the size that the program may have.
_TRIES = ((64, 2500), (12, 3000), (4, 20_000))


def build(write: Callable[[], None]) -> Program:
    """Return the program that a function writes, through `Buffer`, `when`, `walk` and the like."""
    for sizes in _TRIES[:-1]:
        with contextlib.suppress(TooLargeError):
            return _settled(write, *sizes)
    return _settled(write, *_TRIES[-1])


def _settled(write: Callable[[], None], unrolled: int, largest: int) -> Program:
    copied: set[Hashable] = set()
    distrusted: set[str] = set()
    while True:
        builder, known = Builder(unrolled, largest, copied, distrusted), len(distrusted)
        with building(builder), contextlib.suppress(RebuildError):
            write()
            if len(distrusted) == known:
                schedule(builder.kernel)
                return Program(builder.kernel, builder.group, builder.constants, builder.size)
