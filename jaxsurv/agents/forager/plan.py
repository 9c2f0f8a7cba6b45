"""Three values for each state: its worth, and how far the next discovery and home are."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsurv.agents.forager.model import Model

# The last two are negative: steps to a discovery, and the cost of the way home in typical costs.
WORTH, NEARNESS, HOMING = range(3)
NO_WAY = -200.0  # the homing value of a state with no known way home

_DISCOUNT = 0.98
_SWEEPS = 12
_APPETITE = 4.0  # steps worth walking for a state that pays one typical cost more
_DETOUR = 2.0  # steps worth walking to save one fruitless try
_LONGEST_DETOUR = 12.0
_SECOND_LOOK = 24.0  # the detour for an action whose outcome is guessed, or was seen just once
_GUESS = 0.7  # the weight of a guessed outcome, against 1 for each that was seen
_MOST_PAY = 4.0
_LEAST_STEP = 0.2  # of a typical cost: so that no loop is free on the way home


class Plan(NamedTuple):
    values: Array  # [S, 3]
    home: Array  # the state of highest worth
    gain: Array  # reward a step there
    doubt: Array  # the standard error of the gain
    usual: Array  # the mean reward over the states seen
    optimism: Array  # standard errors that are added to rewards
    thorough: Array  # whether actions with a guessed outcome are worth trying
    has_frontier: Array

    @classmethod
    def blank(cls, states: int, start: Array) -> "Plan":
        values = jnp.zeros((states, 3), jnp.float32).at[:, HOMING].set(NO_WAY)
        return cls(values, start, *[jnp.float32(0)] * 4, jnp.array(True), jnp.array(True))  # type: ignore[call-arg]


class Options(NamedTuple):
    """The actions at one state, or at all states along a last axis."""

    successors: Array  # [K, A, ...]
    chances: Array  # [K, A, ...]
    rewards: Array  # [A, ...]
    errors: Array  # [A, ...]: standard errors of the rewards
    known: Array  # [A, ...]: tried, or guessed
    prospects: Array  # [A, ...]: the nearness of trying it now
    at_home: Array  # [...]


def _over_outcomes(term: Any, width: Array | None) -> Any:
    """Add up a term over all outcomes, or over the first `width`: one, if moves are certain."""
    if width is None:
        return jax.tree.map(sum, term(slice(None)))
    return lax.fori_loop(1, width, lambda k, total: jax.tree.map(jnp.add, total, term(k)), term(0))


def options_at(model: Model, plan: Plan, states: Any, width: Array | None = None) -> Options:
    successors = model.successors[:, :, states]
    totals, counts = (x[:, :, states] for x in model.outcomes)
    tries, known = sum(counts), successors[0] >= 0
    weights = jnp.where(successors >= 0, jnp.maximum(counts, _GUESS), 0)
    chances = weights / jnp.maximum(sum(weights), _GUESS)
    successors = jnp.maximum(successors, 0)
    variance, between = model.variance(), model.between()

    def estimate(k: Any) -> tuple[Array, Array]:
        """Pool an outcome's reward with other ways into its state, as far as they agree."""
        total, count = (x[successors[k]] for x in model.arrivals)
        others = count - counts[k]
        pooled = jnp.where(others > 0, (total - totals[k]) / jnp.maximum(others, 1), plan.usual)
        trust = variance / (between + variance / jnp.maximum(others, 0.01)) + 1e-6
        share = chances[k] / (counts[k] + trust)
        return share * (totals[k] + trust * pooled), share * variance

    rewards, variances = _over_outcomes(estimate, width)
    errors = jnp.sqrt(jnp.minimum(variances, variance))

    numbers = jnp.arange(len(model.entries))[states]
    arrivals = jax.tree.map(lambda x: x[states], model.arrivals)
    rates = model.discovery.value(1, 0.5)[model.entries[states]].T
    detour = jnp.where(known, _SECOND_LOOK, jnp.minimum(_DETOUR / rates, _LONGEST_DETOUR))
    pay = jnp.clip((arrivals.value(plan.usual) - plan.usual) / model.scale(), 0, _MOST_PAY)
    seen = (arrivals.samples > 0) | (numbers == model.start)
    guessed = (tries == 0) & (plan.thorough | (between > variance))
    may_have_slipped = (tries == 1) & model.uncertain & plan.thorough
    worth_trying = seen & (~known | guessed | may_have_slipped)
    prospects = jnp.where(worth_trying, _APPETITE * pay - detour, -jnp.inf)
    return Options(successors, chances, rewards, errors, known, prospects, numbers == plan.home)


def action_values(
    model: Model, plan: Plan, options: Options, width: Array | None = None
) -> tuple[Array, Array, Array]:
    """Return the worth, the nearness and the homing value of each action."""

    def ahead(k: Any) -> list[Array]:
        values = plan.values[options.successors[k]]
        return [options.chances[k] * values[..., which] for which in range(3)]

    worth, nearness, homing = _over_outcomes(ahead, width)
    costs = -options.rewards / model.scale()
    worth = options.rewards + plan.optimism * options.errors + _DISCOUNT * worth
    nearness = jnp.where(options.known, nearness - jnp.maximum(costs - 1, 1), -1e6)
    homing = jnp.where(options.known, homing - jnp.maximum(costs, _LEAST_STEP), NO_WAY)
    return (
        jnp.where(options.known, worth, -2 * model.scale() / (1 - _DISCOUNT)),
        jnp.maximum(nearness, options.prospects),
        jnp.where(options.at_home, 0, jnp.maximum(homing, NO_WAY)),
    )


def state_values(by_action: tuple[Array, ...]) -> Array:
    return jnp.stack([functools.reduce(jnp.maximum, list(x)) for x in by_action], axis=-1)


def replan(model: Model, plan: Plan) -> Plan:
    """Sweep value iteration over all states, from the values so far, and move home if need be."""
    seen = model.arrivals.samples > 0
    plan = plan._replace(usual=model.arrivals.value().sum() / jnp.maximum(seen.sum(), 1))
    width = jnp.where(model.uncertain, len(model.successors), 1)
    options = options_at(model, plan, slice(None), width)

    def sweep(_: int, values: Array) -> Array:
        return state_values(action_values(model, plan._replace(values=values), options, width))

    def half(values: Array, _: None) -> tuple[Array, Array]:
        values = lax.fori_loop(0, _SWEEPS // 2, sweep, values)
        return values, values[:, WORTH]

    values, (earlier, worth) = lax.scan(half, plan.values, length=2)
    home = jnp.where(seen, worth, -jnp.inf).argmax().astype(jnp.int32)
    # Worth nears gain / (1 - discount) geometrically, which tells the gain before it gets there.
    fade = _DISCOUNT ** (_SWEEPS // 2)
    gain = (worth[home] - fade * earlier[home]) * (1 - _DISCOUNT) / (1 - fade)
    doubt = jnp.where(options.known[:, home], options.errors[:, home], jnp.inf).min()
    # Ways to the old home stay roughly right if the new one is next to it.
    moved_far = values[home, HOMING] < -3
    return plan._replace(
        values=values.at[:, HOMING].set(jnp.where(moved_far, NO_WAY, values[:, HOMING])),
        home=home,
        gain=gain - plan.optimism * jnp.nan_to_num(doubt, posinf=0),
        doubt=doubt,
        has_frontier=jnp.isfinite(options.prospects).any(),
    )
