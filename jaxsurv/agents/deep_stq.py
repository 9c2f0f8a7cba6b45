"""Safety-Threshold Q-learning with networks."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurv._core.pytrees import pytree
from jaxsurv.agents import deep_td
from jaxsurv.agents.selection import by_mode
from jaxsurv.agents.thermostat import check_thresholds, thermostat
from jaxsurv.protocols import Briefing, Situation, Transition


class DeepSTQState(NamedTuple):
    memory: deep_td.Memory  # with the neutral network Q, then the optimistic network K
    surviving: Array


@pytree
class DeepSTQ(deep_td.Settings):
    r"""`STQ` with a network in the place of each table. It is ours.

    A network cannot be filled with an optimistic value, so K is a network's output plus a
    constant. It starts high everywhere, and training pulls it down only where the agent has been.

    .. math:: K(s, a) = f_\theta(s, a) + c

    Q and K learn from the same batches, each as in `DQN`. With `tables=True` a result has
    `table_q_parameters` and `table_k_parameters`. The curves are `mean_loss` and `mean_k_loss`.

    Args:
        safety_threshold: A budget below this turns survival mode on.
        exploration_threshold: A budget above this turns it off.
        initial_value: The constant c, best near the highest true value; or K's saved parameters.
        initial_q: Likewise for Q.
        epsilon: Chance of a random action in normal mode, or an optax schedule of it.
        learning_rate, discount, target_rate, batch, updates, update_every: As for `DQN`.
        capacity, network, optimizer: Likewise.

    >>> runs = js.simulate(js.envs.SurvivalField(), js.agents.DeepSTQ(), 300, lives=8, horizon=50)
    >>> bool(runs.survived.all())
    True
    """

    safety_threshold: float = 20.0
    exploration_threshold: float = 200.0
    initial_value: deep_td.Initial = 100.0
    initial_q: deep_td.Initial = 0.0

    def __post_init__(self) -> None:
        check_thresholds(self.safety_threshold, self.exploration_threshold)
        self.check("initial_value", "initial_q")

    def init(self, key: Array, briefing: Briefing) -> DeepSTQState:
        initial = {"initial_q": self.initial_q, "initial_value": self.initial_value}
        return DeepSTQState(self.first_memory(key, briefing, initial), jnp.array(False))

    def act(self, key: Array, state: DeepSTQState, now: Situation) -> tuple[DeepSTQState, Array]:
        surviving = thermostat(
            state.surviving, now.budget, self.safety_threshold, self.exploration_threshold
        )
        q, k = (self.values_of(x.head, now.observation) for x in state.memory.learners)
        action = by_mode(key, surviving, q, k, self.epsilon, now)
        return state._replace(surviving=surviving), action

    def learn(self, key: Array, state: DeepSTQState, step: Transition) -> DeepSTQState:
        return state._replace(memory=self.after_step(key, state.memory, step))

    def mode(self, state: DeepSTQState) -> Array:
        return state.surviving

    def measures(self, state: DeepSTQState) -> dict[str, Array]:
        return state.memory.measures()

    def curves(self, state: DeepSTQState) -> dict[str, Array]:
        q, k = state.memory.learners
        return {"loss": q.loss, "k_loss": k.loss}

    def tables(self, state: DeepSTQState) -> dict[str, Array]:
        q, k = state.memory.learners
        return {"q_parameters": q.head.vector(), "k_parameters": k.head.vector()}
