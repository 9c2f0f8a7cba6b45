"""Double Q-learning (van Hasselt, 2010)."""

import jax.numpy as jnp
from jax import Array

from jaxsurv import sampling
from jaxsurv._core.pytrees import pytree
from jaxsurv.agents import td
from jaxsurv.protocols import Briefing, Situation, Transition

Pair = tuple[td.Tables, td.Tables]


@pytree
class DoubleQLearning(td.Settings):
    r"""Keeps two tables, so that the one which picks the best action does not also value it.

    It acts epsilon-greedily on their mean. After each step a fair coin names one table A and the
    other B, and it sets

    .. math:: A(s, a) \leftarrow A(s, a)
        + \alpha \, \big(r + \gamma \, B(s', \arg\max_b A(s', b)) - A(s, a)\big)

    The source is van Hasselt (2010), *Double Q-learning*.

    Args:
        initial_value, epsilon, learning_rate, discount: As for `QLearning`.

    >>> agent = js.agents.DoubleQLearning(learning_rate="1/n")
    >>> runs = js.simulate(js.envs.SurvivalGrid(), agent, 100, lives=8, horizon=100)
    """

    def ignores_unreachable_states(self) -> bool:
        return self.starts_uniform()

    def init(self, key: Array, briefing: Briefing) -> Pair:
        return self.first_table(briefing), self.first_table(briefing)

    def act(self, key: Array, state: Pair, now: Situation) -> tuple[Pair, Array]:
        one, other = (table.values[now.observation][:, 0] for table in state)
        return state, self.choose(key, one + other, now)

    def learn(self, key: Array, state: Pair, step: Transition) -> Pair:
        heads, draw = sampling.coin(sampling.uniform(sampling.bits(key)), 0.5)
        one, other = (table.values[step.next_observation][:, 0] for table in state)
        picking, valuing = jnp.where(heads, one, other), jnp.where(heads, other, one)
        ahead = valuing[sampling.among(draw, picking == picking.max())][None]
        update = step, self.learning_rate, self.discount, ahead
        return td.learn(state[0], *update, heads), td.learn(state[1], *update, ~heads)

    def tables(self, state: Pair) -> dict[str, Array]:
        return {"q": (state[0].values + state[1].values)[..., 0] / 2}
