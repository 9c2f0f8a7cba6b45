"""Q-learning (Watkins and Dayan, 1992)."""

from jax import Array

from jaxsurv._core.pytrees import pytree
from jaxsurv.agents import td
from jaxsurv.protocols import Briefing, Situation, Transition


@pytree
class QLearning(td.Settings):
    r"""Tabular Q-learning, which takes no notice of its budget.

    It acts epsilon-greedily on Q, and after each step sets

    .. math:: Q(s, a) \leftarrow Q(s, a) + \alpha \, (r + \gamma \max_b Q(s', b) - Q(s, a))

    The source is Watkins and Dayan (1992), *Q-learning*.

    Args:
        initial_value: Where Q starts: a number, or a table by state and action for a warm start.
            A high value makes the agent optimistic.
        epsilon: Chance of a random action, or an optax schedule of it. 0 is greedy.
        learning_rate: The weight alpha of the newest target: a number, an optax schedule of the
            step number, or "1/n" for the nth visit to a state and action.
        discount: The weight gamma of the next state's value.

    >>> grid = js.envs.SurvivalGrid()
    >>> first = js.simulate(grid, js.agents.QLearning(), lives=8, horizon=100, tables=True)
    >>> js.agents.QLearning(initial_value=first.table_q.mean("life")).initial_value.shape
    (125, 4)
    """

    def ignores_unreachable_states(self) -> bool:
        return self.starts_uniform()

    def init(self, key: Array, briefing: Briefing) -> td.Tables:
        return self.first_table(briefing)

    def act(self, key: Array, state: td.Tables, now: Situation) -> tuple[td.Tables, Array]:
        return state, self.choose(key, state.values[now.observation][:, 0], now)

    def learn(self, key: Array, state: td.Tables, step: Transition) -> td.Tables:
        return td.learn(state, step, self.learning_rate, self.discount)

    def tables(self, state: td.Tables) -> dict[str, Array]:
        return {"q": state.values[..., 0]}
