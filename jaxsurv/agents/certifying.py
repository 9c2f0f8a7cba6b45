"""The loop of every agent that admits actions by confidence bounds: a bound, a rule, a planner."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree, static
from jaxsurv.agents.selection import epsilon_greedy
from jaxsurv.protocols import Briefing, Situation, Transition
from jaxsurv.safety import belief as bounds
from jaxsurv.safety import planner, rules
from jaxsurv.safety.belief import Belief
from jaxsurv.safety.diagnostics import Diagnostics, Typical, complaint
from jaxsurv.safety.experience import Experience
from jaxsurv.safety.glm import LogisticGLM
from jaxsurv.safety.knowledge import SafetyKnowledge, by_state
from jaxsurv.safety.rules import Rule


class SafetyState(NamedTuple):
    experience: Experience
    belief: Belief
    memory: Any  # the rule's
    diagnostics: Diagnostics

    @property
    def lower(self) -> Array:
        return self.belief.lower(self.experience.known)


@pytree
class Certifying:
    """An agent supplies the rule, and says what holds it if it cannot move."""

    delta: float = 0.05
    failure_probability: float = 0.05
    optimizer: Any = static(None)
    iterations: int = 200

    def __post_init__(self) -> None:
        checks.number("delta", self.delta, 0, 1, "()")
        LogisticGLM(1.0, 0.0, self.failure_probability, self.optimizer, self.iterations)

    def rule_for(self, known: SafetyKnowledge, memory: Any) -> Rule:
        raise NotImplementedError

    def first_memory(self, known: SafetyKnowledge) -> Any:
        return None

    def threshold(self, episode_length: int) -> Array:
        """Return z, the score at which a whole episode is safe with probability 1 - delta."""
        return rules.threshold(self.delta, episode_length)

    def _model(self, known: SafetyKnowledge) -> LogisticGLM:
        fit = self.failure_probability, self.optimizer, self.iterations
        return LogisticGLM(known.weight_bound, known.offset, *fit)  # type: ignore[arg-type]

    def init(self, key: Array, briefing: Briefing) -> SafetyState:
        experience = Experience.at_birth(self, briefing)
        known = experience.known
        belief, diagnostics = (
            bounds.prior(self._model(known), known),
            Diagnostics.at_birth(known.geometry),
        )
        return SafetyState(experience, belief, self.first_memory(known), diagnostics)

    def act(self, key: Array, state: SafetyState, now: Situation) -> tuple[SafetyState, Array]:
        known = state.experience.known
        belief = lax.cond(
            state.experience.steps_before(now.time) == 0,
            lambda: self.refitted(state).belief,
            lambda: bounds.update_ellipsoid(self._model(known), known, state.belief),
        )
        state = state._replace(belief=belief)
        return self.choose(key, state, now, state.lower, known.rewards)

    def refitted(self, state: SafetyState) -> SafetyState:
        known = state.experience.known
        patience = self.rule_for(known, state.memory).own_patience
        return state._replace(
            belief=bounds.refit(self._model(known), known, state.belief, patience)
        )

    def choose(
        self, key: Array, state: SafetyState, now: Situation, lower: Array, rewards: Array
    ) -> tuple[SafetyState, Array]:
        """Take the best action for some rewards, among those that are admitted on some bounds."""
        experience, belief, memory, diagnostics = state
        known = experience.known
        planned = experience._replace(known=known._replace(rewards=rewards))
        appraisal, memory = self.rule_for(known, memory).appraise(planned, lower, memory, now)
        appraisal = appraisal._replace(admitted=appraisal.admitted & ~belief.interval.is_empty)
        at_start = bounds.start_bound(known, state.lower)
        diagnostics = diagnostics.after(known.geometry, appraisal.admitted, now, at_start)
        action = epsilon_greedy(key, planner.allowed_values(experience, appraisal, now.observation))
        return SafetyState(experience, belief, memory, diagnostics), action

    def learn(self, key: Array, state: SafetyState, step: Transition) -> SafetyState:
        rule = self.rule_for(state.experience.known, state.memory)
        memory = rule.after(state.experience, state.lower, state.memory, step)
        return state._replace(experience=state.experience.after(step), memory=memory)

    def mode(self, state: SafetyState) -> Array:
        return state.diagnostics.falling_back

    def measures(self, state: SafetyState) -> dict[str, Array]:
        recorded = state.diagnostics._asdict()
        del recorded["has_begun"], recorded["falling_back"]
        z = self.rule_for(state.experience.known, state.memory).z
        return recorded | {"contradicted": state.belief.interval.is_empty, "threshold": z}

    def curves(self, state: SafetyState) -> dict[str, Array]:
        z = self.rule_for(state.experience.known, state.memory).z
        return {"certified_states": jnp.sum((state.lower >= z).any(axis=0))}

    def tables(self, state: SafetyState) -> dict[str, Array]:
        shape, ends = state.lower.shape, state.belief.interval._asdict()
        return {name: by_state(x.reshape(shape)) for name, x in ends.items()}

    def review(self, measures: Mapping[str, np.ndarray]) -> str | None:
        return complaint(type(self).__name__, measures, self.explain)

    def explain(self, typical: Typical, can_stay: bool) -> str:
        needed = f"{'a move' if can_stay else 'an action'} needs {typical['threshold']:.4g}"
        return f"{needed}: give more initial samples, or raise delta"
