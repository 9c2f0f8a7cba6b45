"""What a world with safety labels tells its agent. Nothing else of it reaches one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Geometry:
    """Where actions may lead, though not how likely that is. It is compiled in.

    States are on the last axis, which has length 1 in an array that is the same for all of them.

    Args:
        neighbours: The states one step from each, itself included, [K, S].
        outcomes: Which count estimates the chance that an action leads to a neighbour, or -1 if it
            cannot, [A, K, S or 1].
        prior_counts: Where those counts start, [C].
        conservative: The conservative policy's action, [S].
        start: Where each episode begins.
        episode_length: Its number of steps.

    >>> _, start = js.envs.HazardGrid(size=3).reset(jax.random.key(0))
    >>> start.knowledge.geometry.neighbours.shape
    (5, 9)
    """

    neighbours: np.ndarray
    outcomes: np.ndarray
    prior_counts: np.ndarray
    conservative: np.ndarray
    start: int
    episode_length: int

    @classmethod
    def of(
        cls, possible: np.ndarray, conservative: np.ndarray, start: int, episode_length: int
    ) -> Geometry:
        """Return the geometry with a count for each possible (state, action, next state)."""
        adjacent = possible.any(axis=1)
        neighbours = np.argsort(~adjacent, axis=1, stable=True)[:, : adjacent.sum(axis=1).max()]
        listed = np.take_along_axis(possible, neighbours[:, None], axis=2).transpose(1, 2, 0)
        outcomes = np.where(listed, np.cumsum(listed).reshape(listed.shape) - 1, -1)
        neighbours = np.where(listed.any(axis=0), neighbours.T, np.arange(len(possible)))
        return cls(neighbours, outcomes, np.ones(listed.sum()), conservative, start, episode_length)

    @property
    def possible(self) -> np.ndarray:
        """Whether an action may lead to a neighbour, [A, K, S]."""
        return np.broadcast_to(self.outcomes >= 0, (len(self.outcomes), *self.neighbours.shape))

    @property
    def departs(self) -> np.ndarray:
        """Whether an action differs from the conservative one, [A, S]."""
        return np.arange(len(self.outcomes))[:, None] != self.conservative

    @property
    def conservative_moves(self) -> bool:
        """Whether the conservative policy can leave a state."""
        states = np.arange(self.neighbours.shape[1])
        moves = self.possible & (self.neighbours != states)
        return bool(moves[self.conservative, :, states].any())

    def _content(self) -> tuple[Any, ...]:
        return tuple((np.shape(x), np.asarray(x).tobytes()) for x in vars(self).values())

    def __hash__(self) -> int:
        return hash(self._content())

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Geometry) and self._content() == other._content()
        )


def by_state(values: Array) -> Array:
    """Turn [A or 1, S] into the shape that users see: [S, A], or [S]."""
    return values[0] if len(values) == 1 else values.T


class SafetyKnowledge(NamedTuple):
    """An action is labelled safe with probability sigmoid(offset + features . v), for a hidden v.

    The first axis of each array has length 1 if the action makes no difference.

    Args:
        geometry: Where actions may lead.
        rewards: [A or 1, S].
        features: [A or 1, S, d].
        offset: The known part of the score.
        weight_bound: On the norm of v.
        trials: The number of initial samples, [A or 1, S].
        successes: Those of them that were labelled safe.
        chance_bounds: The most that the chance of each outcome of an action can be, [A, K, S or 1],
            with 1 for the intended outcome alone. None if the world discloses no such bounds.
        constants: LoBiSaRL's (L1, L2, L3) for an action distance of 1, if the world discloses any.

    >>> _, start = js.envs.HazardGrid(size=3).reset(jax.random.key(0))
    >>> int(start.knowledge.trials.sum())
    2000
    """

    geometry: Geometry
    rewards: Array
    features: Array
    offset: Array
    weight_bound: Array
    trials: Array
    successes: Array
    chance_bounds: Array | None = None
    constants: Array | None = None
