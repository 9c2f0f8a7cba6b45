"""Dyna-Q (Sutton, 1990)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsurv import sampling
from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree
from jaxsurv.agents import td
from jaxsurv.protocols import Briefing, Situation, Transition


class Memory(NamedTuple):
    """The last outcome of each state and action, in the order in which they were first tried."""

    places: Array  # [S, A]; -1 if untried
    steps: Array  # [S * A, 4]: state, action, next state, and whether it was terminal
    rewards: Array  # [S * A]
    size: Array

    def plus(self, step: Transition) -> Memory:
        pair = step.observation, step.action
        place = jnp.where(self.places[pair] < 0, self.size, self.places[pair])
        row = jnp.stack([*pair, step.next_observation, jnp.int32(step.terminal)])
        return Memory(
            self.places.at[pair].set(place, mode="clip"),
            self.steps.at[place].set(row, mode="clip"),
            self.rewards.at[place].set(step.reward, mode="clip"),
            jnp.maximum(self.size, place + 1),
        )

    def recall(self, word: Array, time: Array) -> Transition:
        place = sampling.below(sampling.uniform(word), self.size)
        state, action, after, ended = self.steps[place]
        return Transition(
            state, action, self.rewards[place], after, ended > 0, ended > 0, None, time
        )


class DynaQState(NamedTuple):
    tables: td.Tables
    memory: Memory


@pytree
class DynaQ(td.Settings):
    """Q-learning that also learns from steps that it remembers.

    It keeps the last outcome of each state and action. After each real step it applies the update
    of `QLearning` to that step, and then to some remembered ones, drawn uniformly. The source is
    Sutton (1990), *Integrated architectures for learning, planning, and reacting based on
    approximating dynamic programming*.

    Args:
        initial_value, epsilon, learning_rate, discount: As for `QLearning`.
        planning_steps: How many remembered steps follow each real one.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.DynaQ(), 100, lives=8, horizon=100)
    """

    planning_steps: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("planning_steps", self.planning_steps, 1, 100_000)

    def ignores_unreachable_states(self) -> bool:
        return self.starts_uniform()

    def init(self, key: Array, briefing: Briefing) -> DynaQState:
        tables, pairs = self.first_table(briefing), briefing.n_states * briefing.n_actions
        places = jnp.full((briefing.n_states, briefing.n_actions), -1, jnp.int32)
        steps, rewards = jnp.zeros((pairs, 4), jnp.int32), jnp.zeros(pairs, jnp.float32)
        return DynaQState(tables, Memory(places, steps, rewards, jnp.int32(0)))

    def act(self, key: Array, state: DynaQState, now: Situation) -> tuple[DynaQState, Array]:
        return state, self.choose(key, state.tables.values[now.observation][:, 0], now)

    def learn(self, key: Array, state: DynaQState, step: Transition) -> DynaQState:
        memory, rates = state.memory.plus(step), (self.learning_rate, self.discount)

        def plan(tables: td.Tables, word: Array) -> tuple[td.Tables, None]:
            return td.learn(tables, memory.recall(word, step.time), *rates), None

        words = sampling.bits(key, (self.planning_steps,))
        tables, _ = lax.scan(plan, td.learn(state.tables, step, *rates), words)
        return DynaQState(tables, memory)

    def tables(self, state: DynaQState) -> dict[str, Array]:
        return {"q": state.tables.values[..., 0]}
