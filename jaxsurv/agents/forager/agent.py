"""When a forager explores, and when it goes home."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import sequential_vmap

from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree
from jaxsurv.agents.forager import plan as planning
from jaxsurv.agents.forager.model import Model
from jaxsurv.agents.forager.plan import HOMING, NEARNESS, NO_WAY, Plan
from jaxsurv.agents.selection import epsilon_greedy
from jaxsurv.agents.thermostat import thermostat
from jaxsurv.protocols import Briefing, Situation, Transition

_RISK = 6.0  # the reserve at home is for a chance of ruin of exp(-this)
_SPARE_STEPS = 15.0
_DELAY = 1.5  # by how much the way home may prove longer than planned
_TRIP = 20.0  # steps of exploring, and of recharging, that make a trip worth starting
_CURIOSITY = 3.0
_STEPS_TO_RICHES = 40.0  # of spare budget, for each standard error of optimism
_PLAN_OFTEN, _PLAN_SELDOM = 8, 128
_PLANS_AFTER_NEWS = 3
_PROBES = 2


class ForagerState(NamedTuple):
    model: Model
    plan: Plan
    horizon: Array
    recharging: Array
    exploring: Array
    fruitless: Array  # steps spent exploring since the last discovery
    plans_due: Array
    earned: Array  # since the last chance to plan
    last_reward: Array
    dithering: Array  # the last two steps went there and back, at a loss


def _need(model: Model, plan: Plan, way_home: Array) -> Array:
    """Return the budget that it takes to get home and to outlast the noise there."""
    scale, variance = model.scale(), model.variance()
    on_the_way = ((_DELAY + model.uncertain) * way_home + _SPARE_STEPS) * scale + 3 * jnp.sqrt(
        variance * way_home
    )
    return on_the_way + _RISK * variance / (2 * jnp.maximum(plan.gain, 0.05 * scale))


def _replan_if(due: Array, model: Model, plan: Plan) -> Plan:
    return lax.cond(due, planning.replan, lambda _, plan: plan, model, plan)


def _plan_if_due(state: ForagerState, time: Array) -> tuple[Plan, Array, Array]:
    """Plan while there is news, or a loss. A CPU takes the lives in turn, to skip the others."""
    due = (state.plans_due > 0) | (state.earned < 0) | (time % _PLAN_SELDOM == 0)
    plan = lax.platform_dependent(
        due, state.model, state.plan, cpu=sequential_vmap(_replan_if), default=_replan_if
    )
    return plan, jnp.maximum(state.plans_due - 1, 0), jnp.float32(0)


def _keep_plan(state: ForagerState, time: Array) -> tuple[Plan, Array, Array]:
    return state.plan, state.plans_due, state.earned


@pytree
class Forager:
    r"""Explores for as long as it can afford the way back to a place that pays.

    It is ours. It learns where actions lead and what they pay, and from that works out the two
    thresholds that STQ has to be given. With a way home of d steps that cost c each, rewards of
    variance v and a gain of g a step at home, its safety threshold is

    .. math:: ((1.5 + u) \, d + 15) \, c + 3 \sqrt{v d} + 3 v / g

    where u is 1 if moves are uncertain, and else 0. It sees only its states, actions, rewards and
    budget, and behaves the same if rewards and budget are scaled together.

    Args:
        outcomes: How many different successors it remembers for each action.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.Forager(), 100)  # doctest: +SKIP
    """

    outcomes: int = 4

    def __post_init__(self) -> None:
        checks.integer("outcomes", self.outcomes, 1, 1000)

    def init(self, key: Array, briefing: Briefing) -> ForagerState:
        states, start = briefing.n_states, briefing.observation
        if not states:
            raise ValueError("Forager needs a world with numbered states, but n_states is 0")
        if briefing.available_actions is not None:
            raise ValueError("Forager needs every action in every state, but has available_actions")
        model, plan = (
            Model.blank(self.outcomes, briefing.n_actions, states, start),
            Plan.blank(states, start),
        )
        no, zero, nothing = jnp.array(False), jnp.int32(0), jnp.float32(0)
        return ForagerState(model, plan, briefing.horizon, no, no, zero, zero, nothing, nothing, no)

    def act(self, key: Array, state: ForagerState, now: Situation) -> tuple[ForagerState, Array]:
        model, here, scale = state.model, now.observation, state.model.scale()
        may_plan = now.time % _PLAN_OFTEN == 0
        plan, plans_due, earned = lax.cond(may_plan, _plan_if_due, _keep_plan, state, now.time)
        by_action = planning.action_values(model, plan, planning.options_at(model, plan, here))
        values = planning.state_values(by_action)

        # Under slips, some chance of a state with no way home is part of every way home.
        lost = values[HOMING] < 0.9 * NO_WAY
        way_home = jnp.where(lost, 0, jnp.minimum(-values[HOMING], 2 * _TRIP))
        need, distance = _need(model, plan, way_home), jnp.clip(-values[NEARNESS], 0, _TRIP)
        enough = need + (distance + _TRIP) * scale + _TRIP * jnp.maximum(plan.gain, 0)
        recharging = thermostat(state.recharging, now.budget, need, enough)

        # A new state is the best of all those seen with a chance of one in their number.
        prize = _CURIOSITY * (state.horizon - now.time) / (model.discovered + 1)
        homeless = plan.gain + plan.doubt <= 0
        wants_to = homeless | lost | (~recharging & (state.fruitless < prize))
        all_tried = model.size.samples >= (model.discovered + 1) * len(by_action[0])
        can = (plan.has_frontier | (state.fruitless < _PLAN_OFTEN)) & ~all_tried
        exploring = wants_to & can

        riches = (now.budget - need) / (_STEPS_TO_RICHES * scale)
        optimism = jnp.clip(riches, jnp.where(plan.gain > 0, 0.5, 1), 2)
        plan = plan._replace(
            values=plan.values.at[here].set(values), optimism=optimism, thorough=homeless | lost
        )
        state = state._replace(plan=plan, plans_due=plans_due, earned=earned)
        worth, nearness, _ = by_action
        # Going back and forth on the way home means that the model lacks the step that leads on.
        tries = model.outcomes.samples[:, :, here].sum(axis=0)
        probing = state.dithering & (way_home > 2) & (tries.min() < _PROBES)
        probing |= (here == plan.home) & (tries.min() == 0)  # a bandit is all home
        action = epsilon_greedy(key, jnp.select([exploring, probing], [nearness, -tries], worth))
        return state._replace(recharging=recharging, exploring=exploring), action

    def learn(self, key: Array, state: ForagerState, step: Transition) -> ForagerState:
        model = state.model.learn(step)
        news = state.exploring | (model.size.samples > state.model.size.samples)
        found = model.discovered > state.model.discovered
        came_back = step.next_observation == state.model.previous[0]
        return state._replace(
            model=model,
            fruitless=jnp.where(found, 0, state.fruitless + state.exploring),
            plans_due=jnp.where(news, _PLANS_AFTER_NEWS, state.plans_due),
            earned=state.earned + step.reward,
            last_reward=step.reward,
            dithering=came_back & (state.last_reward + step.reward < 0),
        )

    def mode(self, state: ForagerState) -> Array:
        return ~state.exploring

    def tables(self, state: ForagerState) -> dict[str, Array]:
        worth = state.plan.values[:, planning.WORTH]
        return {"worth": worth, "visits": state.model.arrivals.samples}
