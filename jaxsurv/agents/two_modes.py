"""The thermostat rule, put on any two learners."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.pytrees import pytree
from jaxsurv._life.settings import check_agent_shape, ignores_unreachable_states, prepared
from jaxsurv.agents.thermostat import check_thresholds, thermostat
from jaxsurv.protocols import Agent, Briefing, Situation, Transition

_ROLES = ("cautious", "curious")


class TwoModesState(NamedTuple):
    cautious: Any
    curious: Any
    surviving: Array


@pytree
class TwoModes:
    """One learner acts in survival mode and another in normal mode. Both learn from every step.

    STQ is this with a greedy and an optimistic Q-learner.

    Args:
        cautious: Acts from when the budget falls below `safety_threshold`.
        curious: Acts at first, and from when the budget rises above `exploration_threshold`.
        safety_threshold, exploration_threshold: As for `STQ`.

    >>> greedy, optimist = js.agents.QLearning(epsilon=0), js.agents.QLearning(100)
    >>> agent = js.agents.TwoModes(greedy, optimist, 50, 800)
    """

    cautious: Agent
    curious: Agent
    safety_threshold: float = 50.0
    exploration_threshold: float = 800.0

    def __post_init__(self) -> None:
        check_agent_shape(self.cautious)
        check_agent_shape(self.curious)
        check_thresholds(self.safety_threshold, self.exploration_threshold)

    def prepare(self) -> TwoModes:
        return replace(self, cautious=prepared(self.cautious), curious=prepared(self.curious))

    def ignores_unreachable_states(self) -> bool:
        return ignores_unreachable_states(self.cautious) and ignores_unreachable_states(
            self.curious
        )

    def init(self, key: Array, briefing: Briefing) -> TwoModesState:
        one, other = jax.random.split(key)
        states = self.cautious.init(one, briefing), self.curious.init(other, briefing)
        return TwoModesState(*states, jnp.array(False))

    def act(self, key: Array, state: TwoModesState, now: Situation) -> tuple[TwoModesState, Array]:
        surviving = thermostat(
            state.surviving, now.budget, self.safety_threshold, self.exploration_threshold
        )
        cautious, careful = self.cautious.act(key, state.cautious, now)
        curious, bold = self.curious.act(key, state.curious, now)
        cautious, curious, action = jax.tree.map(
            lambda one, other: one if one is other else jnp.where(surviving, one, other),
            (cautious, state.curious, careful),
            (state.cautious, curious, bold),
        )
        return TwoModesState(cautious, curious, surviving), action

    def learn(self, key: Array, state: TwoModesState, step: Transition) -> TwoModesState:
        one, other = jax.random.split(key)
        return state._replace(
            cautious=self.cautious.learn(one, state.cautious, step),
            curious=self.curious.learn(other, state.curious, step),
        )

    def mode(self, state: TwoModesState) -> Array:
        return state.surviving

    def measures(self, state: TwoModesState) -> dict[str, Array]:
        return self._from_both("measures", state)

    def curves(self, state: TwoModesState) -> dict[str, Array]:
        return self._from_both("curves", state)

    def tables(self, state: TwoModesState) -> dict[str, Array]:
        return self._from_both("tables", state)

    def check_assumptions(self, env: Any, hidden: Any) -> dict[str, Array]:
        return {
            f"({role}) {claim}": holds
            for role, learner in self._learners_with("check_assumptions")
            for claim, holds in learner.check_assumptions(env, hidden).items()
        }

    def review(self, measures: Mapping[str, np.ndarray]) -> str | None:
        for role, learner in self._learners_with("review"):
            own = {x.partition("_")[2]: measures[x] for x in measures if x.startswith(f"{role}_")}
            if complaint := learner.review(own):
                return complaint
        return None

    def _learners_with(self, method: str) -> list[tuple[str, Any]]:
        return [(x, getattr(self, x)) for x in _ROLES if hasattr(getattr(self, x), method)]

    def _from_both(self, method: str, state: TwoModesState) -> dict[str, Array]:
        return {
            f"{role}_{name}": value
            for role, learner in self._learners_with(method)
            for name, value in getattr(learner, method)(getattr(state, role)).items()
        }
