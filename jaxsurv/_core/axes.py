"""Reads tables by state and action. Those from xarray or pandas may name their axes."""

import re
from typing import Any

import numpy as np

from jaxsurv._core import checks

_STATE, _ACTION, _LAST = range(3)
_WORDS = {  # the first match counts, so that "next_state" is not taken for "state"
    _LAST: r"next|new|to|succ\w*|dest\w*|target|prime|sp|s2|s'|state'|outcomes?|features?",
    _ACTION: r"a|acts?|actions?|arms?|controls?|moves?",
    _STATE: r"s|states?|from|source|origin|current|obs|observations?",
}


def by_state(name: str, table: Any, finite: bool = True) -> np.ndarray:
    """Return a table of numbers with its axes in the order state, action, next state."""
    if hasattr(table, "columns"):
        names = [table.index.name, table.columns.name]
    else:
        names = list(getattr(table, "dims", ()))
    values = checks.array(name, table, finite)
    if len(names) < 2:
        return values
    order = _order(name, names)
    if values.ndim == 3:
        _check_same_labels(name, table, names[order[0]], names[order[2]])
    return values.transpose(order)


def without_padding(table: np.ndarray) -> np.ndarray:
    """Cut off the NaNs that fill a table up to the size of a result's largest world."""
    known = np.argwhere(~np.isnan(table))
    return table[tuple(map(slice, known.max(axis=0) + 1))] if len(known) else table


def _role(axis: Any) -> int | None:
    words = re.split(r"[_ -]|(?<=[a-z])(?=[A-Z])", str(axis))
    matches = (
        role
        for role, pattern in _WORDS.items()
        if any(re.fullmatch(pattern, word.lower()) for word in words)
    )
    return next(matches, None)


def _order(name: str, names: list[Any]) -> list[int]:
    """Axes whose names say nothing take the roles that are left, in order."""
    roles = [_role(axis) for axis in names]
    if roles.count(_STATE) == 2 and _LAST not in roles:  # as in "state_0" and "state_1"
        roles[len(roles) - 1 - roles[::-1].index(_STATE)] = _LAST
    named = [role for role in roles if role is not None]
    if len(set(named)) < len(named):
        raise ValueError(f"the axes of {name} are ambiguous, {names}: pass a NumPy array")
    left = (role for role in range(len(names)) if role not in named)
    return np.argsort([next(left) if role is None else role for role in roles]).tolist()


def _check_same_labels(name: str, table: Any, first: str, last: str) -> None:
    states, successors = table[first].values.tolist(), table[last].values.tolist()
    if states != successors and set(states) == set(successors):
        raise ValueError(f"{name} lists the states of {first!r} and {last!r} in different orders")
