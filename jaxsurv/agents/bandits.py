"""Index policies for bandits. In a world with several states, each state is a bandit of its own."""

import math
from abc import ABC, abstractmethod

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv import sampling
from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree
from jaxsurv.agents.counts import Means, table_shape
from jaxsurv.agents.selection import epsilon_greedy
from jaxsurv.protocols import Briefing, Situation, Transition


class IndexPolicy(ABC):
    """Keeps each arm's mean reward, and pulls an arm of the highest index."""

    @abstractmethod
    def index(self, key: Array, arms: Means, budget: Array) -> Array:
        """Return a number for each arm."""

    def init(self, key: Array, briefing: Briefing) -> Means:
        return Means.empty(*table_shape(briefing))

    def act(self, key: Array, state: Means, now: Situation) -> tuple[Means, Array]:
        index = self.index(jax.random.fold_in(key, 0), state.at(now.observation), now.budget)
        return state, epsilon_greedy(key, index, available=now.available_actions)

    def learn(self, key: Array, state: Means, step: Transition) -> Means:
        return state.plus((step.observation, step.action), step.reward)

    def tables(self, state: Means) -> dict[str, Array]:
        return {"pulls": state.count, "mean": state.mean}


def upper_bound(arms: Means, width: float) -> Array:
    radius = jnp.sqrt(2 * jnp.log(arms.count.sum().clip(1)) / arms.count.clip(1))
    return jnp.where(arms.count > 0, arms.mean + width * radius, jnp.inf)


def wins_and_losses(arms: Means, stake: float) -> tuple[Array, Array]:
    """Return the numbers of rewards of +stake and -stake that would give each arm its mean."""
    wins = arms.count * (1 + jnp.clip(arms.mean / stake, -1, 1)) / 2
    return wins, arms.count - wins


@pytree
class UCB1(IndexPolicy):
    r"""Pulls each arm once, and then the one with the highest upper confidence bound.

    .. math:: \bar r_a + \text{width} \, \sqrt{2 \log(t) / n_a}

    Here t counts the pulls so far, and n those of the arm. The source is Auer, Cesa-Bianchi and
    Fischer (2002), *Finite-time analysis of the multiarmed bandit problem*.

    Args:
        width: The highest reward less the lowest. Smaller values explore less.

    >>> arms = js.envs.Tabular.bernoulli_bandit([0.4, 0.7])
    >>> runs = js.simulate(arms, js.agents.UCB1(), 10, lives=8, horizon=100)
    """

    width: float = 2.0

    def __post_init__(self) -> None:
        checks.number("width", self.width, 0)

    def index(self, key: Array, arms: Means, budget: Array) -> Array:
        return upper_bound(arms, self.width)


@pytree
class AlarmedUCB(IndexPolicy):
    """`UCB1` that pulls the arm of the highest mean while its budget is low.

    An arm that has not been pulled then has the mean 0. The policy is Perotto's.

    Args:
        safety_threshold: It is greedy while the budget is at or under this.
        width: As for `UCB1`.

    >>> arms = js.envs.Tabular.bernoulli_bandit([0.4, 0.7])
    >>> runs = js.simulate(arms, js.agents.AlarmedUCB(5), 10, lives=8, horizon=100)
    """

    safety_threshold: float = 10.0
    width: float = 2.0

    def __post_init__(self) -> None:
        checks.number("safety_threshold", self.safety_threshold, -math.inf, math.inf)
        checks.number("width", self.width, 0)

    def index(self, key: Array, arms: Means, budget: Array) -> Array:
        return jnp.where(budget <= self.safety_threshold, arms.mean, upper_bound(arms, self.width))


@pytree
class ThompsonSampling(IndexPolicy):
    r"""Draws each arm's mean from its posterior, and pulls the highest.

    .. math:: \text{Beta}(\text{wins} + 1, \text{losses} + 1) \qquad \text{or} \qquad
        N\Big(\frac{n \bar r}{n + 1}, \frac{\text{scale}^2}{n + 1}\Big)

    The sources are Thompson (1933), and Agrawal and Goyal (2013), *Further optimal regret bounds
    for Thompson sampling*.

    Args:
        scale: Rewards are +scale or -scale, and one in between counts as part of a win. For
            Gaussian rewards it is their standard deviation.
        gaussian: Take the second posterior.

    >>> arms = js.envs.Tabular.bernoulli_bandit([0.4, 0.7])
    >>> runs = js.simulate(arms, js.agents.ThompsonSampling(), 10, lives=8, horizon=100)
    """

    scale: float = 1.0
    gaussian: bool = False

    def __post_init__(self) -> None:
        checks.number("scale", self.scale, 0, ends="(]")

    def index(self, key: Array, arms: Means, budget: Array) -> Array:
        if not self.gaussian:
            wins, losses = wins_and_losses(arms, self.scale)
            return sampling.beta(key, wins + 1, losses + 1)
        mean, variance = arms.posterior(0, 1, self.scale**2)
        return mean + jnp.sqrt(variance) * sampling.normal(sampling.bits(key, mean.shape))


@pytree
class EmpiricalSum:
    """Pulls the arm that has paid the most in all, so it leaves an arm only when that has lost.

    It is ruined only after every arm has lost about an equal share of the budget. Riou, Honda and
    Sugiyama (2024), *The survival bandit problem*, study policies of this kind.

    >>> arms = js.envs.Tabular.bernoulli_bandit([0.4, 0.7])
    >>> runs = js.simulate(arms, js.agents.EmpiricalSum(), 10, lives=8, horizon=100)
    """

    def init(self, key: Array, briefing: Briefing) -> Array:
        return jnp.zeros(table_shape(briefing), jnp.float32)

    def act(self, key: Array, sums: Array, now: Situation) -> tuple[Array, Array]:
        return sums, epsilon_greedy(key, sums[now.observation], available=now.available_actions)

    def learn(self, key: Array, sums: Array, step: Transition) -> Array:
        return sums.at[step.observation, step.action].add(step.reward, mode="clip")

    def tables(self, sums: Array) -> dict[str, Array]:
        return {"sum": sums}
