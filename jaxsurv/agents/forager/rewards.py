"""What Forager has learned of rewards: do they belong to actions, or to the states arrived in?"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxsurv.agents.forager.groups import TINY, Groups, Prior
from jaxsurv.protocols import Transition

_MOST_LOG_ODDS = 30.0  # so that later evidence can still turn them


class RewardBeliefs(NamedTuple):
    by_action: Prior
    by_arrival: Prior
    arrival_share: Array  # the probability that a reward depends only on the state arrived in
    cost: Array  # of a typical step into the unknown

    @property
    def noise(self) -> Array:
        share = self.arrival_share
        return share * self.by_arrival.noise + (1 - share) * self.by_action.noise


class Rewards(NamedTuple):
    by_action: Groups  # [S, A]
    by_arrival: Groups  # [S]
    by_outcome: Groups  # [S, K, A]. It is what `by_arrival` has to beat, as it knows as much
    scatter: Array  # [S, A]: sums of squares around the means
    log_odds: Array  # of `by_arrival` against `by_outcome`
    first_losses: Array  # summed over the first tries of actions
    first_sizes: Array

    @classmethod
    def empty(cls, states: int, outcomes: int, actions: int) -> Rewards:
        shapes = (states, actions), (states,), (states, outcomes, actions)
        by_action, by_arrival, by_outcome = (Groups.empty(*shape) for shape in shapes)
        scatter, zero = jnp.zeros((states, actions), jnp.float32), jnp.float32(0)
        return cls(by_action, by_arrival, by_outcome, scatter, zero, zero, zero)

    def plus(self, step: Transition, slot: Array, strength: ArrayLike, hope: ArrayLike) -> Rewards:
        """Learn from a step, whose successor is counted in `slot`."""
        state, action, reward, after = step[:4]
        pair, outcome = (state, action), (state, slot, action)
        tries, mean = self.by_action.means.at(pair)
        as_arrival, as_outcome = (
            groups.log_likelihood(index, reward, groups.prior(strength, hope), strength + 1)
            for groups, index in ((self.by_arrival, after), (self.by_outcome, outcome))
        )
        evidence = jnp.where(self.first_sizes > 0, as_arrival - as_outcome, 0)
        return Rewards(
            self.by_action.plus(pair, reward, strength),
            self.by_arrival.plus(after, reward, strength),
            self.by_outcome.plus(outcome, reward, strength),
            self.scatter.at[pair].add((reward - mean) ** 2 * tries / (tries + 1), mode="clip"),
            jnp.clip(self.log_odds + evidence, -_MOST_LOG_ODDS, _MOST_LOG_ODDS),
            self.first_losses + jnp.where(tries == 0, jnp.maximum(-reward, 0), 0),
            self.first_sizes + jnp.where(tries == 0, jnp.abs(reward), 0),
        )

    def beliefs(self, strength: ArrayLike, hope: ArrayLike) -> RewardBeliefs:
        is_bandit = len(self.scatter) == 1  # where all actions arrive alike
        losses = jnp.maximum(self.first_losses, self.first_sizes / 10)  # a scale, if nothing costs
        return RewardBeliefs(
            self.by_action.prior(strength, hope),
            self.by_arrival.prior(strength, hope),
            jnp.float32(0) if is_bandit else jax.nn.sigmoid(self.log_odds),
            losses / jnp.maximum(self.by_action.seen, 1) + TINY**0.5,
        )

    def of_actions(self, state: Array, prior: Prior, strength: ArrayLike) -> tuple[Array, Array]:
        """Return each action's estimated reward, and its standard error by its own noise."""
        mean, variance = self.by_action.posterior(state, prior)
        repeats = jnp.maximum(self.by_action.means.at(state).count - 1, 0)
        noise_ratio = (self.scatter[state] / prior.noise + 2 * strength) / (repeats + 2 * strength)
        return mean, jnp.sqrt(variance * noise_ratio)
