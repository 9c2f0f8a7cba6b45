"""A world of gymnax, as a world with one life."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree, static
from jaxsurv.protocols import Outcome, Start

_ENDS = "restart", "ruin", "success"


@pytree
class Gymnax:
    """What `from_gymnax` returns. It uses only the public `reset` and `step`, so wrappers hold."""

    params: Any
    end: str
    cost: float
    n_actions: int
    env: Any = static()

    n_states = 0

    def __post_init__(self) -> None:
        checks.one_of("end", self.end, _ENDS)
        checks.number("cost", self.cost)

    @property
    def observation_bounds(self) -> tuple[Any, Any]:
        space = self.env.observation_space(self.params)
        low, high = getattr(space, "low", -np.inf), getattr(space, "high", np.inf)
        shape = getattr(space, "shape", ())
        return jnp.broadcast_to(low, shape), jnp.broadcast_to(high, shape)

    def reset(self, key: Array) -> tuple[Any, Start]:
        observation, state = self.env.reset(key, self.params)
        return state, Start(observation)

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, Outcome]:
        observation, after, reward, terminated, truncated, _ = self.env.step(
            key, state, action, self.params
        )
        # gymnax has already reset an episode that has ended.
        restarted = jnp.where(terminated, self.end == "restart", truncated)
        ruined = jnp.logical_and(terminated, self.end == "ruin")
        return after, Outcome(observation, reward - self.cost, terminated, restarted, ruined=ruined)


def from_gymnax(env: Any, params: Any = None, *, end: str = "restart", cost: float = 0.0) -> Gymnax:
    """Import a world of gymnax that has discrete actions.

    An episode that reaches its time limit is truncated: the life goes on in a new one, whatever
    `end` is, and the step is not terminal.

    Args:
        env: The environment, as from `gymnax.make`.
        params: Its parameters, by default `env.default_params`. Each can be swept, as in
            `over={"env.params.gravity": [5, 10]}`.
        end: What it means when an episode terminates. "restart" begins another in the same life,
            "ruin" ends the life in ruin, and "success" ends it as survived.
        cost: Of living. It is taken off each reward.

    Returns:
        The world.

    >>> import gymnax  # doctest: +SKIP
    >>> pole = js.envs.from_gymnax(*gymnax.make("CartPole-v1"), end="ruin")  # doctest: +SKIP
    """
    if not hasattr(env, "default_params"):
        raise TypeError(f"env must be of gymnax, as in from_gymnax(*gymnax.make(id)), got {env!r}")
    params = env.default_params if params is None else params
    if not isinstance(params, type(env.default_params)):
        raise TypeError(f"params must be those of {env.name}, got {params!r}")
    space = env.action_space(params)
    if not hasattr(space, "n"):
        raise ValueError(f"{env.name} must have discrete actions, but has a {type(space).__name__}")
    world = Gymnax(params, end, cost, int(space.n), env)
    key = jax.random.key(0)
    if len(jax.eval_shape(lambda: env.step(key, world.reset(key)[0], 0, params))) != 6:
        raise ValueError("env must tell termination from truncation, as gymnax does from 1.1")
    return world
