"""A cache key for what a traced function computes."""

import functools
import hashlib
from collections.abc import Hashable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from jaxsurv._life.streams import is_key

# Rules for differentiating and batching. They are new objects in each trace, and change no value.
_RULES = {"jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees", "rule", "policy"}


class Fingerprint(NamedTuple):
    digest: str
    opaque: tuple[Hashable, ...]  # such as callbacks, which can only be compared as objects


_known: WeakKeyDictionary[ClosedJaxpr | Jaxpr, Fingerprint] = WeakKeyDictionary()
_spelled = functools.lru_cache(maxsize=1024)(str)  # a trace has few types, and `str` is slow


def fingerprint(function: ClosedJaxpr | Jaxpr) -> Fingerprint:
    """Return a value that is equal for two traces only if they have the same operations."""
    if function not in _known:
        _known[function] = _computed(function)
    return _known[function]


def digest_of(array: Any) -> str:
    """Return a hash of an array's contents."""
    if isinstance(array, jax.Array) and is_key(array):
        array = jax.random.key_data(array)
    return hashlib.sha256(np.asarray(array).tobytes()).hexdigest()


def _computed(function: ClosedJaxpr | Jaxpr) -> Fingerprint:
    jaxpr = getattr(function, "jaxpr", function)
    opaque: list[Hashable] = []
    numbers: dict[Any, int] = {}

    def variable(atom: Any) -> Any:
        if isinstance(atom, Literal):
            return digest_of(atom.val), _spelled(atom.aval)
        if atom in numbers:
            return numbers[atom]
        numbers[atom] = len(numbers)
        return _spelled(atom.aval)

    def parameter(value: Any) -> Any:
        if isinstance(value, ClosedJaxpr | Jaxpr):
            opaque.extend(fingerprint(value).opaque)
            return fingerprint(value).digest
        if isinstance(value, tuple | list):
            return [parameter(item) for item in value]
        if isinstance(value, np.ndarray | jax.Array):
            return digest_of(value), value.shape, value.dtype
        if callable(value) or " at 0x" in (text := repr(value)):
            opaque.append(value if isinstance(value, Hashable) else object())
            return None
        return text

    lines: list[Any] = [
        [digest_of(constant) for constant in getattr(function, "consts", ())],
        [variable(atom) for atom in (*jaxpr.constvars, *jaxpr.invars)],
    ]
    for equation in jaxpr.eqns:
        lines += [
            equation.primitive.name,
            {name: parameter(x) for name, x in equation.params.items() if name not in _RULES},
            [variable(atom) for atom in (*equation.invars, *equation.outvars)],
        ]
    lines.append([variable(atom) for atom in jaxpr.outvars])
    return Fingerprint(hashlib.sha256(repr(lines).encode()).hexdigest(), tuple(opaque))
