"""A user's own finite world with safety labels."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxsurv._core import axes, checks
from jaxsurv._core.pytrees import assign, pytree
from jaxsurv.envs.labelled import (
    Episodes,
    LabelledWorld,
    Landscape,
    always,
    check_weights,
    checked_episodes,
)
from jaxsurv.envs.tabular import Tabular
from jaxsurv.safety.knowledge import Geometry


@pytree
class SafetyWorld(LabelledWorld):
    """A world in which an action is safe with probability sigmoid(offset + features . weights).

    An agent is told everything but `transitions` and `weights`.

    Args:
        transitions: Probabilities, [S, A, S].
        rewards: [S] or [S, A].
        features: [S, d] or [S, A, d].
        weights: [d].
        weight_bound: A bound on the norm of the weights.
        conservative_policy: One action for all states, or one for each.
        neighbours: Which moves the agent has to reckon with, as booleans [S, S] or [S, A, S]. By
            default, exactly those that can happen.
        offset: The known part of the score.
        start: Where each episode begins.
        episode_length: Steps before the agent is put back at the start.
        initial_samples: Labels of uniformly drawn features that the agent is given.

    >>> stay = np.eye(2)[:, None]
    >>> world = js.envs.SafetyWorld(stay, [0, 1], [[0], [1]], [-3], 4, conservative_policy=0)
    """

    transitions: Any
    rewards: Any
    features: Any
    weights: Any
    weight_bound: float
    conservative_policy: Any
    neighbours: Any = None
    offset: float = 0.0
    start: int = 0
    episode_length: int = 50
    initial_samples: Any = 2000

    def __post_init__(self) -> None:
        names = ("transitions", "rewards", "features", "weights", "conservative_policy")
        assign(self, **{name: axes.by_state(name, getattr(self, name)) for name in names})
        self._moves()
        # What is left of 1 - 0.7 - 0.3 is no move for an agent to reckon with.
        rounding = np.abs(self.transitions) < 4 * np.finfo(float).eps
        assign(self, transitions=np.where(rounding, 0, self.transitions.clip(0)))
        states, actions, d = self.n_states, self.n_actions, self.weights.size
        checks.shape("weights", self.weights, (max(d, 1),))
        checks.shape("rewards", self.rewards, (states,), (states, actions))
        checks.shape("features", self.features, (states, d), (states, actions, d))
        policy = self.conservative_policy
        checks.shape("conservative_policy", policy, (), (states,))
        checks.actions("conservative_policy", policy, actions)
        assign(self, **checked_episodes(self))
        check_weights(self.weights, self.weight_bound)
        checks.number("offset", self.offset, -1e6, 1e6)
        if self.neighbours is not None:
            assign(self, neighbours=axes.by_state("neighbours", self.neighbours) != 0)
            checks.shape("neighbours", self.neighbours, (states, states), self.transitions.shape)
            listed = self._possible() | (self.transitions == 0)
            checks.require("transitions", self.transitions, listed, "must be 0 outside neighbours")

    @property
    def n_states(self) -> int:
        return self.transitions.shape[0]

    @property
    def n_actions(self) -> int:
        return self.transitions.shape[1]

    def _moves(self) -> Tabular:
        return Tabular(self.transitions, np.zeros(self.transitions.shape[:2]), self.start)

    def _possible(self) -> np.ndarray:
        if self.neighbours is None:
            return self.transitions > 0
        by_action = self.neighbours.reshape(self.n_states, -1, self.n_states)
        return np.broadcast_to(by_action, self.transitions.shape)

    def prepare(self) -> Episodes:
        states = self.n_states
        policy = np.broadcast_to(self.conservative_policy, states).astype(np.int32)
        geometry = Geometry.of(self._possible(), policy, self.start, self.episode_length)
        rewards = self.rewards.reshape(states, -1).T
        features = self.features.reshape(states, -1, len(self.weights)).swapaxes(0, 1)
        landscape = Landscape(*(jnp.float32(x) for x in (rewards, features, self.weights)))
        moves, draw = self._moves().prepare(), Partial(always, landscape)
        return Episodes(geometry, moves, draw, self.offset, self.weight_bound, self.initial_samples)
