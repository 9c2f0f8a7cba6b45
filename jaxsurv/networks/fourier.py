"""The default network."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core import checks
from jaxsurv._core.pytrees import as_vector, assign, pytree, static
from jaxsurv.networks.contract import Parameters
from jaxsurv.protocols import Briefing, Observation, Transition

_MOST_UNITS = 2**16
_LAST_LAYER = 0.01  # scales its first weights, so that all values start near 0


class Waves(NamedTuple):
    frequencies: Array  # [D, F]
    phases: Array  # [F]
    origin: Array  # [D]: the first observation
    stride: Array  # [D]: the most that each number has changed in one step


@pytree
class FourierNetwork:
    r"""A ReLU network on random Fourier features (Rahimi and Recht, 2007) of the observation.

    .. math:: \phi_j(x) = \sin(\omega_j \cdot x / (\ell \, d) + b_j), \qquad
        \omega_j \sim N(0, I), \quad b_j \sim U(0, 2 \pi)

    Here d holds the most that each number of the observation has changed in one step, so the
    observation's units do not matter. What is learned in one place then reaches about l steps, and
    leaves values further off as they were. A numbered state is one-hot encoded instead.

    Args:
        features: How many there are.
        hidden: The width of each hidden layer.
        length_scale: The distance l, in steps.
        value_scale: Multiplies the output. It should be a good part of the range of the values.

    >>> agent = js.agents.DQN(network=js.networks.FourierNetwork(64, hidden=(64, 64)))
    >>> agent.network.hidden
    (64, 64)
    """

    features: int = 32
    hidden: tuple[int, ...] = static((32,))
    length_scale: float = 6.0
    value_scale: float = 10.0

    def __post_init__(self) -> None:
        checks.integer("features", self.features, 1, _MOST_UNITS)
        widths = checks.items("hidden", self.hidden, "a list of widths")
        assign(self, hidden=tuple(checks.integer("hidden", x, 1, _MOST_UNITS) for x in widths))
        for name in ("length_scale", "value_scale"):
            checks.number(name, getattr(self, name), 0, ends="(]")

    def first_parameters(self, key: Array, briefing: Briefing) -> Parameters:
        """Return those of a newborn agent."""
        sizes = briefing.n_states or self.features, *self.hidden, briefing.n_actions
        for_frequencies, for_phases, *keys = jax.random.split(key, len(sizes) + 1)
        layers = []
        for number, (own, shape) in enumerate(zip(keys, itertools.pairwise(sizes), strict=True)):
            active = 1 if briefing.n_states and not number else shape[0]
            scale = (2 / active) ** 0.5 * (_LAST_LAYER if number == len(self.hidden) else 1)
            weights = scale * jax.random.normal(own, shape, jnp.float32)
            layers.append((weights, jnp.zeros(shape[1], jnp.float32)))
        if briefing.n_states:
            return Parameters(layers)
        origin = as_vector(briefing.observation)
        frequencies = jax.random.normal(for_frequencies, (len(origin), self.features), jnp.float32)
        phases = jax.random.uniform(for_phases, (self.features,), jnp.float32)
        return Parameters(layers, Waves(frequencies, phases, origin, jnp.zeros_like(origin)))

    def values(self, parameters: Parameters, observation: Observation) -> Array:
        """Return the value of each action, for one observation."""
        ((weights, bias), *layers), waves = parameters
        if waves is None:
            output = weights[observation] + bias
        else:
            per_turn = 2 * jnp.pi * self.length_scale * waves.stride
            place = (as_vector(observation) - waves.origin) * jnp.where(
                per_turn > 0, 1 / per_turn, 0
            )
            output = _sine(place @ waves.frequencies + waves.phases) @ weights + bias
        for weights, bias in layers:
            output = jax.nn.relu(output) @ weights + bias
        return self.value_scale * output

    def observe(self, parameters: Parameters, step: Transition) -> Parameters:
        """Let the scale of the features follow a step."""
        if (waves := parameters.fixed) is None:
            return parameters
        change = jnp.abs(as_vector(step.next_observation) - as_vector(step.observation))
        stride = jnp.maximum(waves.stride, jnp.where(step.restarted, 0, change))
        return parameters._replace(fixed=waves._replace(stride=stride))


def _sine(turns: Array) -> Array:
    """Two parabolas, which are within 0.06 of sin(2 pi turns) at a small part of its cost."""
    offset = turns - jnp.floor(turns + 0.5)
    return 16 * offset * (0.5 - jnp.abs(offset))
