"""Agents, and the parts from which to build more."""

from jaxsurv.agents.q_learning import QLearning
from jaxsurv.agents.random import Random
from jaxsurv.agents.selection import epsilon_greedy
from jaxsurv.agents.stq import STQ
from jaxsurv.agents.thermostat import thermostat

__all__ = ["STQ", "QLearning", "Random", "epsilon_greedy", "thermostat"]
