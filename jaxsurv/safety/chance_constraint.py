"""A rule for worlds in which every action may slip: bound the chance of leaving the certified set.

The risk of an action is the highest chance, within the disclosed bounds on slips, that it or a
later step is not certified, if the safest actions follow. The rule keeps

    the least risk at the present state + slack

from rising in expectation: an action pays out of the slack what its risk exceeds the least by. That
sum starts each episode at `allowed`, and is at least 1 once a step cannot be certified. So by
Ville's inequality the chance of such a step is at most `allowed`.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsurv.protocols import Situation, Transition
from jaxsurv.safety import planner
from jaxsurv.safety.experience import Experience
from jaxsurv.safety.planner import Appraisal
from jaxsurv.safety.rules import certified

_SHARE = 0.1  # of the slack that one action may spend


class Slack(NamedTuple):
    left: Array
    costs: Array  # [A]: of the actions at the present state

    @classmethod
    def unset(cls, actions: int) -> Slack:
        return cls(jnp.float32(0), jnp.zeros(actions, jnp.float32))


def worst_expectation(chance_bounds: Array, of_neighbours: Array) -> Array:
    """Return the highest mean of values, [K, S], that each action can have, [A, S].

    Every outcome that is worse than the intended one gets all the chance that its bound allows.
    """
    by_action = []
    for bounds in chance_bounds:
        pairs = list(zip(bounds, of_neighbours, strict=True))
        intended = sum(jnp.where(bound == 1, value, 0) for bound, value in pairs)
        by_action.append(intended + sum(bound * jnp.maximum(x - intended, 0) for bound, x in pairs))
    return jnp.stack(by_action)


class ChanceConstraint(NamedTuple):
    z: Array
    allowed: Array | float  # the chance that an episode has a step that is not certified

    def own_patience(self, lower: Array) -> Array:
        return certified(lower, self.z)

    def appraise(
        self, experience: Experience, lower: Array, memory: Slack, now: Situation
    ) -> tuple[Appraisal, Slack]:
        known, geometry, here = experience.known, experience.geometry, now.observation
        is_certified, opens = lower >= self.z, experience.steps_before(now.time) == 0

        def risks(least_ahead: Array) -> Array:
            assert known.chance_bounds is not None
            return jnp.where(is_certified, worst_expectation(known.chance_bounds, least_ahead), 1)

        def allow(_: Array, least_ahead: Array) -> tuple[Array, Array]:
            risk = risks(least_ahead)
            least = risk.min(axis=0)
            cheap = risk - least <= _SHARE * jnp.where(opens, self.allowed, memory.left)
            admitted = planner.or_conservative(is_certified & cheap, geometry.departs)
            return admitted, least[geometry.neighbours]

        none_ahead = jnp.zeros(geometry.neighbours.shape, jnp.float32)
        future, least_ahead = planner.backward_induction(
            experience, known.rewards, now, allow, none_ahead
        )
        risk = risks(least_ahead)[:, here]
        slack = jnp.where(opens, self.allowed - risk.min(), memory.left)
        costs = risk - risk.min()
        admitted = is_certified[:, here] & (costs <= _SHARE * slack)
        return Appraisal(known.rewards[:, here] + future, admitted), Slack(slack, costs)

    def after(self, experience: Experience, lower: Array, memory: Slack, step: Transition) -> Slack:
        return memory._replace(left=memory.left - memory.costs[step.action])
