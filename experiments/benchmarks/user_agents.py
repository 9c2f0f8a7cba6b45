"""Agents of kinds that we ship none of, as a user would write them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax, random

import jaxsurv as js


def td_error(q: Array, step: js.Transition) -> Array:
    ahead = jnp.where(step.terminal, 0, 0.95 * q[step.next_observation].max())
    return step.reward + ahead - q[step.observation, step.action]


class Greedy:
    """Acts on a table that is the first part of its state."""

    def act(self, key: Array, state: tuple, now: js.Situation) -> tuple[tuple, Array]:
        return state, js.agents.epsilon_greedy(key, state[0][now.observation], 0.1)


@js.pytree
class Traces(Greedy):
    """Q(lambda), which changes all of two tables at each step."""

    def init(self, key: Array, briefing: js.Briefing) -> tuple:
        return (jnp.zeros((briefing.n_states, briefing.n_actions)),) * 2

    def learn(self, key: Array, state: tuple, step: js.Transition) -> tuple:
        q, traces = state
        traces = (0.8 * traces).at[step.observation, step.action].set(1)
        return q + 0.1 * td_error(q, step) * traces, traces


@js.pytree
class Dyna(Greedy):
    plans: int = 5

    def init(self, key: Array, briefing: js.Briefing) -> tuple:
        return jnp.zeros((briefing.n_states, briefing.n_actions)), jnp.zeros((256, 4))

    def learn(self, key: Array, state: tuple, step: js.Transition) -> tuple:
        seen = jnp.array([step.observation, step.action, step.reward, step.next_observation])
        memory = state[1].at[step.time % 256].set(seen)

        def plan(q: Array, row: Array) -> tuple[Array, None]:
            s, a, _, after = memory[row].astype(int)
            old = step._replace(
                observation=s, action=a, reward=memory[row, 2], next_observation=after
            )
            return q.at[s, a].add(0.3 * td_error(q, old)), None

        rows = random.randint(key, (self.plans,), 0, jnp.minimum(step.time + 1, 256))
        return lax.scan(plan, state[0], rows.at[0].set(step.time % 256))[0], memory


@js.pytree
class Forgetting(Greedy):
    """Q-learning that shrinks its whole table now and then, under a `cond` on the time."""

    def init(self, key: Array, briefing: js.Briefing) -> tuple:
        return (jnp.zeros((briefing.n_states, briefing.n_actions)),)

    def learn(self, key: Array, state: tuple, step: js.Transition) -> tuple:
        q = state[0].at[step.observation, step.action].add(0.3 * td_error(state[0], step))
        return (lax.cond(step.time % 100 == 99, lambda: 0.9 * jnp.tanh(q), lambda: q),)


class Network(NamedTuple):
    weights: list[Array]
    optimizer: Any
    memory: Array


@js.pytree
class DQN:
    """A network on a state's one-hot code, with Adam and a replay buffer."""

    hidden: int = 32
    period: int = 1

    def init(self, key: Array, briefing: js.Briefing) -> Network:
        shapes = (briefing.n_states, self.hidden), (self.hidden, briefing.n_actions)
        weights = [
            0.1 * random.normal(k, x) for k, x in zip(random.split(key), shapes, strict=True)
        ]
        return Network(weights, optax.adam(1e-3).init(weights), jnp.zeros((1000, 4)))

    def values(self, weights: list[Array], states: Array) -> Array:
        codes = jax.nn.one_hot(states.astype(int), len(weights[0]))
        return jax.nn.relu(codes @ weights[0]) @ weights[1]

    def act(self, key: Array, state: Network, now: js.Situation) -> tuple[Network, Array]:
        return state, js.agents.epsilon_greedy(
            key, self.values(state.weights, now.observation), 0.1
        )

    def learn(self, key: Array, state: Network, step: js.Transition) -> Network:
        seen = jnp.array([step.observation, step.action, step.reward, step.next_observation])
        memory = state.memory.at[step.time % 1000].set(seen)

        def train(weights: list[Array], optimizer: Any) -> tuple:
            s, a, r, after = memory[
                random.randint(key, (16,), 0, jnp.minimum(step.time + 1, 1000))
            ].T
            target = r + 0.95 * self.values(weights, after).max(axis=1)

            def loss(weights: list[Array]) -> Array:
                return (
                    (self.values(weights, s)[jnp.arange(16), a.astype(int)] - target) ** 2
                ).mean()

            updates, optimizer = optax.adam(1e-3).update(jax.grad(loss)(weights), optimizer)
            return optax.apply_updates(weights, updates), optimizer

        if self.period == 1:
            return Network(*train(*state[:2]), memory)
        return Network(
            *lax.cond(step.time % self.period == 0, train, lambda *x: x, *state[:2]), memory
        )


class Counting:
    """A bandit agent whose state is each arm's wins and losses."""

    def init(self, key: Array, briefing: js.Briefing) -> Array:
        return jnp.zeros((2, briefing.n_actions))

    def learn(self, key: Array, counts: Array, step: js.Transition) -> Array:
        return counts.at[(step.reward <= 0).astype(int), step.action].add(1)


@js.pytree
class UCB1(Counting):
    def act(self, key: Array, counts: Array, now: js.Situation) -> tuple[Array, Array]:
        pulls = counts.sum(axis=0) + 1e-9
        return counts, jnp.argmax(counts[0] / pulls + jnp.sqrt(2 * jnp.log(now.time + 1.0) / pulls))


@js.pytree
class Thompson(Counting):
    beta: Any = js.static(js.sampling.beta)

    def act(self, key: Array, counts: Array, now: js.Situation) -> tuple[Array, Array]:
        return counts, jnp.argmax(self.beta(key, counts[0] + 1, counts[1] + 1))


def recording(agent: js.Agent) -> js.Agent:
    """Return the agent with a measure and a table."""
    methods = {
        "measures": lambda self, state: {"size": jnp.abs(jax.tree.leaves(state)[0]).sum()},
        "tables": lambda self, state: {"first": jax.tree.leaves(state)[0]},
    }
    return js.pytree(type(f"Recording{type(agent).__name__}", (type(agent),), methods))(
        **vars(agent)
    )
