"""Reads a policy that is given as a table."""

import dataclasses
from typing import Any

import numpy as np

from jaxsurv._core import axes, checks


def checked_policy(policy: Any) -> np.ndarray:
    """Return an action for each state, [S], or the chances of the actions, [S, A]."""
    if dataclasses.is_dataclass(policy):  # the agent that follows one
        policy = getattr(policy, "policy", policy)
    table = axes.by_state("policy", policy)
    if table.ndim == 1:
        is_action = (table >= 0) & (table < 2**30) & (table == table.round())
        checks.require("policy", table, is_action, "must be the number of an action")
        return table.astype(np.int32)
    if table.ndim != 2:
        raise ValueError(f"policy must have the shape [S] or [S, A], got {list(table.shape)}")
    table = checks.distributions("policy", table)
    return table / table.sum(axis=1, keepdims=True)
