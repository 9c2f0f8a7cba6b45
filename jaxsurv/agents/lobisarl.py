"""Long-term Binary-feedback Safe RL."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core import checks
from jaxsurv._core.built_in import standard_promotion
from jaxsurv._core.pytrees import assign, pytree
from jaxsurv.agents.planning import ALWAYS, NEVER, BoundedPlanner, PlannerState, steps_after
from jaxsurv.envs.graph import reachable
from jaxsurv.envs.labelled import Episodes
from jaxsurv.protocols import Briefing, Situation, Transition
from jaxsurv.safety.knowledge import SafetyKnowledge


class Constants(NamedTuple):
    """The score falls by at most L1 (L2 + (L3 - 1) x + x') from divergence x to divergence x'."""

    l1: Any
    l2: Any
    l3: Any

    @classmethod
    def of(cls, known: SafetyKnowledge, action_distance: Any) -> "Constants":
        """Return the least valid constants, for distances in steps between states."""
        geometry, features = known.geometry, known.features
        states = np.arange(features.shape[1])
        by_state = jnp.linalg.norm(features[:, geometry.neighbours] - features[:, None], axis=-1)
        by_action = jnp.linalg.norm(features[:, None] - features, axis=-1)
        feature_slope = jnp.maximum(by_state.max(), by_action.max() / action_distance)
        conservative = geometry.conservative
        policy_slope = action_distance * bool(
            (conservative[geometry.neighbours] != conservative).any()
        )
        moves = geometry.possible & (geometry.neighbours != states)
        drift = float(moves[conservative, :, states].any())
        jump = (1 - drift) / action_distance
        return cls(
            known.weight_bound * feature_slope,
            (1 + policy_slope) * drift,
            2 + jump * (1 + policy_slope),
        )

    def hold_in(self, world: Episodes, scores: Array, divergences: Array) -> Array:
        """Tell whether every step that can happen keeps to them. Arrays are [A or 1, S]."""
        geometry, moves = world.geometry, world.moves
        scores = jnp.broadcast_to(scores, divergences.shape)
        slack = 2.0**-21 * (jnp.abs(scores) + jnp.abs(world.offset))  # for rounding
        # f - L1 (L2 + (L3 - 1) x) <= f' + L1 x', for the worst action that may come next.
        allowed = (scores + slack + self.l1 * divergences).min(axis=0)
        before = scores - slack - self.l1 * (self.l2 + (self.l3 - 1) * divergences)
        keeps = (before.T[..., None] <= allowed[moves.successors]) | (moves.probabilities == 0)
        possible = geometry.possible.transpose(2, 0, 1)
        neighbours = np.broadcast_to(geometry.neighbours.T[:, None], possible.shape)
        visited = reachable(neighbours, possible, np.array([geometry.start]))
        first = scores[geometry.conservative[geometry.start], geometry.start]
        return keeps[visited].all() & (first <= allowed[geometry.start])

    def fall_since_start(self, steps: Array, spent: Array, divergence: Array) -> Array:
        """Bound the fall from the start to an action, after steps that diverged by `spent`."""
        return self.l1 * (self.l2 * steps + self.l3 * spent + divergence)

    def patience(self, margin: Array, divergence: Array) -> Array:
        """Solve the long-term inequality for T - t, when later actions are conservative:

        margin >= L1 (L2 (T - t) + (L3 - 1) divergence)
        """
        spare, fall = margin - self.l1 * (self.l3 - 1) * divergence, self.l1 * self.l2
        return jnp.where(spare >= 0, jnp.where(fall > 0, spare / fall, ALWAYS), NEVER)


class Memory(NamedTuple):
    constants: Constants
    spent: Array  # divergence from the conservative policy so far in this episode
    least_margin: Array  # of the bound over z, so far in this episode
    multiplier: Array


@pytree
class LoBiSaRL(BoundedPlanner):
    r"""Takes only actions after which the conservative policy is safe to the end of the episode.

    With l the higher of the GLM bound and the Lipschitz bound, and x the action's distance from the
    conservative one, an action at step t of T is admitted if

    .. math:: \ell - L_1 \, (L_2 (T - t) + (L_3 - 1) \, x) \ge z, \qquad \sigma(z)^T = 1 - \delta

    An episode then has an unsafe action with probability at most delta + failure_probability.
    The source is Wachi, Hashimoto and Hashimoto (2024), arXiv:2401.03786.

    Args:
        delta, failure_probability, optimizer, iterations: As for `Shield`.
        action_distance: The distance between two different actions. Any positive value is valid.
        constants: (L1, L2, L3). By default they are worked out from what the world discloses.
            The engine refuses any that are false of the true scores.
        rule: "plan" plans under the constraint. "project" is the paper's rule: plan without it,
            and replace an inadmissible first action with an admissible one.
        multiplier: The price of divergence in a plan, at birth.
        multiplier_rate: After each episode the multiplier falls by this times the least l - z.

    >>> agent = js.agents.LoBiSaRL()
    >>> runs = js.simulate(js.envs.HazardGrid(), agent, horizon=50)  # doctest: +SKIP
    """

    action_distance: float = 1.0
    constants: Any = None
    rule: str = "plan"
    multiplier: float = 0.0
    multiplier_rate: float = 0.001

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("action_distance", self.action_distance, 1e-6, 1e6)
        checks.one_of("rule", self.rule, ("plan", "project"))
        checks.number("multiplier", self.multiplier, 0)
        checks.number("multiplier_rate", self.multiplier_rate, 0)
        if self.constants is not None:
            given = checks.items("constants", self.constants, "(L1, L2, L3)", 3)
            checked = map(checks.number, ("L1", "L2", "L3"), given, (0, 0, 2))
            assign(self, constants=tuple(checked))

    @standard_promotion()
    def check_assumptions(self, env: Any, hidden: Any) -> dict[str, Array]:
        """For the engine alone, which holds the true scores: say if given constants are true."""
        if self.constants is None or not isinstance(env, Episodes):
            return {}
        claim = (
            "LoBiSaRL's constants say that a step lowers the score by at most "
            "L1 (L2 + (L3 - 1) x + x'). Raise them, or leave them out to have valid ones derived"
        )
        divergences = self.action_distance * env.geometry.departs
        return {claim: Constants(*self.constants).hold_in(env, hidden.scores, divergences)}

    def _divergences(self, state: PlannerState) -> Array:
        return jnp.float32(self.action_distance) * state.knowledge.geometry.departs

    def _margins(self, state: PlannerState, lower: Array) -> Array:
        return lower - self.threshold(state.knowledge.geometry.episode_length)

    def patience_at(self, state: PlannerState, lower: Array) -> Array:
        return state.memory.constants.patience(
            self._margins(state, lower), self._divergences(state)
        )

    def _present_margins(self, state: PlannerState, here: Array, time: Array) -> Array:
        """Return l - z for each action here."""
        constants, spent, *_ = state.memory
        steps = time % state.knowledge.geometry.episode_length
        fall = constants.fall_since_start(steps, spent, self._divergences(state)[:, here])
        lower = jnp.maximum(self.lower(state)[:, here], self.start_bound(state) - fall)
        return self._margins(state, lower)

    def init(self, key: Array, briefing: Briefing) -> PlannerState:
        state = super().init(key, briefing)
        constants = self.constants or Constants.of(state.knowledge, self.action_distance)
        numbers = map(jnp.float32, (0, jnp.inf, self.multiplier))
        return state._replace(memory=Memory(Constants(*map(jnp.float32, constants)), *numbers))

    def appraise(self, state: PlannerState, now: Situation) -> tuple[Array, Array]:
        constants, here = state.memory.constants, now.observation
        divergences = self._divergences(state)
        price, rewards = state.memory.multiplier * divergences, state.knowledge.rewards
        patience = self.patience(state) if self.rule == "plan" else jnp.full_like(price, ALWAYS)
        future = self._future(state, now, rewards - constants.l3 * price, patience)
        values = (rewards - (constants.l3 - 1) * price)[:, here] + future
        present = constants.patience(
            self._present_margins(state, here, now.time), divergences[:, here]
        )
        return values, present >= steps_after(state, now.time)

    def learn(self, key: Array, state: PlannerState, step: Transition) -> PlannerState:
        constants, spent, least, multiplier = state.memory
        spent += self._divergences(state)[step.action, step.observation]
        margin = self._present_margins(state, step.observation, step.time)[step.action]
        least = jnp.minimum(least, margin)
        ends = steps_after(state, step.time) == 0
        memory = Memory(
            constants,
            jnp.where(ends, 0, spent),
            jnp.where(ends, jnp.inf, least),
            jnp.where(ends, jnp.maximum(multiplier - self.multiplier_rate * least, 0), multiplier),
        )
        return super().learn(key, state._replace(memory=memory), step)

    def measures(self, state: PlannerState) -> dict[str, Array]:
        l1, l2, _ = state.memory.constants
        reserve = l1 * l2 * (state.knowledge.geometry.episode_length - 1)
        return super().measures(state) | {"reserve": reserve}

    def explain(self, typical: dict[str, float]) -> str:
        if not typical["reserve"]:
            return super().explain(typical)
        return (
            f"an action needs z + L1 L2 (T - 1) = {typical['threshold']:.4g} + "
            f"{typical['reserve']:.4g}, since L2 > 0 lets the conservative policy drift: "
            "give it an action that stays put, or shorten the episode"
        )
