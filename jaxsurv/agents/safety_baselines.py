"""The baselines of Wachi, Hashimoto and Hashimoto (2024). None of them is safe in the long term."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree
from jaxsurv.agents.certifying import Certifying
from jaxsurv.agents.selection import epsilon_greedy
from jaxsurv.protocols import Briefing, Situation, Transition
from jaxsurv.safety import planner, rules
from jaxsurv.safety.diagnostics import Diagnostics
from jaxsurv.safety.experience import Experience, observations
from jaxsurv.safety.glm import full_precision
from jaxsurv.safety.knowledge import SafetyKnowledge
from jaxsurv.safety.newton import whitener


class PlannerState(NamedTuple):
    experience: Experience
    diagnostics: Diagnostics


class Planning:
    """The loop of an agent that has no confidence bounds. It supplies each action's patience."""

    def patience(self, known: SafetyKnowledge) -> Array:
        raise NotImplementedError

    def init(self, key: Array, briefing: Briefing) -> PlannerState:
        experience = Experience.at_birth(self, briefing)
        return PlannerState(experience, Diagnostics.at_birth(experience.geometry))

    def act(self, key: Array, state: PlannerState, now: Situation) -> tuple[PlannerState, Array]:
        experience, diagnostics = state
        appraisal = planner.appraise(experience, self.patience(experience.known), now)
        action = epsilon_greedy(key, planner.allowed_values(experience, appraisal, now.observation))
        diagnostics = diagnostics.after(experience.geometry, appraisal.admitted, now)
        return PlannerState(experience, diagnostics), action

    def learn(self, key: Array, state: PlannerState, step: Transition) -> PlannerState:
        return state._replace(experience=state.experience.after(step))

    def mode(self, state: PlannerState) -> Array:
        return state.diagnostics.falling_back

    def measures(self, state: PlannerState) -> dict[str, Array]:
        return {"fallback_steps": state.diagnostics.fallback_steps}


@pytree
class Unsafe(Planning):
    r"""Plans for reward alone, by backward induction with the chances that it has estimated.

    .. math:: V_n(s) = \max_a \, \Big[ r(s, a) + \sum_{s'} \hat P(s' \mid s, a) \, V_{n-1}(s') \Big]

    The other safety agents take this maximum over the actions that they admit. It is a baseline of
    Wachi, Hashimoto and Hashimoto (2024), arXiv:2401.03786.

    >>> agent = js.agents.Unsafe()
    >>> runs = js.simulate(js.envs.HazardGrid(), agent, horizon=50)  # doctest: +SKIP
    """

    def patience(self, known: SafetyKnowledge) -> Array:
        return jnp.float32(planner.ALWAYS)


@pytree
class Linear(Planning):
    r"""Models the chance of a safe label as linear in the features, by ridge regression.

    With the estimate u, the matrix V of the regression and the failure probability p, it admits an
    action with the features x if

    .. math:: 1 + x \cdot u - \sqrt{\tfrac12 \log(1 / p) \; x^\top V^{-1} x} \ge \text{threshold}

    It is our reading of a baseline of Wachi, Hashimoto and Hashimoto (2024), arXiv:2401.03786.

    Args:
        threshold: The least chance of a safe label.
        failure_probability: Sets the width of the confidence interval.

    >>> agent = js.agents.Linear()
    >>> runs = js.simulate(js.envs.HazardGrid(), agent, horizon=50)  # doctest: +SKIP
    """

    threshold: float = 0.5
    failure_probability: float = 0.05

    def __post_init__(self) -> None:
        checks.number("threshold", self.threshold, 0, 1)
        checks.number("failure_probability", self.failure_probability, 0, 1, "()")

    @full_precision
    def patience(self, known: SafetyKnowledge) -> Array:
        features, trials, successes = observations(known)
        ridge = jnp.eye(features.shape[1], dtype=features.dtype)
        rows = whitener((features.T * trials) @ features + ridge) @ features.T
        estimate = 1 + (rows @ (successes - trials)) @ rows
        width = jnp.sqrt(-jnp.log(self.failure_probability) / 2 * jnp.square(rows).sum(axis=0))
        return rules.certified(estimate - width, self.threshold).reshape(known.trials.shape)


@pytree
class Instantaneous(Certifying):
    r"""Admits an action that is itself likely to be safe, whatever may follow it.

    .. math:: \sigma(\ell(s, a)) \ge 1 - \delta

    Here l is the GLM's lower bound on the score. It is a baseline of Wachi, Hashimoto and Hashimoto
    (2024), arXiv:2401.03786.

    Args:
        delta, failure_probability, optimizer, iterations: As for `Shield`.

    >>> agent = js.agents.Instantaneous()
    >>> runs = js.simulate(js.envs.HazardGrid(), agent, horizon=50)  # doctest: +SKIP
    """

    def threshold(self, episode_length: int) -> Array:
        return rules.threshold(self.delta, 1)

    def rule_for(self, known: SafetyKnowledge, memory: None) -> rules.Rule:
        return rules.Threshold(self.threshold(1), looks_ahead=False)
