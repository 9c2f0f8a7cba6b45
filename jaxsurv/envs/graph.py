"""Which states of a finite world lead to which."""

import numpy as np
import scipy  # which loads its slow parts only when they are used


def reachable(
    successors: np.ndarray, taken: np.ndarray, states: np.ndarray, backwards: bool = False
) -> np.ndarray:
    """Mark the states that can be reached from `states` or, if `backwards`, that can reach them.

    Only the outcomes marked in `taken` count. It and `successors` have the shape [S, A, K].
    """
    count, sources = len(successors), np.nonzero(taken)[0].astype(np.int32)
    if not len(states):
        return np.zeros(count, bool)
    targets = successors[taken].astype(np.int32)
    edges = scipy.sparse.coo_array((np.ones(len(sources)), (sources, targets)), (count, count))
    graph = (edges.T if backwards else edges).tocsr()
    return np.isfinite(scipy.sparse.csgraph.dijkstra(graph, indices=states, min_only=True))
