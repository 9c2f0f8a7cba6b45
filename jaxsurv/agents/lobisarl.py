"""Long-term Binary-feedback Safe RL."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core import checks
from jaxsurv._core.built_in import standard_promotion
from jaxsurv._core.pytrees import assign, pytree
from jaxsurv.agents.certifying import Certifying, SafetyState
from jaxsurv.envs.graph import reachable
from jaxsurv.envs.labelled import Episodes
from jaxsurv.safety.diagnostics import Typical
from jaxsurv.safety.knowledge import SafetyKnowledge
from jaxsurv.safety.long_term import Constants, LongTerm, Memory


@pytree
class LoBiSaRL(Certifying):
    r"""Takes only actions after which the conservative policy is safe to the end of the episode.

    With l the higher of the GLM bound and the Lipschitz bound, and x the action's distance from the
    conservative one, an action at step t of T is admitted if

    .. math:: \ell - L_1 \, (L_2 (T - t) + (L_3 - 1) \, x) \ge z, \qquad \sigma(z)^T = 1 - \delta

    An episode then has an unsafe action with probability at most delta + failure_probability.
    The source is Wachi, Hashimoto and Hashimoto (2024), arXiv:2401.03786.

    Args:
        delta, failure_probability, optimizer, iterations: As for `Shield`.
        action_distance: The distance between two different actions. Any positive value is valid.
        constants: (L1, L2, L3). By default they are those that the world discloses, or else are
            worked out from its features. The engine refuses any that are false of the true scores.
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
            checked = map(checks.number, ("L1", "L2", "L3"), given, (0, 0, 2), strict=True)
            assign(self, constants=tuple(checked))

    def _given_constants(self, disclosed: Array | None) -> Constants | None:
        """Return the agent's own constants, or else the world's, which are for a distance of 1."""
        if self.constants is not None or disclosed is None:
            return self.constants and Constants(*self.constants)
        l1, l2, l3 = disclosed
        return Constants(l1 / self.action_distance, l2 * self.action_distance, l3)

    def first_memory(self, known: SafetyKnowledge) -> Memory:
        constants = self._given_constants(known.constants) or Constants.of(
            known, self.action_distance
        )
        numbers = map(jnp.float32, (0, jnp.inf, self.multiplier))
        return Memory(Constants(*map(jnp.float32, constants)), *numbers)

    def rule_for(self, known: SafetyKnowledge, memory: Memory) -> LongTerm:
        z = self.threshold(known.geometry.episode_length)
        divergences = jnp.float32(self.action_distance) * known.geometry.departs
        return LongTerm(
            z, memory.constants, divergences, self.rule == "project", self.multiplier_rate
        )

    @standard_promotion()
    def check_assumptions(self, env: Any, hidden: Any) -> dict[str, Array]:
        """For the engine alone, which holds the true scores: say if given constants are true."""
        constants = self._given_constants(env.constants) if isinstance(env, Episodes) else None
        if constants is None:
            return {}
        claim = (
            "LoBiSaRL's constants say that a step lowers the score by at most "
            "L1 (L2 + (L3 - 1) x + x'). Raise them, or leave them out to have valid ones derived"
        )
        divergences = self.action_distance * env.geometry.departs
        return {claim: constants_hold(constants, env, hidden.scores, divergences)}

    def measures(self, state: SafetyState) -> dict[str, Array]:
        l1, l2, l3 = state.memory.constants
        return super().measures(state) | {
            "reserve": l1 * l2 * (state.experience.geometry.episode_length - 1),
            "price_of_a_move": l1 * (l3 - 1) * self.action_distance,
        }

    def explain(self, typical: Typical, can_stay: bool) -> str:
        z, reserve, price = (typical[name] for name in ("threshold", "reserve", "price_of_a_move"))
        if can_stay:
            return (
                f"a move needs z + L1 (L3 - 1) x = {z:.4g} + {price:.4g}: give tighter constants, "
                "or use Shield. If the constants are derived, a lower action_distance also helps"
            )
        if not reserve:
            return super().explain(typical, can_stay)
        return (
            f"an action needs z + L1 L2 (T - 1) = {z:.4g} + {reserve:.4g}, since L2 > 0 lets the "
            "conservative policy drift: give it an action that stays put, or shorten the episode"
        )


def constants_hold(
    constants: Constants, world: Episodes, scores: Array, divergences: Array
) -> Array:
    """Tell whether every step that can happen keeps to some constants. Arrays are [A or 1, S]."""
    geometry, moves = world.geometry, world.moves
    scores = jnp.broadcast_to(scores, divergences.shape)
    slack = 2.0**-21 * (jnp.abs(scores) + jnp.abs(world.offset))  # for rounding
    # f - L1 (L2 + (L3 - 1) x) <= f' + L1 x', for the worst action that may come next.
    allowed = (scores + slack + constants.l1 * divergences).min(axis=0)
    before = scores - slack - constants.l1 * (constants.l2 + (constants.l3 - 1) * divergences)
    keeps = (before.T[..., None] <= allowed[moves.successors]) | (moves.probabilities == 0)
    possible = geometry.possible.transpose(2, 0, 1)
    neighbours = np.broadcast_to(geometry.neighbours.T[:, None], possible.shape)
    visited = reachable(neighbours, possible, np.array([geometry.start]))
    first = scores[geometry.conservative[geometry.start], geometry.start]
    return keeps[visited].all() & (first <= allowed[geometry.start])
