"""Q-learning (Watkins and Dayan, 1992)."""

from jax import Array

from jaxsurv._core.pytrees import pytree
from jaxsurv.agents import td
from jaxsurv.agents.selection import Rate, epsilon_greedy, rate_at
from jaxsurv.protocols import Briefing, Situation, Transition


@pytree
class QLearning:
    """Tabular Q-learning, which takes no notice of its budget.

        Q(s, a) += learning_rate * (r + discount * max Q(s', .) - Q(s, a))

    Args:
        initial_value: Where Q starts. A high value makes the agent optimistic.
        epsilon: Chance of a random action, or an optax schedule of it. 0 is greedy.
        learning_rate: Weight of the newest target.
        discount: Weight of the next state's value.
    """

    initial_value: float = 0.0
    epsilon: Rate = 0.1
    learning_rate: float = 0.5
    discount: float = 0.95

    def __post_init__(self) -> None:
        td.check_settings(self)

    def init(self, key: Array, briefing: Briefing) -> Array:
        return td.filled(briefing, [self.initial_value])

    def act(self, key: Array, state: Array, now: Situation) -> tuple[Array, Array]:
        values = state[now.observation][:, 0]
        return state, epsilon_greedy(key, values, rate_at(self.epsilon, now.time))

    def learn(self, key: Array, state: Array, step: Transition) -> Array:
        return td.q_update(state, step, self.learning_rate, self.discount)

    def tables(self, state: Array) -> dict[str, Array]:
        return {"q": state[..., 0]}
