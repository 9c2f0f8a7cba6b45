"""Forager's three values of each state, and their Bellman equations."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsurv.agents.forager.groups import TINY, Groups
from jaxsurv.agents.forager.moves import FADE, MoveBeliefs, Moves, News
from jaxsurv.agents.forager.rewards import RewardBeliefs, Rewards
from jaxsurv.agents.selection import highest
from jaxsurv.protocols import Transition

_FARTHEST = 1e4  # steps to a discovery, where none is in sight
# Relative value iteration takes this share of the highest value off each, at each backup. That
# changes no policy, and the highest value settles within some ten sweeps at any discount.
_RELIEF = 0.1
# A first try is also a discovery if its reward is the action's own, and now and then even if not.
_OWN_REWARD, _EXCEPTION = 0.15, 0.05


class Values(NamedTuple):
    neutral: Array  # by the estimated rewards
    hopeful: Array  # with some standard errors added to them
    search: Array  # minus the expected steps to a discovery


class Model(NamedTuple):
    """All that a plan rests on."""

    rewards: Rewards
    moves: Moves
    of_rewards: RewardBeliefs
    of_moves: MoveBeliefs
    available: Array | None  # [S, A]


class Outlook(NamedTuple):
    """A state's values, apart into the reward for arriving and what each action adds."""

    arrival: Values
    actions: Values  # [A]
    probe: Array  # minus the steps to a discovery by the best action here, without walking


class Plan(NamedTuple):
    table: Array  # [S, 4]: the `Values` of arriving in each state. A row of four loads at once
    usual: Array  # [2]: the mean neutral and hopeful value
    best: Array  # [3]: the highest of these two, and of `Outlook.probe`
    best_at: Array  # [3]: in which states
    agreement: Array  # [2]: the sums behind `locality`
    first_tries: Groups  # [A]: what each action has been worth at its first try in a state
    effects: Array  # [A]: what these say of the action in other states
    optimism: Array  # in standard errors

    @classmethod
    def blank(cls, states: int, actions: int, start: Array, optimism: ArrayLike) -> Plan:
        shapes = (states, 4), 2, 3, actions
        table, two, three, effects = (jnp.zeros(shape, jnp.float32) for shape in shapes)
        best_at, first_tries = jnp.full(3, start), Groups.empty(actions)
        return cls(table, two, three, best_at, two, first_tries, effects, jnp.float32(optimism))

    def at(self, states: Array) -> Values:
        rows = self.table[states]
        return Values(rows[..., 0], rows[..., 1], rows[..., 2])

    def gains(self, discount: ArrayLike) -> tuple[Array, Array]:
        """Return the best reward a step in the long run: neutral, and hopeful."""
        neutral, hopeful = (_RELIEF + 1 - discount) * self.best[:2]
        return neutral, hopeful

    def locality(self, cost: Array) -> Array:
        """Return how alike in value a state and a new successor are: 1 on a grid, 0 by chance."""
        products, squares = self.agreement
        return jnp.clip((products + cost**2 / 2) / (squares + cost**2), 0, 1)

    def after_move(self, step: Transition, news: News, cost: Array, strength: ArrayLike) -> Plan:
        """Give a new state its first values, and learn what to expect of untried actions."""
        state, action, reward, after = step[:4]
        x, y = (self.at(where).neutral - self.usual[0] for where in (state, after))
        agreement = FADE * self.agreement + jnp.stack([2 * x * y, x**2 + y**2])
        row = self.table[state]
        expected = row.at[:2].set(self.usual + self.locality(cost) * (row[:2] - self.usual))
        reached = jnp.where(news.is_discovery, expected, self.table[after])

        def with_first_try() -> tuple[Groups, Array]:
            tries = self.first_tries.plus(action, reward + reached[0] - expected[0], strength)
            return tries, tries.effects()

        first_tries, effects = lax.cond(
            news.tries == 0, with_first_try, lambda: (self.first_tries, self.effects)
        )
        return self._replace(
            table=self.table.at[after].set(reached, mode="clip"),
            agreement=jnp.where(news.is_surprise & ~news.is_discovery, agreement, self.agreement),
            first_tries=first_tries,
            effects=effects,
        )

    def backed_up(
        self,
        state: Array,
        outlook: Outlook,
        available: Array | None,
        seen: Array,
        discount: ArrayLike,
    ) -> Plan:
        arrival, ahead = outlook.arrival, Values(*(highest(x, available) for x in outlook.actions))
        values = jnp.stack(arrival[:2]) + discount * jnp.stack(ahead[:2]) - _RELIEF * self.best[:2]
        search = jnp.maximum(arrival.search + ahead.search, -_FARTHEST)
        ranked = jnp.append(values, outlook.probe)
        leads = (ranked > self.best) | (self.best_at == state)
        return self._replace(
            table=self.table.at[state].set(jnp.stack([*values, search, search]), mode="clip"),
            usual=self.usual + (values - self.usual) / seen,
            best=jnp.where(leads, ranked, self.best),
            best_at=jnp.where(leads, state, self.best_at),
        )


