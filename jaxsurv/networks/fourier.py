"""The default network."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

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
    lowest: Array  # [D]
    highest: Array  # [D]


class Fixed(NamedTuple):
    waves: Waves | None  # unless states are numbered
    value_scale: Array


@pytree
class FourierNetwork:
    r"""A ReLU network on random Fourier features (Rahimi and Recht, 2007) of the observation.

    .. math:: \phi_j(x) = \sin(\omega_j \cdot (x / d) + b_j), \qquad
        \omega_j \sim N(0, I), \quad b_j \sim U(0, 2 \pi)

    Each number of the observation has its own length d: `length_scale` times the most that it has
    changed in one step, but at most twice the range that it has covered. So its unit does not
    matter. What is learned in one place reaches a few steps, and leaves values further off as they
    were. A numbered state is one-hot encoded instead.

    Args:
        features: How many there are.
        hidden: The width of each hidden layer.
        length_scale: In steps.
        value_scale: Multiplies the output. By default it is a tenth of the largest number among
            the agent's initial values, or 1 if that is 0. Saved parameters bring their own.

    >>> agent = js.agents.DQN(network=js.networks.FourierNetwork(64, hidden=(64, 64)))
    >>> agent.network.hidden
    (64, 64)
    """

    features: int = 32
    hidden: tuple[int, ...] = static((32,))
    length_scale: float = 6.0
    value_scale: float | None = None

    def __post_init__(self) -> None:
        checks.integer("features", self.features, 1, _MOST_UNITS)
        widths = checks.items("hidden", self.hidden, "a list of widths")
        assign(self, hidden=tuple(checks.integer("hidden", x, 1, _MOST_UNITS) for x in widths))
        checks.number("length_scale", self.length_scale, 0, ends="(]")
        if self.value_scale is not None:
            assign(self, value_scale=checks.number("value_scale", self.value_scale, 0, ends="(]"))

    def first_parameters(self, key: Array, briefing: Briefing, shift: ArrayLike = 0) -> Parameters:
        """Return those of a newborn agent, which adds up to `shift` to its values."""
        sizes = briefing.n_states or self.features, *self.hidden, briefing.n_actions
        for_frequencies, for_phases, *keys = jax.random.split(key, len(sizes) + 1)
        layers = []
        for number, (own, shape) in enumerate(zip(keys, itertools.pairwise(sizes), strict=True)):
            active = 1 if briefing.n_states and not number else shape[0]
            scale = (2 / active) ** 0.5 * (_LAST_LAYER if number == len(self.hidden) else 1)
            weights = scale * jax.random.normal(own, shape, jnp.float32)
            layers.append((weights, jnp.zeros(shape[1], jnp.float32)))
        by_shift = jnp.where(shift == 0, 1, jnp.abs(shift) / 10)
        value_scale = jnp.float32(by_shift if self.value_scale is None else self.value_scale)
        if briefing.n_states:
            return Parameters(layers, Fixed(None, value_scale))
        origin = as_vector(briefing.observation)
        frequencies = jax.random.normal(for_frequencies, (len(origin), self.features), jnp.float32)
        phases = jax.random.uniform(for_phases, (self.features,), jnp.float32)
        waves = Waves(frequencies, phases, origin, jnp.zeros_like(origin), origin, origin)
        return Parameters(layers, Fixed(waves, value_scale))

    def values(self, parameters: Parameters, observation: Observation) -> Array:
        """Return the value of each action, for one observation."""
        ((weights, bias), *layers), (waves, value_scale) = parameters
        if waves is None:
            output = weights[observation] + bias
        else:
            # A number that only a restart changes, such as a goal, has no stride.
            by_steps = jnp.where(waves.stride > 0, self.length_scale * waves.stride, jnp.inf)
            period = 2 * jnp.pi * jnp.minimum(by_steps, 2 * (waves.highest - waves.lowest))
            place = (as_vector(observation) - waves.origin) * jnp.where(period > 0, 1 / period, 0)
            output = _sine(place @ waves.frequencies + waves.phases) @ weights + bias
        for weights, bias in layers:
            output = jax.nn.relu(output) @ weights + bias
        return value_scale * output

    def observe(self, parameters: Parameters, step: Transition) -> Parameters:
        """Let the scale of the features follow a step."""
        if (waves := parameters.fixed.waves) is None:
            return parameters
        before, after = as_vector(step.observation), as_vector(step.next_observation)
        waves = waves._replace(
            stride=jnp.maximum(waves.stride, jnp.where(step.restarted, 0, jnp.abs(after - before))),
            lowest=jnp.minimum(waves.lowest, after),
            highest=jnp.maximum(waves.highest, after),
        )
        return parameters._replace(fixed=parameters.fixed._replace(waves=waves))


def _sine(turns: Array) -> Array:
    """Two parabolas, which are within 0.06 of sin(2 pi turns) at a small part of its cost."""
    offset = turns - jnp.floor(turns + 0.5)
    return 16 * offset * (0.5 - jnp.abs(offset))
