"""The baseline that never learns."""

import jax.numpy as jnp
from jax import Array

from jaxsurv import sampling
from jaxsurv._core.pytrees import pytree
from jaxsurv.protocols import Briefing, Situation, Transition


@pytree
class Random:
    """Takes a uniform random action at every step. Its state is the number of actions."""

    def init(self, key: Array, briefing: Briefing) -> Array:
        return jnp.int32(briefing.n_actions)

    def act(self, key: Array, state: Array, now: Situation) -> tuple[Array, Array]:
        return state, sampling.below(sampling.uniform(sampling.bits(key)), state)

    def learn(self, key: Array, state: Array, step: Transition) -> Array:
        return state
