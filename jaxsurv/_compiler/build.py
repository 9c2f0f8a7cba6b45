"""Builds a program, and builds it again until all of the builder's optimistic choices hold."""

import contextlib
from collections.abc import Callable, Hashable

from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._compiler.primitives import control, indexing, random, reductions, shapes  # noqa: F401
from jaxsurv._compiler.program import Builder, Program, RebuildError, building
from jaxsurv._compiler.schedule import schedule

_UNROLLED = (64, 12, 4)  # sizes up to which arrays are unrolled; the first that fits is taken
_FITS, _LARGEST = 2500, 20_000  # sizes of a program


def build(write: Callable[[], None]) -> Program:
    """Return the program that a function writes, through `Buffer`, `when`, `walk` and the like."""
    for unrolled in _UNROLLED:
        if (program := _settled(write, unrolled)).size <= _FITS:
            break
    if program.size > _LARGEST:
        raise UnsupportedError(f"{program.size:,} scalar operations, of at most {_LARGEST:,}")
    return program


def _settled(write: Callable[[], None], unrolled: int) -> Program:
    copied: set[Hashable] = set()
    distrusted: set[str] = set()
    while True:
        builder, known = Builder(unrolled, copied, distrusted), len(distrusted)
        with building(builder), contextlib.suppress(RebuildError):
            write()
            if len(distrusted) == known:
                schedule(builder.kernel)
                return Program(builder.kernel, builder.group, builder.constants, builder.size)
