"""Frozen dataclasses that are pytrees: numbers are leaves, and sizes are static."""

import dataclasses
from collections.abc import Callable
from typing import Any, dataclass_transform

import jax
import jax.numpy as jnp

from jaxsurv._core import built_in, checks

# Saved settings name their classes, and are rebuilt only from those already defined.
CLASSES: dict[str, type] = {}


def static(default: Any = dataclasses.MISSING) -> Any:
    """Mark a field as part of the compiled program, as `int`, `bool` and `str` fields are.

    Args:
        default: The field's default value, if it has one.

    Returns:
        A dataclass field.

    >>> @js.pytree
    ... class Network:
    ...     layers: tuple = js.static((32, 32))
    >>> jax.tree.leaves(Network())
    []
    """
    return dataclasses.field(default=default, metadata={"static": True})


def class_name(cls: type) -> str:
    """Name a class. Ours go by their public name, which stays when files move."""
    module = ".".join(cls.__module__.split(".")[:2])
    return f"{module if module.startswith('jaxsurv.') else cls.__module__}.{cls.__qualname__}"


def assign(instance: Any, **fields: Any) -> None:
    """Store checked values in a frozen instance, from its `__post_init__`."""
    vars(instance).update(fields)


def as_vector(tree: Any) -> jax.Array:
    """Return all the numbers of a pytree in one row of float32."""
    return jnp.concatenate([jnp.asarray(x, jnp.float32).ravel() for x in jax.tree.leaves(tree)])


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be text, got {value!r}")
    return str(value)


_CASTS: dict[str, Callable[[str, Any], Any]] = {
    "float": checks.real,
    "int": checks.integer,
    "bool": checks.flag,
    "str": _text,
}


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def pytree[T](cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass and a pytree, as agents and environments have to be.

    Fields annotated `int`, `bool` or `str`, or marked `static()`, are compiled in. All others are
    leaves, which can change without a new compilation. `__post_init__` runs when a user builds an
    instance, and not when JAX does.

    Args:
        cls: A class with annotated fields.

    Returns:
        The same class.

    >>> @js.pytree
    ... class Softmax:
    ...     temperature: float = 1.0
    >>> jax.tree.leaves(Softmax(temperature=2))
    [2.0]
    """
    own_checks = getattr(cls, "__post_init__", lambda self: None)

    def cast_and_check(self: T) -> None:
        for name, kind in kinds.items():
            if kind in _CASTS:
                assign(self, **{name: _CASTS[kind](name, getattr(self, name))})
        own_checks(self)

    cls.__post_init__ = cast_and_check  # type: ignore[attr-defined]
    fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
    kinds = {field.name: str(getattr(field.type, "__name__", field.type)) for field in fields}
    marked = {field.name for field in fields if field.metadata.get("static")}
    fixed = [name for name in kinds if name in marked or kinds[name] in ("int", "bool", "str")]
    free = [name for name in kinds if name not in fixed]

    def flatten(self: T) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(self, x) for x in free], tuple([getattr(self, x) for x in fixed])

    def flatten_with_keys(self: T) -> tuple[Any, tuple[Any, ...]]:
        children, constants = flatten(self)
        return zip(map(jax.tree_util.GetAttrKey, free), children, strict=True), constants

    def unflatten(constants: tuple[Any, ...], children: Any) -> T:
        instance = object.__new__(cls)
        assign(instance, **dict(zip(fixed + free, (*constants, *children), strict=True)))
        return instance

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
    CLASSES[class_name(cls)] = cls
    built_in.register(cls)
    return cls
