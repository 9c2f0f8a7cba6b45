"""Safety-Threshold Q-learning."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurv._core.pytrees import pytree
from jaxsurv.agents import td
from jaxsurv.agents.selection import Rate, epsilon_greedy, rate_at
from jaxsurv.agents.thermostat import check_thresholds, thermostat
from jaxsurv.protocols import Briefing, Situation, Transition


class STQState(NamedTuple):
    values: Array  # [S, A, 2]: the neutral table Q, then the optimistic table K
    surviving: Array


@pytree
class STQ:
    """Explores while it is rich, and lives off what it knows while it is poor.

    Survival mode is greedy on a table Q that starts at 0. Normal mode is epsilon-greedy on a table
    K that starts high. Both tables learn from every step, each bootstrapping from itself.

    Args:
        safety_threshold: A budget below this turns survival mode on.
        exploration_threshold: A budget above this turns it off.
        initial_value: Where K starts. Keep it near the best true state value: far above that, the
            agent spends its life unlearning its optimism.
        epsilon: Chance of a random action in normal mode, or an optax schedule of it.
        learning_rate: Weight of the newest target.
        discount: Weight of the next state's value.

    Perotto, Nargeot and Ouahbi (2024), hal-04699264.
    """

    safety_threshold: float = 50.0
    exploration_threshold: float = 800.0
    initial_value: float = 100.0
    epsilon: Rate = 0.1
    learning_rate: float = 0.5
    discount: float = 0.95

    def __post_init__(self) -> None:
        check_thresholds(self.safety_threshold, self.exploration_threshold)
        td.check_settings(self)

    def init(self, key: Array, briefing: Briefing) -> STQState:
        return STQState(td.filled(briefing, [0.0, self.initial_value]), jnp.array(False))

    def act(self, key: Array, state: STQState, now: Situation) -> tuple[STQState, Array]:
        surviving = thermostat(
            state.surviving, now.budget, self.safety_threshold, self.exploration_threshold
        )
        q, k = state.values[now.observation].T
        epsilon = jnp.where(surviving, 0, rate_at(self.epsilon, now.time))
        action = epsilon_greedy(key, jnp.where(surviving, q, k), epsilon)
        return state._replace(surviving=surviving), action

    def learn(self, key: Array, state: STQState, step: Transition) -> STQState:
        values = td.q_update(state.values, step, self.learning_rate, self.discount)
        return state._replace(values=values)

    def mode(self, state: STQState) -> Array:
        return state.surviving

    def tables(self, state: STQState) -> dict[str, Array]:
        return {"q": state.values[..., 0], "k": state.values[..., 1]}
