"""What Forager has learned of where actions lead, and what it expects of those not yet tried."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxsurv.agents.counts import Successors
from jaxsurv.protocols import Transition

FADE = 0.97  # what an average keeps at each new sample, where the truth drifts


class News(NamedTuple):
    """What was new about a step."""

    tries: Array  # of its action before it
    is_surprise: Array  # the action had not led there before
    is_discovery: Array  # no action had


class Concentration(NamedTuple):
    """The weight a of a Dirichlet process: try n + 1 surprises with the chance a / (n + a)."""

    surprises: Array
    exposure: Array  # the sum of 1 / (n + a) over all repeated tries

    def value(self) -> Array:
        return self.surprises / self.exposure

    def plus(self, news: News) -> Concentration:
        is_repeat = news.tries > 0
        return Concentration(
            self.surprises + (is_repeat & news.is_surprise),
            self.exposure + jnp.where(is_repeat, 1 / (news.tries + self.value()), 0),
        )


class Reversals(NamedTuple):
    """Which action tends to undo which, and how often that has held on a first try."""

    came_from: Array  # [S, A]: a state from which each action has led here, or -1
    undoes: Array  # [A], by the majority vote of Boyer and Moore
    votes: Array  # [A]
    hits: Array  # [A]
    trials: Array  # [A]

    @classmethod
    def empty(cls, states: int, actions: int) -> Reversals:
        numbers, counts = jnp.zeros(actions, jnp.int32), jnp.zeros(actions, jnp.float32)
        return cls(jnp.full((states, actions), -1, jnp.int32), numbers, numbers, counts, counts)

    def guess(self, state: Array, action: Array | slice = slice(None)) -> Array:
        """Return where an action would lead if it undid another, or -1."""
        return jnp.where(self.votes[action] > 0, self.came_from[state, self.undoes[action]], -1)

    def trust(self) -> Array:
        """Return the chance that each action's guess is right, or 0 if it is likelier wrong."""
        overall = (self.hits.sum() + 0.5) / (self.trials.sum() + 1)
        rates = (self.hits + 2 * overall) / (self.trials + 2)
        return jnp.where((self.votes > 0) & (rates > 0.5), rates, 0)

    def plus(self, step: Transition, news: News) -> Reversals:
        state, action, _, after = step[:4]
        guess, undone = self.guess(state, action), self.came_from[state] == after
        went_back, other = news.is_surprise & undone.any(), undone.argmax().astype(jnp.int32)
        is_trial = (news.tries == 0) & ((guess >= 0) | went_back)
        is_hit = is_trial & ((guess == after) | (guess < 0))
        # An outcome that repeats replaces an earlier one, which may have been a slip.
        earlier = self.came_from[after, action]
        is_move = (after != state) & ~step.restarted & ((earlier < 0) | ~news.is_surprise)
        counted = self._replace(
            came_from=self.came_from.at[after, action].set(
                jnp.where(is_move, state, earlier), mode="clip"
            ),
            hits=self.hits.at[action].add(jnp.float32(is_hit), mode="clip"),
            trials=self.trials.at[action].add(jnp.float32(is_trial), mode="clip"),
        )
        return counted._voted(action, other, went_back)._voted(other, action, went_back)

    def _voted(self, action: Array, undone: Array, counts: Array) -> Reversals:
        agrees = (self.undoes[action] == undone) | (self.votes[action] == 0)
        leader = jnp.where(counts & agrees, undone, self.undoes[action])
        return self._replace(
            undoes=self.undoes.at[action].set(leader, mode="clip"),
            votes=self.votes.at[action].add(counts * jnp.where(agrees, 1, -1), mode="clip"),
        )


class Discoveries(NamedTuple):
    """How often an unforeseen outcome is a new state.

    Row 1 counts the tries that repeat the action which found their state, and row 0 the rest.
    """

    found_by: Array  # [S]
    found: Array  # [2, A]
    trials: Array  # [2, A]

    @classmethod
    def empty(cls, states: int, actions: int) -> Discoveries:
        counts = jnp.zeros((2, actions), jnp.float32)
        return cls(jnp.full(states, -1, jnp.int32), counts, counts)

    def rates(self, strength: ArrayLike) -> Array:
        """Shrink each rate towards that of its row, and that towards the rate of all."""
        overall = (self.found.sum() + 1) / (self.trials.sum() + 2)
        by_row = (self.found.sum(axis=1) + strength * overall) / (
            self.trials.sum(axis=1) + strength
        )
        return (self.found + strength * by_row[:, None]) / (self.trials + strength)

    def plus(self, step: Transition, is_unforeseen: Array, is_discovery: Array) -> Discoveries:
        state, action, _, after = step[:4]
        at = jnp.int32(self.found_by[state] == action), action
        kept, finder = jnp.where(is_unforeseen, FADE, 1), self.found_by[after]
        return Discoveries(
            self.found_by.at[after].set(jnp.where(is_discovery, action, finder), mode="clip"),
            self.found.at[at].set(kept * self.found[at] + is_discovery, mode="clip"),
            self.trials.at[at].set(kept * self.trials[at] + is_unforeseen, mode="clip"),
        )


class MoveBeliefs(NamedTuple):
    concentration: Array
    trust: Array  # [A]: in the guess that an action undoes another
    discovery: Array  # [2, A]: the rates of `Discoveries`


class Moves(NamedTuple):
    successors: Successors
    concentration: Concentration
    reversals: Reversals
    discoveries: Discoveries

    @classmethod
    def empty(cls, states: int, actions: int, outcomes: int, strength: ArrayLike) -> Moves:
        return cls(
            Successors.empty(states, actions, outcomes),
            Concentration(jnp.float32(strength), jnp.float32(strength)),
            Reversals.empty(states, actions),
            Discoveries.empty(states, actions),
        )

    def plus(self, key: Array, step: Transition, news: News) -> Moves:
        state, action, _, after = step[:4]
        is_unforeseen = news.is_surprise & (self.reversals.guess(state, action) != after)
        return Moves(
            self.successors.plus(key, state, action, after),
            self.concentration.plus(news),
            self.reversals.plus(step, news),
            self.discoveries.plus(step, is_unforeseen, news.is_discovery),
        )

    def beliefs(self, strength: ArrayLike, has_seen_all: Array) -> MoveBeliefs:
        discovery = jnp.where(has_seen_all, 0, self.discoveries.rates(strength))
        return MoveBeliefs(self.concentration.value(), self.reversals.trust(), discovery)
