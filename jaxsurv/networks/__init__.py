"""The parts of `DQN` and `DeepSTQ` that serve any agent with a network."""

from jaxsurv.networks.fourier import FourierNetwork
from jaxsurv.networks.own import Network
from jaxsurv.networks.replay import ReplayBuffer

__all__ = ["FourierNetwork", "Network", "ReplayBuffer"]
