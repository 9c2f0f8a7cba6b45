"""The options of JAX that a `with` block sets for the calling thread alone."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import jax

from jaxsurv._core.built_in import standard_promotion


class JaxOptions(NamedTuple):
    """Each field has the name of JAX's context manager for it."""

    enable_x64: bool
    threefry_partitionable: bool
    default_prng_impl: str
    default_matmul_precision: str | None
    disable_jit: bool
    debug_nans: bool
    debug_infs: bool

    @classmethod
    def current(cls) -> JaxOptions:
        return cls(*(getattr(jax.config, f"jax_{name}") for name in cls._fields))

    @property
    def debugging(self) -> bool:
        return self.disable_jit or self.debug_nans or self.debug_infs

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Set these options in a worker thread."""
        with standard_promotion(), contextlib.ExitStack() as stack:
            for name, value in self._asdict().items():
                stack.enter_context(getattr(jax, name)(value))
            yield
