"""The agent that follows a given policy."""

from dataclasses import field
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv import sampling
from jaxsurv._core import checks
from jaxsurv._core.policies import checked_policy
from jaxsurv._core.pytrees import assign, pytree
from jaxsurv.agents.td import checked_values
from jaxsurv.protocols import Briefing, Situation, Transition


@pytree
class Policy:
    """Follows a given policy, and learns nothing.

    Args:
        policy: An action for each state, [S], or the chance of each action, [S, A].

    >>> arms = js.envs.Tabular.bandit([1, 3], reward_variance=0)
    >>> js.simulate(arms, js.agents.Policy([1]), lives=1, horizon=10).total_reward.item()
    30.0
    """

    policy: Any
    highest_action: int = field(default=0, init=False, repr=False)  # static, for `init` to check

    def __post_init__(self) -> None:
        if not checks.is_traced(self.policy):
            assign(self, policy=checked_policy(self.policy))
            if self.policy.ndim == 1:
                assign(self, highest_action=int(self.policy.max(initial=0)))

    @classmethod
    def greedy(cls, values: Any, epsilon: float = 0.0) -> Policy:
        """Return the epsilon-greedy policy of some action values, such as a learned table.

        Args:
            values: By state and action. Minus infinity marks an action that a state lacks.
            epsilon: Chance of a random action. Ties between best actions are broken at random.

        Returns:
            The agent.

        >>> js.agents.Policy.greedy([[1, 2], [5, 5]], epsilon=0.5).policy.tolist()
        [[0.25, 0.75], [0.5, 0.5]]
        """
        table = np.asarray(checked_values("values", values))
        if not table.ndim:
            raise ValueError(f"values must be a table by state and action, got {values!r}")
        epsilon = checks.probability("epsilon", epsilon)
        chosen = table == table.max(axis=1, keepdims=True), table > -np.inf
        best, available = (x / x.sum(axis=1, keepdims=True) for x in chosen)
        return cls((1 - epsilon) * best + epsilon * available)

    def init(self, key: Array, briefing: Briefing) -> None:
        shape = briefing.n_states, briefing.n_actions
        checks.shape("policy", self.policy, shape[:1], shape)
        checks.integer("each action in policy", self.highest_action, 0, briefing.n_actions - 1)

    def act(self, key: Array, state: None, now: Situation) -> tuple[None, Array]:
        row = jnp.asarray(self.policy)[now.observation]
        if not row.ndim:
            return state, row
        return state, sampling.among(sampling.uniform(sampling.bits(key)), row)

    def learn(self, key: Array, state: None, step: Transition) -> None:
        return state
