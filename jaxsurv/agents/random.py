"""The baseline that never learns."""

import jax.numpy as jnp
from jax import Array

from jaxsurv import sampling
from jaxsurv._core.pytrees import pytree
from jaxsurv.protocols import Briefing, Situation, Transition


@pytree
class Random:
    """Takes a uniform random action at every step. Its state is the number of actions.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.Random(), budget=10)
    >>> bool(runs.survived.any())
    False
    """

    def ignores_unreachable_states(self) -> bool:
        return True

    def init(self, key: Array, briefing: Briefing) -> Array:
        return jnp.int32(briefing.n_actions)

    def act(self, key: Array, state: Array, now: Situation) -> tuple[Array, Array]:
        draw = sampling.uniform(sampling.bits(key))
        if now.available_actions is None:
            return state, sampling.below(draw, state)
        return state, sampling.among(draw, now.available_actions)

    def learn(self, key: Array, state: Array, step: Transition) -> Array:
        return state
