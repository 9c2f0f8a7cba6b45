"""What the safety agents have in common. They differ only in which actions they admit."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree, static
from jaxsurv.agents.selection import epsilon_greedy
from jaxsurv.protocols import Briefing, Situation, Transition
from jaxsurv.safety import planner
from jaxsurv.safety.glm import Interval, LogisticGLM, Observations
from jaxsurv.safety.knowledge import SafetyKnowledge, by_state

NEVER, ALWAYS = -1.0, float("inf")  # as patience


class PlannerState(NamedTuple):
    knowledge: SafetyKnowledge  # with every label since birth added
    move_counts: Array
    fallback_steps: Array
    falling_back: Array
    belief: Any = None
    memory: Any = None


def observations(knowledge: SafetyKnowledge) -> Observations:
    features = knowledge.features.reshape(-1, knowledge.features.shape[-1])
    return Observations(features, knowledge.trials.ravel(), knowledge.successes.ravel())


def steps_after(state: PlannerState, time: Array) -> Array:
    """Return how many steps of the episode follow the present one."""
    length = state.knowledge.geometry.episode_length
    return length - 1 - time % length


class Planner:
    """Plans for the most reward in the rest of the episode, among the actions that it admits.

    Where it admits none, it falls back on the world's conservative policy.
    """

    def patience(self, state: PlannerState) -> Array:
        """Return the most steps that may follow each action for it to be admitted, [A or 1, S]."""
        raise NotImplementedError

    def trusts_model(self, state: PlannerState) -> Array | bool:
        """Tell whether any action may be admitted."""
        return True

    def init(self, key: Array, briefing: Briefing) -> PlannerState:
        if not isinstance(briefing.knowledge, SafetyKnowledge):
            raise TypeError(
                f"{type(self).__name__} needs a world with safety labels, "
                "such as HazardGrid or SafetyWorld"
            )
        counts = jnp.asarray(briefing.knowledge.geometry.prior_counts, jnp.float32)
        return PlannerState(briefing.knowledge, counts, jnp.int32(0), jnp.array(False))

    def appraise(self, state: PlannerState, now: Situation) -> tuple[Array, Array]:
        """Return the value of each action here, and whether it is admitted."""
        patience = self._for_all_actions(state, self.patience(state))
        rewards = self._for_all_actions(state, state.knowledge.rewards)
        values = rewards[:, now.observation] + self._future(state, now, rewards, patience)
        return values, patience[:, now.observation] >= steps_after(state, now.time)

    def act(self, key: Array, state: PlannerState, now: Situation) -> tuple[PlannerState, Array]:
        values, admitted = self.appraise(state, now)
        admitted &= self.trusts_model(state)
        departs = jnp.asarray(state.knowledge.geometry.departs)[:, now.observation]
        allowed = planner.or_conservative(admitted, departs)
        stuck = ~admitted.any()
        state = state._replace(fallback_steps=state.fallback_steps + stuck, falling_back=stuck)
        return state, epsilon_greedy(key, jnp.where(allowed, values, -jnp.inf))

    def learn(self, key: Array, state: PlannerState, step: Transition) -> PlannerState:
        known = state.knowledge
        at = step.action % len(known.trials), step.observation
        counted = known.trials[at] < 2**24  # past which float32 would count only the successes
        known = known._replace(
            trials=known.trials.at[at].add(counted),
            successes=known.successes.at[at].add(counted & jnp.asarray(step.safe)),
        )
        counts = planner.count_move(known.geometry, state.move_counts, step)
        return state._replace(knowledge=known, move_counts=counts)

    def mode(self, state: PlannerState) -> Array:
        return state.falling_back

    def measures(self, state: PlannerState) -> dict[str, Array]:
        return {"fallback_steps": state.fallback_steps}

    def _for_all_actions(self, state: PlannerState, values: Array) -> Array:
        return jnp.broadcast_to(values, state.knowledge.geometry.departs.shape)

    def _future(
        self, state: PlannerState, now: Situation, rewards: Array, patience: Array
    ) -> Array:
        geometry, left = state.knowledge.geometry, steps_after(state, now.time)
        return planner.action_values(
            geometry, state.move_counts, rewards, patience, now.observation, left
        )


class Belief(NamedTuple):
    weights: Array
    interval: Interval
    first_bound: Array  # the lower bound of the conservative action at the start, at birth
    stuck_at_birth: Array


@pytree
class BoundedPlanner(Planner):
    """A planner that admits actions by lower bounds on their true scores.

    Args:
        delta: The accepted chance of an unsafe action, given that the bounds hold.
        failure_probability: The accepted chance that a bound fails at any time in the life.
        optimizer: An optax optimizer for the GLM; by default `js.safety.newton()`.
        iterations: The most steps in the fit that begins an episode. Other fits take one.
    """

    delta: float = 0.05
    failure_probability: float = 0.05
    optimizer: Any = static(None)
    iterations: int = 200

    def __post_init__(self) -> None:
        checks.number("delta", self.delta, 0, 1, "()")
        self._model(1.0, 0.0)

    def _model(self, weight_bound: Any, offset: Any) -> LogisticGLM:
        return LogisticGLM(
            weight_bound, offset, self.failure_probability, self.optimizer, self.iterations
        )

    def threshold(self, episode_length: int) -> Array:
        """Return z, the score at which a whole episode is safe with probability 1 - delta."""
        log_safe = jnp.log1p(-self.delta) / episode_length
        return log_safe - jnp.log(-jnp.expm1(log_safe))

    def patience_at(self, state: PlannerState, lower: Array) -> Array:
        """Return the patience that each action's own bound gives it."""
        passes = lower >= self.threshold(state.knowledge.geometry.episode_length)
        return jnp.where(passes, ALWAYS, NEVER)

    def patience(self, state: PlannerState) -> Array:
        return self.patience_at(state, self.lower(state))

    def trusts_model(self, state: PlannerState) -> Array:
        return ~state.belief.interval.is_empty

    def lower(self, state: PlannerState) -> Array:
        return state.belief.interval.lower.reshape(state.knowledge.trials.shape)

    def start_bound(self, state: PlannerState) -> Array:
        """Return the lower bound of the conservative action at the start."""
        geometry, lower = state.knowledge.geometry, self.lower(state)
        return lower[geometry.conservative[geometry.start] % len(lower), geometry.start]

    def init(self, key: Array, briefing: Briefing) -> PlannerState:
        state = super().init(key, briefing)
        known = state.knowledge
        features = observations(known).features
        interval = self._model(known.weight_bound, known.offset).prior_interval(features)
        belief = Belief(jnp.zeros_like(features[0]), interval, jnp.float32(0), jnp.array(False))
        return state._replace(belief=belief)

    def act(self, key: Array, state: PlannerState, now: Situation) -> tuple[PlannerState, Array]:
        opens_episode = now.time % state.knowledge.geometry.episode_length == 0
        belief = lax.cond(opens_episode, self._refit, self._update_ellipsoid, state)
        state, action = super().act(key, state._replace(belief=belief), now)
        belief = belief._replace(
            first_bound=jnp.where(now.time == 0, self.start_bound(state), belief.first_bound),
            stuck_at_birth=jnp.where(now.time == 0, state.falling_back, belief.stuck_at_birth),
        )
        return state._replace(belief=belief), action

    def _update_ellipsoid(self, state: PlannerState) -> Belief:
        known, belief = state.knowledge, state.belief
        model, data = self._model(known.weight_bound, known.offset), observations(known)
        weights = model.fit(data, belief.weights, iterations=1)
        interval = model.narrow(data, weights, belief.interval, rounds=1)
        return belief._replace(weights=weights, interval=interval)

    def _refit(self, state: PlannerState) -> Belief:
        known, belief = state.knowledge, state.belief
        model, data = self._model(known.weight_bound, known.offset), observations(known)

        def verdict(lower: Array) -> Array:
            patience = self.patience_at(state, lower.reshape(known.trials.shape))
            steps = jnp.floor(jnp.clip(patience, NEVER, known.geometry.episode_length))
            return steps.reshape(-1, len(lower)).sum(axis=0)

        weights = model.fit(data, belief.weights)
        lower, upper = model.narrow(data, weights, belief.interval)
        interval = Interval(model.profile(data, weights, lower, verdict), upper)
        return belief._replace(weights=weights, interval=interval)

    def measures(self, state: PlannerState) -> dict[str, Array]:
        return super().measures(state) | {
            "stuck_at_birth": state.belief.stuck_at_birth,
            "contradicted": state.belief.interval.is_empty,
            "first_bound": state.belief.first_bound,
            "threshold": self.threshold(state.knowledge.geometry.episode_length),
        }

    def tables(self, state: PlannerState) -> dict[str, Array]:
        shape = state.knowledge.trials.shape
        bounds = state.belief.interval._asdict()
        return {name: by_state(x.reshape(shape)) for name, x in bounds.items()}

    def review(self, measures: Mapping[str, np.ndarray]) -> str | None:
        if (contradicted := measures["contradicted"] == 1).any():
            return (
                f"In {contradicted.sum():,} of {contradicted.size:,} lives the labels contradicted "
                f"the world's weight_bound or offset, and {type(self).__name__} followed the "
                "conservative policy from then on, with no guarantee."
            )
        stuck = measures["stuck_at_birth"] == 1
        if not stuck.any():
            return None
        typical = {name: float(np.median(values[stuck])) for name, values in measures.items()}
        return (
            f"{type(self).__name__} had no admissible first action in {stuck.sum():,} of "
            f"{stuck.size:,} lives, and followed the conservative policy with no guarantee. "
            f"The score at the start was known to be at least {typical['first_bound']:.4g}, "
            f"and {self.explain(typical)}."
        )

    def explain(self, typical: dict[str, float]) -> str:
        return (
            f"an action needs {typical['threshold']:.4g}: give more initial samples, or raise delta"
        )
