"""An agent that learns where it is safe, and gambles only out of a budget of failures."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree, static
from jaxsurv.agents.certifying import SafetyState
from jaxsurv.agents.shield import Shield
from jaxsurv.protocols import Briefing, Situation, Transition
from jaxsurv.safety import particles as posterior
from jaxsurv.safety.diagnostics import complaint
from jaxsurv.safety.particles import Particles


class Gamble(NamedTuple):
    """The plan of one episode, by action and state."""

    is_bold: Array
    risks: Array  # the posterior mean of R
    bonus: Array


class ScoutState(NamedTuple):
    shield: SafetyState
    particles: Particles
    gamble: Gamble
    has_failed: Array  # in this episode
    failures: Array  # unsafe episodes so far
    bold_episodes: Array


@pytree
class Scout:
    r"""Enlarges its safe region by gambling, for as long as a budget of failures can pay.

    It is ours. With F unsafe episodes among the k so far, it is bold in the next only if

    .. math:: \text{allowance} + \text{rate} \cdot k - F \ge 1

    So no bold episode overdraws that budget, whatever the world. This is weaker than Shield's
    promise, as a bold episode may well be unsafe. The other episodes follow Shield's rule, and keep
    its guarantee.

    A bold episode treats an action as certified if, by the posterior, repeating it for a whole
    episode is unsafe with a chance R of at most `risk` on average. It adds a bonus for the
    variance of R to the reward. After an unsafe label it goes back to the certified states.

    Args:
        allowance: The budget at birth, in unsafe episodes.
        rate: What each episode adds to it.
        risk: The highest mean of R that a bold episode accepts.
        curiosity: The bonus for an action whose R is as uncertain as can be, as a share of the
            range of the rewards.
        caution: The penalty for an R of 1, in the same unit.
        particles: How many represent the posterior.
        delta, failure_probability, optimizer, iterations: For its `Shield`.

    >>> world, agent = js.envs.HazardGrid(initial_samples=10), js.agents.Scout(allowance=1)
    >>> runs = js.simulate(world, agent, lives=8, horizon=1000, episodes=20)  # doctest: +SKIP
    """

    allowance: float = 0.0
    rate: float = 0.04
    risk: float = 0.4
    curiosity: float = 0.1
    caution: float = 0.1
    particles: int = 512
    delta: float = 0.01
    failure_probability: float = 0.05
    optimizer: Any = static(None)
    iterations: int = 200

    def __post_init__(self) -> None:
        for name in ("allowance", "curiosity", "caution"):
            checks.number(name, getattr(self, name), 0)
        checks.number("rate", self.rate, 0, 1)
        checks.number("risk", self.risk, 0, 1)
        checks.integer("particles", self.particles, 8, 10**6)
        self._shield  # noqa: B018 (building it checks its fields)

    @property
    def _shield(self) -> Shield:
        return Shield(self.delta, self.failure_probability, self.optimizer, self.iterations)

    def init(self, key: Array, briefing: Briefing) -> ScoutState:
        shield = self._shield.init(key, briefing)
        particles = Particles.prior(key, shield.experience.known, self.particles)
        no, none, zero = jnp.array(False), jnp.zeros_like(shield.lower), jnp.int32(0)
        return ScoutState(shield, particles, Gamble(no, none, none), no, zero, zero)

    def act(self, key: Array, state: ScoutState, now: Situation) -> tuple[ScoutState, Array]:
        opens = state.shield.experience.steps_before(now.time) == 0
        state = lax.cond(opens, lambda: self._open_episode(key, state, now.time), lambda: state)
        shield, action = self._shield.choose(key, state.shield, now, *self._view(state))
        # Warnings are about Shield's guarantee, so they go by the cautious episodes.
        before = state.shield.diagnostics._replace(held_at_start=shield.diagnostics.held_at_start)
        keep = functools.partial(jnp.where, state.gamble.is_bold)
        shield = shield._replace(diagnostics=jax.tree.map(keep, before, shield.diagnostics))
        return state._replace(shield=shield), action

    def _open_episode(self, key: Array, state: ScoutState, time: Array) -> ScoutState:
        known = state.shield.experience.known
        steps = known.geometry.episode_length
        is_bold = self.allowance + self.rate * (time // steps) - state.failures >= 1
        particles, weights = posterior.updated(
            jax.random.fold_in(key, 1), state.particles, known, is_bold
        )
        risks = -jnp.expm1(steps * jax.nn.log_sigmoid(posterior.scores(known, particles.points)))
        mean, square = ((weights @ x).reshape(known.trials.shape) for x in (risks, risks**2))
        bonus = 4 * self.curiosity * (square - mean**2) - self.caution * mean
        return state._replace(
            shield=self._shield.refitted(state.shield),
            particles=particles,
            gamble=Gamble(is_bold, mean, bonus),
            has_failed=jnp.array(False),
            bold_episodes=state.bold_episodes + is_bold,
        )

    def _view(self, state: ScoutState) -> tuple[Array, Array]:
        """Return the bounds and the rewards on which its Shield is to act."""
        shield, (is_bold, risks, bonus) = state.shield, state.gamble
        known, is_retreating = shield.experience.known, is_bold & state.has_failed
        span = jnp.ptp(known.rewards)
        scaled = (known.rewards - known.rewards.min()) / jnp.where(span > 0, span, 1)
        is_certified = shield.lower >= self._shield.rule_for(known, shield.memory).z
        # One step outside the certified states costs more than an episode inside can earn.
        retreat = jnp.where(is_certified, scaled, -known.geometry.episode_length * (1 + risks))
        lower = jnp.where(is_retreating | (is_bold & (risks <= self.risk)), jnp.inf, shield.lower)
        return lower, jnp.select([is_retreating, is_bold], [retreat, scaled + bonus], known.rewards)

    def learn(self, key: Array, state: ScoutState, step: Transition) -> ScoutState:
        is_unsafe = ~jnp.asarray(step.safe)
        return state._replace(
            shield=self._shield.learn(key, state.shield, step),
            has_failed=state.has_failed | is_unsafe,
            failures=state.failures + (is_unsafe & ~state.has_failed),
        )

    def mode(self, state: ScoutState) -> Array:
        return ~state.gamble.is_bold

    def measures(self, state: ScoutState) -> dict[str, Array]:
        own = {"unsafe_episodes": state.failures, "bold_episodes": state.bold_episodes}
        return self._shield.measures(state.shield) | own

    def curves(self, state: ScoutState) -> dict[str, Array]:
        return self._shield.curves(state.shield)

    def tables(self, state: ScoutState) -> dict[str, Array]:
        return self._shield.tables(state.shield)

    def review(self, measures: Mapping[str, np.ndarray]) -> str | None:
        return complaint(type(self).__name__, measures, self._shield.explain)
