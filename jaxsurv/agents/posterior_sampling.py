"""Posterior sampling for reinforcement learning (Osband, Russo and Van Roy, 2013)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv import sampling
from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree
from jaxsurv.agents.counts import MOST_OUTCOMES, Means, Successors, table_shape
from jaxsurv.agents.selection import epsilon_greedy, highest
from jaxsurv.protocols import Briefing, Situation, Transition

_TINY = 1e-30  # a gamma variate of a small shape can round to 0


class PosteriorState(NamedTuple):
    rewards: Means  # [S, A]
    successors: Successors
    available: Array | None  # [S, A]
    q: Array  # [S, A], in the world that was drawn last


class DrawnWorld(NamedTuple):
    rewards: Array  # [S, A]
    chances: Array  # [S, K, A], of the successors that have been seen
    elsewhere: Array  # [S, A]: the chance of a uniform random state


@pytree
class PosteriorSampling:
    r"""Draws a world from its posterior, and follows that world's best policy for a while.

    Mean rewards have a normal prior, and are seen through normal noise. Chances have a Dirichlet
    posterior, with the counts n of the successors and a weight for the prior:

    .. math:: r(s, a) \sim N(m_n, s_n^2) \qquad
        P(\cdot \mid s, a) \sim \text{Dirichlet}(n_1, \dots, n_K, \text{concentration})

    The last outcome stands for all states alike, which keeps memory to states x actions. The
    source is Osband, Russo and Van Roy (2013), *(More) efficient reinforcement learning via
    posterior sampling*. A life has no episodes, so a draw at time t is kept for
    about `patience` sqrt(t) steps.

    Args:
        prior_mean, prior_deviation: Of each mean reward.
        noise: The standard deviation of a reward around its mean.
        concentration: The weight of the prior on successors, in observations.
        discount: The weight of the next state's value.
        patience: How long a draw is kept.
        outcomes: How many different successors it remembers for each action.
        sweeps: Of value iteration for each draw, from the values of the draw before.

    >>> agent = js.agents.PosteriorSampling()
    >>> runs = js.simulate(js.envs.Tabular.bandit([-1, 1]), agent, 10, lives=8, horizon=100)
    """

    prior_mean: float = 0.0
    prior_deviation: float = 1.0
    noise: float = 1.0
    concentration: float = 0.5
    discount: float = 0.95
    patience: float = 1.0
    outcomes: int = 8
    sweeps: int = 20

    def __post_init__(self) -> None:
        checks.number("prior_mean", self.prior_mean)
        for name in ("prior_deviation", "noise", "concentration", "patience"):
            checks.number(name, getattr(self, name), 0, ends="(]")
        checks.number("discount", self.discount, 0, 1, "[)")
        checks.integer("outcomes", self.outcomes, 1, MOST_OUTCOMES)
        checks.integer("sweeps", self.sweeps, 1, 10**6)

    def init(self, key: Array, briefing: Briefing) -> PosteriorState:
        shape = table_shape(briefing)
        counts = Means.empty(*shape), Successors.empty(*shape, self.outcomes)
        q = jnp.full(shape, self.prior_mean / (1 - self.discount), jnp.float32)
        state = PosteriorState(*counts, briefing.available_actions, q)
        return state._replace(q=self._solve(self.draw(key, state), state))

    def draw(self, key: Array, state: PosteriorState) -> DrawnWorld:
        for_rewards, for_prior, for_seen = jax.random.split(key, 3)
        strength = (self.noise / self.prior_deviation) ** 2
        mean, variance = state.rewards.posterior(self.prior_mean, strength, self.noise**2)
        noise = sampling.normal(sampling.bits(for_rewards, mean.shape))
        counts = state.successors.counts

        def draw_slot(slot: Array, weights: Array) -> Array:
            drawn = sampling.gamma(jax.random.fold_in(for_seen, slot), counts[:, slot].clip(1))
            return weights.at[:, slot].set(jnp.where(counts[:, slot] > 0, drawn, 0))

        weights = jnp.zeros(counts.shape, jnp.float32)
        weights = lax.fori_loop(0, state.successors.width, draw_slot, weights)
        prior = sampling.gamma(for_prior, jnp.full(mean.shape, self.concentration)) + _TINY
        total = prior + weights.sum(axis=1)
        return DrawnWorld(
            mean + jnp.sqrt(variance) * noise, weights / total[:, None], prior / total
        )

    def _solve(self, world: DrawnWorld, state: PosteriorState) -> Array:
        def sweep(_: Array, q: Array) -> Array:
            values = highest(q, state.available)
            anywhere, values = values.mean(), jnp.append(values, 0)

            def add(slot: Array, total: Array) -> Array:
                return total + world.chances[:, slot] * values[state.successors.states[:, slot]]

            ahead = lax.fori_loop(0, state.successors.width, add, world.elsewhere * anywhere)
            return world.rewards + self.discount * ahead

        return lax.fori_loop(0, self.sweeps, sweep, state.q)

    def act(
        self, key: Array, state: PosteriorState, now: Situation
    ) -> tuple[PosteriorState, Array]:
        return state, epsilon_greedy(key, state.q[now.observation], available=now.available_actions)

    def learn(self, key: Array, state: PosteriorState, step: Transition) -> PosteriorState:
        for_counts, for_draw = jax.random.split(key)
        pair = step.observation, step.action
        state = state._replace(
            rewards=state.rewards.plus(pair, step.reward),
            successors=state.successors.plus(for_counts, *pair, state.successors.after(step)),
        )

        def draws_by(time: Array) -> Array:
            return jnp.floor(2 * jnp.sqrt(time.astype(jnp.float32)) / self.patience)

        is_due = draws_by(step.time + 1) > draws_by(step.time)
        q = lax.cond(
            is_due, lambda: self._solve(self.draw(for_draw, state), state), lambda: state.q
        )
        return state._replace(q=q)

    def tables(self, state: PosteriorState) -> dict[str, Array]:
        return {"q": state.q}
