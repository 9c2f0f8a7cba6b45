"""Agents, and the parts from which to build more."""

from jaxsurv.agents.forager import Forager
from jaxsurv.agents.lobisarl import LoBiSaRL
from jaxsurv.agents.policy import Policy
from jaxsurv.agents.q_learning import QLearning
from jaxsurv.agents.random import Random
from jaxsurv.agents.safest import Safest
from jaxsurv.agents.safety_baselines import Instantaneous, Linear, Unsafe
from jaxsurv.agents.scout import Scout
from jaxsurv.agents.selection import epsilon_greedy
from jaxsurv.agents.shield import Shield
from jaxsurv.agents.stq import STQ
from jaxsurv.agents.thermostat import thermostat
from jaxsurv.agents.two_modes import TwoModes

__all__ = [
    "STQ",
    "Forager",
    "Instantaneous",
    "Linear",
    "LoBiSaRL",
    "Policy",
    "QLearning",
    "Random",
    "Safest",
    "Scout",
    "Shield",
    "TwoModes",
    "Unsafe",
    "epsilon_greedy",
    "thermostat",
]