def outlook_at(state: Array, model: Model, plan: Plan, strength: ArrayLike) -> Outlook:
    """Apply the three Bellman equations at a state.

    An action leads where it has led before, or by the prior: back where it may have come from, or
    else to an unknown state.
    """
    rewards, share, cost = model.of_rewards, model.of_rewards.arrival_share, model.of_rewards.cost
    tries = model.rewards.by_action.means.at(state).count
    own, own_error = model.rewards.of_actions(state, rewards.by_action, strength)
    pay, pay_variance = model.rewards.by_arrival.posterior(state, rewards.by_arrival)
    arrival = Values(
        share * pay,
        share * (pay + plan.optimism * jnp.sqrt(pay_variance)),
        -share * _steps_lost(pay, rewards.by_arrival.mean, cost),
    )
    guess = model.moves.reversals.guess(state)
    trust, guessed = jnp.where(guess >= 0, model.of_moves.trust, 0), plan.at(jnp.maximum(guess, 0))
    seen = model.moves.successors.total(state, plan.at)
    unknown = _unknown(state, model, plan, pay, arrival)

    # A reward and its successor are shrunk alike, or a costly move would look like a bargain.
    concentration = model.of_moves.concentration
    reward_strength = rewards.by_action.noise / rewards.by_action.between
    weight = concentration + (1 - share) * jnp.maximum(reward_strength - concentration, 0)

    def ahead(which: int) -> Array:
        by_prior = trust * guessed[which] + (1 - trust) * unknown[which]
        return (seen[which] + weight * by_prior) / (tries + weight)

    probe = -1 / (_chance_of_discovery(state, model, tries, trust) + 1 / _FARTHEST)
    walks = tries + concentration * trust
    walk = (seen.search + concentration * trust * guessed.search) / (walks + TINY) - 1
    search = jnp.maximum(probe, jnp.where(walks > 0, walk, -_FARTHEST))
    paid = own + plan.effects * weight / (tries + weight)
    actions = Values(
        (1 - share) * paid + ahead(0),
        (1 - share) * (paid + plan.optimism * own_error) + ahead(1),
        search - (1 - share) * _steps_lost(own, rewards.by_action.mean, cost),
    )
    return Outlook(arrival, actions, highest(probe, available_at(model, state)))


def available_at(model: Model, state: Array) -> Array | None:
    return None if model.available is None else model.available[state]


def _unknown(state: Array, model: Model, plan: Plan, pay: Array, arrival: Values) -> Array:
    """Return the neutral and the hopeful value of an unforeseen successor.

    As far as moves are local it is a neighbour like this state, and otherwise any state.
    """
    prior, locality = model.of_rewards.by_arrival, plan.locality(model.of_rewards.cost)
    hoped = prior.mean + locality * (pay - prior.mean) + plan.optimism * jnp.sqrt(prior.between)
    without_pay = plan.table[state][:2] - jnp.stack(arrival[:2])
    neighbour = without_pay + model.of_rewards.arrival_share * jnp.stack([prior.mean, hoped])
    return locality * neighbour + (1 - locality) * plan.usual


def _chance_of_discovery(state: Array, model: Model, tries: Array, trust: Array) -> Array:
    concentration, (turning, going_on) = model.of_moves.concentration, model.of_moves.discovery
    goes_on = jnp.arange(len(tries)) == model.moves.discoveries.found_by[state]
    unforeseen = (1 - trust) * concentration / (tries + concentration)
    of_reward = _OWN_REWARD * (1 - model.of_rewards.arrival_share) + _EXCEPTION
    of_state = unforeseen * jnp.where(goes_on, going_on, turning)
    return of_state + (tries == 0) * of_reward / len(tries)


def _steps_lost(reward: Array, usual: Array, cost: Array) -> Array:
    """Count a step that costs far more than usual as several."""
    return jnp.maximum((usual - reward) / cost - 1, 0)
