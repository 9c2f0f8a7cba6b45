"""What a learner needs of a network."""

from typing import Any, NamedTuple, Protocol

from jax import Array
from jax.typing import ArrayLike

from jaxsurv.protocols import Briefing, Observation, Transition


class Parameters(NamedTuple):
    trained: Any
    fixed: Any = None  # which no optimizer sees


class ValueNetwork(Protocol):
    def first_parameters(self, key: Array, briefing: Briefing, shift: ArrayLike) -> Parameters:
        """Return those of a newborn agent, which adds up to `shift` to its values."""

    def values(self, parameters: Parameters, observation: Observation) -> Array:
        """Return the value of each action, for one observation."""

    def observe(self, parameters: Parameters, step: Transition) -> Parameters:
        """Let the fixed parameters follow the observations."""
