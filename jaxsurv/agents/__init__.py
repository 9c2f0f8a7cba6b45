"""Agents, and the parts from which to build more."""

from jaxsurv.agents.bandit_gambler import BanditGambler
from jaxsurv.agents.bandits import UCB1, AlarmedUCB, EmpiricalSum, ThompsonSampling
from jaxsurv.agents.deep_stq import DeepSTQ
from jaxsurv.agents.double_q import DoubleQLearning
from jaxsurv.agents.dqn import DQN
from jaxsurv.agents.dyna_q import DynaQ
from jaxsurv.agents.forager import Forager
from jaxsurv.agents.lobisarl import LoBiSaRL
from jaxsurv.agents.policy import Policy
from jaxsurv.agents.posterior_sampling import PosteriorSampling
from jaxsurv.agents.q_learning import QLearning
from jaxsurv.agents.r_max import RMax
from jaxsurv.agents.random import Random
from jaxsurv.agents.safest import Safest
from jaxsurv.agents.safety_baselines import Instantaneous, Linear, Unsafe
from jaxsurv.agents.sarsa import SARSA
from jaxsurv.agents.scout import Scout
from jaxsurv.agents.selection import epsilon_greedy
from jaxsurv.agents.shield import Shield
from jaxsurv.agents.stq import STQ
from jaxsurv.agents.thermostat import thermostat
from jaxsurv.agents.two_modes import TwoModes

__all__ = [
    "DQN",
    "SARSA",
    "STQ",
    "UCB1",
    "AlarmedUCB",
    "BanditGambler",
    "DeepSTQ",
    "DoubleQLearning",
    "DynaQ",
    "EmpiricalSum",
    "Forager",
    "Instantaneous",
    "Linear",
    "LoBiSaRL",
    "Policy",
    "PosteriorSampling",
    "QLearning",
    "RMax",
    "Random",
    "Safest",
    "Scout",
    "Shield",
    "ThompsonSampling",
    "TwoModes",
    "Unsafe",
    "epsilon_greedy",
    "thermostat",
]
