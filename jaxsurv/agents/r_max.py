"""R-max (Brafman and Tennenholtz, 2002)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree
from jaxsurv.agents.counts import MOST_OUTCOMES, Means, Successors, table_shape
from jaxsurv.agents.selection import epsilon_greedy, highest
from jaxsurv.agents.sweeping import MOST_BACKUPS, Sweep
from jaxsurv.protocols import Briefing, Situation, Transition


class RMaxState(NamedTuple):
    rewards: Means  # [S, A]
    successors: Successors
    available: Array | None  # [S, A]
    sweep: Sweep
    values: Array  # [S + 1]: the last is that of an end


@pytree
class RMax:
    r"""Plans as if every action that it does not yet know paid the most for ever.

    An action is known once it has been tried m times. It is greedy on

    .. math:: Q(s, a) = \begin{cases}
        \hat r(s, a) + \gamma \sum_{s'} \hat P(s' \mid s, a) \max_b Q(s', b) & n(s, a) \ge m \\
        r_\max / (1 - \gamma) & \text{otherwise} \end{cases}

    The source is Brafman and Tennenholtz (2002), *R-max*. Unlike theirs, our estimates go on
    improving after m tries, and value iteration is spread over the steps.

    Args:
        max_reward: What an unknown action is taken to pay at each step.
        known_after: The number of tries m.
        discount: The weight gamma of the next state's value.
        outcomes: How many different successors it remembers for each action.
        backups: How many states it backs up at each step.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.RMax(10), 300, lives=8, horizon=100)
    """

    max_reward: float = 1.0
    known_after: float = 1.0
    discount: float = 0.95
    outcomes: int = 8
    backups: int = 32

    def __post_init__(self) -> None:
        checks.number("max_reward", self.max_reward)
        checks.number("known_after", self.known_after, 1)
        checks.number("discount", self.discount, 0, 1, "[)")
        checks.integer("outcomes", self.outcomes, 1, MOST_OUTCOMES)
        checks.integer("backups", self.backups, 1, MOST_BACKUPS)

    def ignores_unreachable_states(self) -> bool:
        return True

    def init(self, key: Array, briefing: Briefing) -> RMaxState:
        states, actions = table_shape(briefing)
        return RMaxState(
            Means.empty(states, actions),
            Successors.empty(states, actions, self.outcomes),
            briefing.available_actions,
            Sweep.from_start(states, briefing.observation),
            jnp.full(states + 1, self.max_reward / (1 - self.discount), jnp.float32).at[-1].set(0),
        )

    def _q(self, state: RMaxState, values: Array, here: Array) -> Array:
        tries, reward = state.rewards.at(here)
        ahead = state.successors.total(here, values.__getitem__) / jnp.maximum(tries, 1)
        unknown = self.max_reward / (1 - self.discount)
        return jnp.where(tries >= self.known_after, reward + self.discount * ahead, unknown)

    def act(self, key: Array, state: RMaxState, now: Situation) -> tuple[RMaxState, Array]:
        q = self._q(state, state.values, now.observation)
        return state, epsilon_greedy(key, q, available=now.available_actions)

    def learn(self, key: Array, state: RMaxState, step: Transition) -> RMaxState:
        pair, after = (step.observation, step.action), step.next_observation
        state = state._replace(
            rewards=state.rewards.plus(pair, step.reward),
            successors=state.successors.plus(key, *pair, state.successors.after(step)),
        )

        def back_up(values: Array, here: Array) -> Array:
            available = None if state.available is None else state.available[here]
            return values.at[here].set(
                highest(self._q(state, values, here), available), mode="clip"
            )

        sweep = state.sweep.plus(after)
        sweep, values = sweep.run(self.backups, back_up, state.values, step.observation[None])
        return state._replace(sweep=sweep, values=values)

    def tables(self, state: RMaxState) -> dict[str, Array]:
        return {"value": state.values[:-1]}
