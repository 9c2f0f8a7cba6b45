"""Reads an MDP that comes as one matrix for each action, dense or from scipy.sparse."""

from typing import Any

import numpy as np
import scipy

from jaxsurv._core import checks

_MOST_OUTCOMES = 2**29  # once every row is as long as the fullest


def has_sparse(value: Any) -> bool:
    """Tell whether a value is a sparse matrix, or a list that holds one."""
    is_list = isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object)
    return any(hasattr(x, "tocsr") for x in (value if is_list and np.iterable(value) else [value]))


def as_matrices(name: str, matrices: Any) -> list[Any]:
    """Return one square matrix in compressed rows for each action."""
    if hasattr(matrices, "tocsr") and matrices.ndim == 2:
        raise ValueError(
            f"{name} is one sparse matrix, whose rows may be ordered by state or by action: "
            "pass a list with one [S, S] matrix for each action"
        )
    listed = checks.items(name, matrices, "a list with one [S, S] matrix for each action")
    if not listed:
        raise ValueError(f"{name} must have a matrix for at least one action")
    result: list[Any] = []
    for action, matrix in enumerate(listed):
        own = f"{name}[{action}]"
        matrix = matrix if hasattr(matrix, "tocsr") else checks.array(own, matrix)
        states = (result[0].shape if result else matrix.shape)[:1]
        checks.shape(own, matrix, states * 2 or (1, 1))
        result.append(scipy.sparse.csr_array(matrix, dtype=float, copy=True))
        result[-1].sum_duplicates()
        result[-1].eliminate_zeros()
    return result


def outcomes_of(matrices: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the entries of each row, and their columns, both [S, A, K]."""
    counts = np.array([np.diff(matrix.indptr) for matrix in matrices])
    shape = *counts.T.shape, max(1, int(counts.max()))
    if np.prod(shape) > _MOST_OUTCOMES:
        raise ValueError(
            f"transitions has a row of {shape[2]:,} outcomes, and states x actions x the longest "
            f"row may be at most {_MOST_OUTCOMES:,}"
        )
    chances, successors = np.zeros(shape), np.zeros(shape, np.int32)
    for action, matrix in enumerate(matrices):
        filled = np.arange(shape[2]) < counts[action][:, None]
        chances[:, action][filled], successors[:, action][filled] = matrix.data, matrix.indices
    return chances, successors


def entries_at(name: str, matrices: list[Any], successors: np.ndarray) -> np.ndarray:
    """Return each matrix's entry for each outcome, [S, A, K]."""
    states, actions, width = successors.shape
    if (len(matrices), matrices[0].shape[0]) != (actions, states):
        raise ValueError(f"{name} must have {actions} matrices of the shape {[states, states]}")
    rows = np.arange(states).repeat(width)
    found = [matrix[rows, successors[:, a].ravel()] for a, matrix in enumerate(matrices)]
    return np.stack(found).reshape(actions, states, width).swapaxes(0, 1)
