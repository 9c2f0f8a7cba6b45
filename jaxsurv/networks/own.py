"""Users' own networks: plain functions, and modules of Flax or Equinox, neither imported here."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike

from jaxsurv._core.pytrees import pytree, static
from jaxsurv.networks.contract import Parameters, ValueNetwork
from jaxsurv.protocols import Briefing, Observation, Transition


@pytree
class Network:
    """A network as two plain functions. Both get one observation, without an axis for the batch.

    Args:
        init: Returns the first parameters, as any pytree, for a key and an observation.
        apply: Returns the value of each action, for the parameters and an observation.

    >>> linear = js.networks.Network(lambda key, x: jnp.zeros((2, 4)), lambda w, x: x @ w)
    >>> js.check_agent(js.agents.DQN(network=linear), js.envs.SurvivalField())
    """

    init: Callable[[Array, Observation], Any] = static()
    apply: Callable[[Any, Observation], Array] = static()

    def __post_init__(self) -> None:
        if not (callable(self.init) and callable(self.apply)):
            raise TypeError("init and apply must be functions")

    def first_parameters(self, key: Array, briefing: Briefing, shift: ArrayLike) -> Parameters:
        return Parameters(self.init(key, briefing.observation))

    def values(self, parameters: Parameters, observation: Observation) -> Array:
        return self.apply(parameters.trained, observation)

    def observe(self, parameters: Parameters, step: Transition) -> Parameters:
        return parameters


@pytree
class _Module:
    """A callable pytree, with its arrays apart from all that has to be compiled in."""

    arrays: list[Array]
    others: tuple[Any, ...] = static()  # all leaves, with None for each array
    structure: PyTreeDef = static()

    @classmethod
    def of(cls, module: Any) -> _Module:
        leaves, structure = jax.tree.flatten(module)
        arrays = [jnp.asarray(x) for x in leaves if isinstance(x, Array | np.ndarray)]
        if not arrays or not all(jnp.issubdtype(x.dtype, jnp.floating) for x in arrays):
            raise TypeError("a network's module must hold arrays, and all of them floats")
        others = tuple(None if isinstance(x, Array | np.ndarray) else x for x in leaves)
        return cls(arrays, others, structure)

    def apply(self, observation: Observation) -> Array:
        arrays = iter(self.arrays)
        leaves = [next(arrays) if x is None else x for x in self.others]
        return self.structure.unflatten(leaves)(observation)


def as_network(network: Any) -> ValueNetwork:
    """Return any form of network that an agent accepts in the one form that it uses."""
    if isinstance(network, type):
        raise TypeError(f"network must be an instance: write {network.__name__}(...)")
    if hasattr(network, "first_parameters"):
        return network
    if hasattr(network, "init") and hasattr(network, "apply"):
        return Network(network.init, network.apply)
    if not callable(network):
        raise TypeError(
            "network must be a js.networks.Network, a module of Flax or Equinox, or a function "
            f"that returns a module for a key, got {network!r}"
        )
    # Not a closure of ours, which the engine would take for code that never changes.
    return Network(functools.partial(_first_module, network), _Module.apply)


def _first_module(network: Any, key: Array, observation: Observation) -> _Module:
    is_function = jax.tree_util.all_leaves([network])
    return _Module.of(network(key) if is_function else network)
