"""What an environment and an agent are.

Both are pytrees of settings with pure methods, written for one life. The engine supplies the keys,
keeps the budget and ends the life, so neither has to.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
from jax import Array
from jax.typing import ArrayLike

Observation = Any  # the number of a state, or any pytree of arrays


class Start(NamedTuple):
    """How a life begins.

    Args:
        observation: The first one.
        knowledge: A pytree of all that the world discloses in advance.
    """

    observation: Observation
    knowledge: Any = None


class Outcome(NamedTuple):
    """What one action led to.

    Args:
        observation: What the agent sees next.
        reward: It is added to the budget.
        terminal: No future follows. The life ends, and counts as survived, unless `restarted`.
        restarted: `observation` opens a new episode of the same life.
        safe: The action's safety label, in worlds that give one.
        ruined: The life ends in ruin, whatever its budget. Any budget that is left is lost.
    """

    observation: Observation
    reward: ArrayLike
    terminal: ArrayLike = False
    restarted: ArrayLike = False
    safe: ArrayLike | None = None
    ruined: ArrayLike = False


@dataclass(frozen=True)
class Briefing:
    """All that an agent is told at birth.

    Args:
        n_states: How many there are, or 0 where observations are not state numbers.
        n_actions: How many there are.
        horizon: The most steps in the life.
        observation: The first one.
        knowledge: What the world disclosed in its `Start`.
        available_actions: Booleans, [S, A], or None if every state has every action.
    """

    n_states: int
    n_actions: int
    horizon: Array
    observation: Observation
    knowledge: Any = None
    available_actions: Array | None = None

    @property
    def observation_shapes(self) -> Observation:
        """The pytree of every observation, with a `jax.ShapeDtypeStruct` for each array."""
        return jax.eval_shape(lambda: self.observation)


class Situation(NamedTuple):
    """All that an agent sees before it acts.

    Args:
        observation: The present one.
        budget: It is infinite in a life without one.
        time: Steps taken so far.
        available_actions: Booleans, [A], or None if every state has every action.
    """

    observation: Observation
    budget: Array
    time: Array
    available_actions: Array | None = None


class Transition(NamedTuple):
    """One step of experience. The next action is always taken at `next_observation`.

    Args:
        observation: What the agent saw.
        action: What it did.
        reward: What that paid.
        next_observation: What it sees now.
        terminal: No future follows, as the world ended the episode or ruined the life.
        restarted: `next_observation` opens a new episode.
        safe: The action's safety label, or None in a world without labels.
        time: Steps taken before this one.
    """

    observation: Observation
    action: Array
    reward: Array
    next_observation: Observation
    terminal: Array
    restarted: Array
    safe: Array | None
    time: Array


class Environment(Protocol):
    """A world. Its state is hidden: an agent sees only `Start` and `Outcome`.

    It may also have `prepare`, `measures`, `curves`, `tables` and `available_actions`, which the
    manual's page on writing a world describes.
    """

    @property
    def n_states(self) -> int:
        """Observations are integers below this, or any pytree of arrays if it is 0."""

    @property
    def n_actions(self) -> int:
        """Actions are integers below this."""

    def reset(self, key: Array) -> tuple[Any, Start]:
        """Draw the world in which one life is lived."""

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, Outcome]:
        """Carry out one action."""


class Agent(Protocol):
    """A learner.

    It may also have `prepare`, `mode`, `measures`, `curves`, `tables`, `review`,
    `check_assumptions` and `ignores_unreachable_states`, which the manual's page on writing an
    agent describes.
    """

    def init(self, key: Array, briefing: Briefing) -> Any:
        """Return the state of a newborn agent."""

    def act(self, key: Array, state: Any, now: Situation) -> tuple[Any, Array]:
        """Return the new state and an action."""

    def learn(self, key: Array, state: Any, step: Transition) -> Any:
        """Return the state after one step of experience."""
