"""Q-learning with a network."""

from jax import Array

from jaxsurv._core.pytrees import pytree
from jaxsurv.agents import deep_td
from jaxsurv.agents.deep_td import Memory
from jaxsurv.agents.selection import epsilon_greedy, rate_at
from jaxsurv.protocols import Briefing, Situation, Transition


@pytree
class DQN(deep_td.Settings):
    r"""Epsilon-greedy Q-learning with a network, a replay buffer and a target network.

    The values are a network's output plus a constant, Q = f + c. Each update takes a step on the
    loss of a batch, against the target network Q':

    .. math:: L = \operatorname{mean} \, (r + \gamma \max_b Q'(s', b) - Q(s, a))^2

    The source is Mnih et al. (2015). Each batch includes the latest step. With `tables=True` a
    result has each life's `table_q_parameters`, and it always has the curve `mean_loss`.

    Args:
        initial_value: The constant c; or one life's `table_q_parameters`, for a warm start.
        epsilon: Chance of a random action, or an optax schedule of it.
        learning_rate: That of the optimizer, or an optax schedule of it over the steps of a life.
        discount: The weight gamma of the next state's value.
        target_rate: The share of the way that Q' moves towards Q at each update. With 1 it is Q.
        batch: The steps in a batch.
        updates, update_every: It makes so many updates, once in so many steps.
        capacity: The most steps in the buffer.
        network: A `FourierNetwork` or a `Network`; a Flax or Equinox module; or a function that
            returns a module for a key, so that each life starts from its own weights.
        optimizer: A function of the learning rate, such as `optax.sgd`, or a finished optax
            optimizer. By default, Adam.

    >>> runs = js.simulate(js.envs.SurvivalField(), js.agents.DQN(), 100, lives=8, horizon=50)
    >>> runs.mean_loss.dims
    ('time',)
    """

    initial_value: deep_td.Initial = 0.0

    def __post_init__(self) -> None:
        self.check("initial_value")

    def init(self, key: Array, briefing: Briefing) -> Memory:
        return self.first_memory(key, briefing, {"initial_value": self.initial_value})

    def act(self, key: Array, state: Memory, now: Situation) -> tuple[Memory, Array]:
        values = self.values_of(state.learners[0].head, now.observation)
        epsilon = rate_at(self.epsilon, now.time)
        return state, epsilon_greedy(key, values, epsilon, now.available_actions)

    def learn(self, key: Array, state: Memory, step: Transition) -> Memory:
        return self.after_step(key, state, step)

    def measures(self, state: Memory) -> dict[str, Array]:
        return state.measures()

    def curves(self, state: Memory) -> dict[str, Array]:
        return {"loss": state.learners[0].loss}

    def tables(self, state: Memory) -> dict[str, Array]:
        return {"q_parameters": state.learners[0].head.vector()}
