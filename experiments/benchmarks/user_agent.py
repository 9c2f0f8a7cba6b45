"""The agent of docs/extending.md, and a stochastic world to run it in."""

import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxsurv as js


@js.pytree
class ExpectedSarsa:
    initial_value: float = 0.0
    epsilon: float = 0.1
    learning_rate: float = 0.5
    discount: float = 0.95

    def init(self, key: Array, briefing: js.Briefing) -> Array:
        return jnp.full((briefing.n_states, briefing.n_actions), self.initial_value)

    def act(self, key: Array, q: Array, now: js.Situation) -> tuple[Array, Array]:
        return q, js.agents.epsilon_greedy(key, q[now.observation], self.epsilon)

    def learn(self, key: Array, q: Array, step: js.Transition) -> Array:
        ahead = q[step.next_observation]
        expected = (1 - self.epsilon) * ahead.max() + self.epsilon * ahead.mean()
        target = step.reward + jnp.where(step.terminal, 0, self.discount * expected)
        error = target - q[step.observation, step.action]
        return q.at[step.observation, step.action].add(self.learning_rate * error)


def stochastic_world(states: int, actions: int) -> js.envs.Tabular:
    """Three random successors for each action. It pays on average, so few lives are ruined."""
    rng, shape = np.random.default_rng(0), (states, actions, 3)
    transitions, rewards = rng.dirichlet(np.ones(3), shape[:2]), rng.normal(0.3, 1, shape)
    successors = rng.integers(states, size=shape)
    return js.envs.Tabular(transitions, rewards, successors=successors, reward_variance=0.1)
