"""Safety-Threshold Q-learning."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.pytrees import pytree
from jaxsurv.agents import td
from jaxsurv.agents.selection import Rate, by_mode
from jaxsurv.agents.thermostat import check_thresholds, thermostat
from jaxsurv.protocols import Briefing, Situation, Transition


class STQState(NamedTuple):
    tables: td.Tables  # the neutral table Q, then the optimistic table K
    surviving: Array


@pytree
class STQ:
    r"""Explores while it is rich, and lives off what it knows while it is poor.

    Survival mode is greedy on a neutral table Q. Normal mode is epsilon-greedy on a table
    K that starts high. The `thermostat` sets the mode. Each table T learns from every step, and
    bootstraps from itself:

    .. math:: T(s, a) \leftarrow T(s, a) + \alpha \, (r + \gamma \max_b T(s', b) - T(s, a))

    The source is Perotto, Nargeot and Ouahbi (2024), hal-04699264.

    Args:
        safety_threshold: A budget below this turns survival mode on.
        exploration_threshold: A budget above this turns it off.
        initial_value: Where K starts: a number, or a table by state and action. Keep it near the
            best true state value: far above that, the agent spends its life unlearning it.
        epsilon: Chance of a random action in normal mode, or an optax schedule of it.
        learning_rate: The weight alpha of the newest target, given as for `QLearning`.
        discount: The weight gamma of the next state's value.
        initial_q: Where Q starts: a number or a table.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(200, 400), budget=400, lives=100)
    >>> bool(runs.survived.mean() > 0.9)
    True
    """

    safety_threshold: float = 50.0
    exploration_threshold: float = 800.0
    initial_value: td.Initial = 100.0
    epsilon: Rate = 0.1
    learning_rate: td.LearningRate = 0.5
    discount: float = 0.95
    initial_q: td.Initial = 0.0

    def __post_init__(self) -> None:
        check_thresholds(self.safety_threshold, self.exploration_threshold)
        td.check_settings(self, "initial_value", "initial_q")

    def ignores_unreachable_states(self) -> bool:
        return not (np.ndim(self.initial_value) or np.ndim(self.initial_q))

    def init(self, key: Array, briefing: Briefing) -> STQState:
        initial = {"initial_q": self.initial_q, "initial_value": self.initial_value}
        return STQState(td.start(briefing, initial, self.learning_rate), jnp.array(False))

    def act(self, key: Array, state: STQState, now: Situation) -> tuple[STQState, Array]:
        surviving = thermostat(
            state.surviving, now.budget, self.safety_threshold, self.exploration_threshold
        )
        q, k = state.tables.values[now.observation].T
        action = by_mode(key, surviving, q, k, self.epsilon, now)
        return state._replace(surviving=surviving), action

    def learn(self, key: Array, state: STQState, step: Transition) -> STQState:
        tables = td.learn(state.tables, step, self.learning_rate, self.discount)
        return state._replace(tables=tables)

    def mode(self, state: STQState) -> Array:
        return state.surviving

    def tables(self, state: STQState) -> dict[str, Array]:
        return {"q": state.tables.values[..., 0], "k": state.tables.values[..., 1]}
