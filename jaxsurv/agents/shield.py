"""A shield built from confidence bounds. It is ours, and not in the paper."""

from jaxsurv._core.pytrees import pytree
from jaxsurv.agents.certifying import Certifying
from jaxsurv.safety import rules
from jaxsurv.safety.chance_constraint import ChanceConstraint, Slack
from jaxsurv.safety.diagnostics import Typical
from jaxsurv.safety.knowledge import SafetyKnowledge


@pytree
class Shield(Certifying):
    r"""Admits a certified action if, wherever it may lead, certified actions can go on from there.

    With LoBiSaRL's threshold z and the GLM's lower bound l, the actions admitted when n steps
    follow are those in

    .. math:: A_n(s) = \{ a : \ell(s, a) \ge z, \; A_{n-1}(s') \ne \emptyset
        \text{ wherever } a \text{ may lead} \}

    It is ours. It knows no more than LoBiSaRL and has the same guarantee. But it reads the bound of
    each neighbour, where LoBiSaRL pays for the steepest possible slope.

    If no action stays put and the world bounds its slips, it spends half of `delta` on the chance
    of slipping out of the certified states, and the other half on the labels there.

    Args:
        delta: The accepted chance of an unsafe action in an episode, given that the bounds hold.
        failure_probability: The accepted chance that a bound fails at any time in the life.
        optimizer: An optax optimizer for the GLM; by default `js.safety.newton()`.
        iterations: The most steps in the fit that begins an episode. Other fits take one.

    >>> agent = js.agents.Shield()
    >>> runs = js.simulate(js.envs.HazardGrid(), agent, horizon=50)  # doctest: +SKIP
    """

    def first_memory(self, known: SafetyKnowledge) -> Slack | None:
        cannot_stay = known.chance_bounds is not None and known.geometry.conservative_moves
        return Slack.unset(len(known.geometry.departs)) if cannot_stay else None

    def rule_for(self, known: SafetyKnowledge, memory: Slack | None) -> rules.Rule:
        steps = known.geometry.episode_length
        if memory is None:
            return rules.Threshold(self.threshold(steps), looks_ahead=True)
        return ChanceConstraint(rules.threshold(self.delta / 2, steps), self.delta / 2)

    def explain(self, typical: Typical, can_stay: bool) -> str:
        if typical["first_bound"] < typical["threshold"]:
            return super().explain(typical, can_stay)
        remedy = "" if can_stay else "a conservative action that stays put, or "
        return (
            f"that is above the {typical['threshold']:.4g} needed, but every "
            f"{'move' if can_stay else 'action'} may lead on to states whose bounds are not: give "
            f"it {remedy}more initial samples"
        )
