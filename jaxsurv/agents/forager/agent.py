"""What Forager's budget pays for: its reserve, its optimism, and its trips into the unknown."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsurv._core import checks
from jaxsurv._core.pytrees import pytree
from jaxsurv.agents.counts import MOST_OUTCOMES, table_shape
from jaxsurv.agents.forager.moves import Moves, News
from jaxsurv.agents.forager.plan import Model, Outlook, Plan, available_at, outlook_at
from jaxsurv.agents.forager.rewards import Rewards
from jaxsurv.agents.selection import epsilon_greedy, highest
from jaxsurv.agents.sweeping import MOST_BACKUPS, Sweep
from jaxsurv.agents.thermostat import thermostat
from jaxsurv.protocols import Briefing, Situation, Transition

_DELAY = 1.5  # by how much the way home may cost more than planned


class ForagerState(NamedTuple):
    model: Model
    plan: Plan
    sweep: Sweep
    unit: Array  # the size of the first reward other than 0. All others are measured in it
    horizon: Array
    recharging: Array
    searching: Array


class Position(NamedTuple):
    """How the forager stands before a step. Amounts are in units of its first reward.

    Args:
        budget, steps_left: What it has left.
        gain: The reward a step of the best policy, by the estimated rewards.
        gain_error: What one standard error of optimism adds to that.
        cost: Of a typical step into the unknown.
        noise: The variance of a reward.
        depth: By how much this state is worth less than the best.
        distance: The expected steps to a discovery.
    """

    budget: Array
    steps_left: Array
    gain: Array
    gain_error: Array
    cost: Array
    noise: Array
    depth: Array
    distance: Array

    @property
    def scale(self) -> Array:
        return jnp.maximum(self.cost, jnp.sqrt(self.noise))

    @property
    def income(self) -> Array:
        return jnp.maximum(self.gain, 0)

    def way_home(self, gain: Array) -> Array:
        """Return what it costs to reach the best state. The rest of the depth is gain forgone."""
        return self.depth * self.cost / (self.cost + gain)


@pytree
class Forager:
    r"""Learns a model of its world, and is as optimistic as its budget can pay for.

    It is ours. With a gain g a step at the best place that it knows, rewards of variance v, and a
    way there that costs w, Lundberg's inequality bounds its chance of ruin from a budget b by

    .. math:: \exp(-2 g \, (b - w) / v)

    That sets its reserve. With what it has beyond, it adds standard errors to its estimates and
    searches for new states. It sees only its states, actions, rewards and budget, and behaves the
    same if rewards and budget are scaled together. One set of defaults serves all worlds.

    Args:
        outcomes: How many different successors it remembers for each action.
        ruin_chance: What the bound above has to be under before it starts a search.
        spare_steps: It keeps the cost of so many steps besides, and the gain of twice as many.
        least_gain: The smallest gain that counts as a living, as a share of a typical cost.
        least_optimism: In standard errors, when it is poor.
        most_doubt: If nothing would pay even at so many standard errors, it searches whatever its
            budget.
        curiosity: How much it expects to gain from a discovery. With 0 it never searches.
        hope: By how many standard deviations of the noise an untried action is taken to beat a
            losing average.
        prior_strength: The weight of its prior guesses, in samples.
        discount: The weight of the next state's value.
        backups: The most states that it backs up at a step.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.Forager(), 100, lives=16, horizon=500)
    >>> bool(runs.final_budget.mean() > 200)
    True
    """

    outcomes: int = 8
    ruin_chance: float = 0.02
    spare_steps: float = 15.0
    least_gain: float = 0.05
    least_optimism: float = 0.3
    most_doubt: float = 2.0
    curiosity: float = 1.5
    hope: float = 0.5
    prior_strength: float = 4.0
    discount: float = 0.99
    backups: float = 128.0

    def __post_init__(self) -> None:
        checks.integer("outcomes", self.outcomes, 1, MOST_OUTCOMES)
        checks.number("ruin_chance", self.ruin_chance, 1e-30, 1)
        for name in ("spare_steps", "most_doubt", "curiosity", "hope"):
            checks.number(name, getattr(self, name), 0, 1e6)
        for name in ("least_gain", "least_optimism", "prior_strength"):
            checks.number(name, getattr(self, name), 1e-3, 1e3)
        checks.number("discount", self.discount, 0, 1)
        checks.number("backups", self.backups, 1, MOST_BACKUPS)

    def init(self, key: Array, briefing: Briefing) -> ForagerState:
        (states, actions), start = table_shape(briefing), briefing.observation
        moves = Moves.empty(states, actions, self.outcomes, self.prior_strength / 2)
        sweep, no = Sweep.from_start(states, start), jnp.array(False)
        rewards = Rewards.empty(*moves.successors.counts.shape)
        model = self._model(rewards, moves, sweep, briefing.available_actions)
        plan = Plan.blank(states, actions, start, self.least_optimism)
        return ForagerState(model, plan, sweep, jnp.float32(0), briefing.horizon, no, no)

    def _model(
        self, rewards: Rewards, moves: Moves, sweep: Sweep, available: Array | None
    ) -> Model:
        of_moves = moves.beliefs(self.prior_strength / 2, sweep.seen == len(sweep.order))
        return Model(
            rewards, moves, rewards.beliefs(self.prior_strength, self.hope), of_moves, available
        )

    def act(self, key: Array, state: ForagerState, now: Situation) -> tuple[ForagerState, Array]:
        outlook = outlook_at(now.observation, state.model, state.plan, self.prior_strength)
        position = self._position(state, outlook, now)
        reserve, needed = self.reserve(position), self.needed_optimism(position)
        afforded = self.afforded_optimism(position, reserve, state.model.rewards.by_action.seen)
        optimism = jnp.maximum(afforded, jnp.minimum(needed, self.most_doubt))
        recharging = thermostat(
            state.recharging, position.budget, reserve, reserve + self.trip(position)
        )
        is_worthwhile = position.distance < self.worth_of_discovery(position, state)
        is_cornered = (needed > self.most_doubt) | self.is_lost(position)
        searching = is_worthwhile & (~recharging | is_cornered)

        values = jnp.where(searching, outlook.actions.search, outlook.actions.hopeful)
        # The values take some steps to follow, so optimism goes half the way at a time.
        plan = state.plan._replace(optimism=(state.plan.optimism + optimism) / 2)
        state = state._replace(plan=plan, recharging=recharging, searching=searching)
        return state, epsilon_greedy(key, values, available=now.available_actions)

    def _position(self, state: ForagerState, outlook: Outlook, now: Situation) -> Position:
        plan, rewards = state.plan, state.model.of_rewards
        neutral, hopeful = plan.gains(self.discount)
        here, _, search = (highest(x, now.available_actions) for x in outlook.actions)
        return Position(
            budget=jnp.where(state.unit > 0, now.budget / state.unit, jnp.inf),
            steps_left=jnp.float32(state.horizon - now.time),
            gain=neutral,
            gain_error=jnp.maximum(hopeful - neutral, rewards.cost / 1000) / plan.optimism,
            cost=rewards.cost,
            noise=rewards.noise,
            depth=jnp.maximum(plan.best[0] - here, 0),
            # With nothing left to find, the search values would take long to fall by themselves.
            distance=-jnp.minimum(search, jnp.maximum(plan.best[2], outlook.probe)),
        )

    def reserve(self, at: Position) -> Array:
        """Return the budget that it takes to get home, and to outlast the noise there."""
        gain = jnp.maximum(at.gain - at.gain_error, self.least_gain * at.scale)
        against_noise = -jnp.log(self.ruin_chance) * at.noise / (2 * gain)
        spare = self.spare_steps * (at.cost + 2 * at.income)
        return _DELAY * at.way_home(gain) + against_noise + spare

    def is_lost(self, at: Position) -> Array:
        """Return whether no known way home is within its budget, so only a new one can save it."""
        return at.way_home(at.income) > at.budget

    def trip(self, at: Position) -> Array:
        """Return what it saves beyond the reserve before a search, lest it turn back at once."""
        steps = 2 * self.spare_steps
        return (jnp.clip(at.distance, 0, steps) + steps) * (at.cost + at.income)

    def needed_optimism(self, at: Position) -> Array:
        """Return the standard errors at which something pays. No other world can be survived."""
        return (self.least_gain * at.cost - at.gain) / at.gain_error

    def afforded_optimism(self, at: Position, reserve: Array, actions_tried: Array) -> Array:
        """Return the standard errors that the budget pays for, and the time left can repay."""
        by_budget = self.least_gain * jnp.maximum(at.budget - reserve / 2, 0) / at.scale
        by_time = jnp.log(1 + at.steps_left / (self.prior_strength * (actions_tried + 1)))
        return jnp.sqrt(self.least_optimism**2 + jnp.minimum(by_budget, by_time) / 2)

    def worth_of_discovery(self, at: Position, state: ForagerState) -> Array:
        """Return how many steps a discovery is worth.

        It is the best so far with a chance of one in their number. It then pays for the rest of
        the life, as far as one can stay near it, and relatively more the less is earned now.
        """
        model = state.model
        own_rewards = (1 - model.of_rewards.arrival_share) * model.rewards.by_action.seen
        can_stay = jnp.maximum(state.plan.locality(at.cost), model.of_moves.trust.max())
        improvement = self.curiosity * (4 * at.cost + at.income) / (at.cost + at.income)
        return can_stay * improvement * at.steps_left / (state.sweep.seen + own_rewards + 1)

    def learn(self, key: Array, state: ForagerState, step: Transition) -> ForagerState:
        unit = jnp.where(state.unit > 0, state.unit, jnp.abs(step.reward))
        step = step._replace(reward=jnp.where(unit > 0, step.reward / unit, 0))
        (rewards, moves, *_, available), (here, action, _, after) = state.model, step[:4]
        slot, is_known = moves.successors.slot_for(here, action, after)
        tries = rewards.by_action.means.at((here, action)).count
        news, sweep = News(tries, ~is_known, ~state.sweep.is_seen[after]), state.sweep.plus(after)
        rewards = rewards.plus(step, slot, self.prior_strength, self.hope)
        model = self._model(rewards, moves.plus(key, step, news), sweep, available)
        plan = state.plan.after_move(step, news, model.of_rewards.cost, self.prior_strength)

        def back_up(plan: Plan, where: Array) -> Plan:
            outlook = outlook_at(where, model, plan, self.prior_strength)
            return plan.backed_up(
                where, outlook, available_at(model, where), sweep.seen, self.discount
            )

        # The nth try of an action changes the model by about 1 / sqrt(n).
        backups = 1 + jnp.minimum(self.backups, sweep.seen) * jax.lax.rsqrt(tries + 1)
        sweep, plan = sweep.run(backups.astype(jnp.int32), back_up, plan, jnp.stack([after, here]))
        return state._replace(model=model, plan=plan, sweep=sweep, unit=unit)

    def mode(self, state: ForagerState) -> Array:
        return ~state.searching

    def tables(self, state: ForagerState) -> dict[str, Array]:
        worth = state.unit * state.plan.table[:, 0]
        return {"worth": worth, "visits": state.model.rewards.by_arrival.means.count}
