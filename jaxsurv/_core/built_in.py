"""Tells our own agents and worlds from users' code, which may change between two calls.

JAX keeps the trace of a jitted function for ever. That is right for our code alone: a user's may
read a global that has changed, or have had a method replaced, as happens all day in a notebook.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import jax

_TRACED_METHODS = (
    "prepare",
    "reset",
    "step",
    "init",
    "act",
    "learn",
    "measures",
    "curves",
    "tables",
)
_as_defined: dict[type, list[dict[str, Any]]] = {}


def register(cls: type) -> None:
    """If a class is ours, give it standard promotion, and note its methods as they are now."""
    if not _is_ours(cls):
        return
    for name in _TRACED_METHODS:
        if hasattr(cls, name):
            setattr(cls, name, standard_promotion()(getattr(cls, name)))
    _as_defined[cls] = _members(cls)


def is_built_in(tree: Any) -> bool:
    """Tell whether a pytree holds no class and no function of a user's."""
    return _is_built_in(jax.tree.structure(tree))


def jit_for[F: Callable[..., Any]](tree: Any, function: F, **options: Any) -> F:
    """Return a jitted function that is traced anew if `tree` holds any code of a user's."""
    if is_built_in(tree):
        return _jitted_once(function, **options)
    return jax.jit(functools.partial(function), **options)  # type: ignore[return-value]


@contextlib.contextmanager
def standard_promotion() -> Iterator[None]:
    """Keep a user's strict rules for mixing ranks and dtypes away from our own arithmetic."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


_jitted_once: Callable[..., Any] = functools.cache(jax.jit)


def _is_ours(code: type | FunctionType) -> bool:
    return (code.__module__ or "").startswith("jaxsurv.")


def _members(cls: type) -> list[dict[str, Any]]:
    return [
        {name: member for name, member in vars(base).items() if not name.startswith("__")}
        for base in cls.__mro__[:-1]
    ]


def _is_built_in(structure: Any) -> bool:
    if structure.node_data() is None:
        return True
    kind, static = structure.node_data()
    if kind in _as_defined:
        known = _as_defined[kind] == _members(kind)
    else:
        known = kind in (tuple, list, dict, type(None), jax.tree_util.Partial) or _is_ours(kind)
    return known and _is_plain(static) and all(map(_is_built_in, structure.children()))


def _is_plain(static: Any) -> bool:
    if isinstance(static, tuple | list):
        return all(map(_is_plain, static))
    if isinstance(static, FunctionType):
        return _is_ours(static)
    is_data = _is_ours(type(static)) and not callable(static)
    return is_data or isinstance(static, int | float | str | None)
