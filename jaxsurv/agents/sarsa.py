"""SARSA (Rummery and Niranjan, 1994)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurv._core.pytrees import pytree
from jaxsurv.agents import td
from jaxsurv.protocols import Briefing, Situation, Transition


class SARSAState(NamedTuple):
    tables: td.Tables
    waiting: Transition  # for the action that follows it, unless it is terminal


@pytree
class SARSA(td.Settings):
    r"""Learns the values of the policy that it follows, random actions included.

    It acts epsilon-greedily on Q. Once the next action a' has been taken, it sets

    .. math:: Q(s, a) \leftarrow Q(s, a) + \alpha \, (r + \gamma \, Q(s', a') - Q(s, a))

    In `TwoModes`, a' is the action of whichever learner was in charge. The source is Rummery and
    Niranjan (1994), *On-line Q-learning using connectionist systems*.

    Args:
        initial_value, epsilon, learning_rate, discount: As for `QLearning`.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.SARSA(), 100, lives=8, horizon=100)
    """

    def ignores_unreachable_states(self) -> bool:
        return self.starts_uniform()

    def init(self, key: Array, briefing: Briefing) -> SARSAState:
        zero, yes = jnp.int32(0), jnp.array(True)
        ended = Transition(zero, zero, jnp.float32(0), zero, yes, yes, None, zero)
        return SARSAState(self.first_table(briefing), ended)

    def act(self, key: Array, state: SARSAState, now: Situation) -> tuple[SARSAState, Array]:
        return state, self.choose(key, state.tables.values[now.observation][:, 0], now)

    def learn(self, key: Array, state: SARSAState, step: Transition) -> SARSAState:
        (tables, waiting), rates = state, (self.learning_rate, self.discount)
        ahead = tables.values[step.observation, step.action]
        tables = td.learn(tables, waiting, *rates, ahead, applies=~waiting.terminal)
        tables = td.learn(tables, step, *rates, jnp.zeros_like(ahead), applies=step.terminal)
        return SARSAState(tables, step._replace(safe=None))

    def tables(self, state: SARSAState) -> dict[str, Array]:
        return {"q": state.tables.values[..., 0]}
