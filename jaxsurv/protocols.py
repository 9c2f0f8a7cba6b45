"""What an environment and an agent are.

Both are pytrees of settings with pure methods, written for one life. The engine supplies the keys,
keeps the budget and ends the life, so neither has to.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from jax import Array
from jax.typing import ArrayLike


class Start(NamedTuple):
    """How a life begins."""

    observation: ArrayLike
    knowledge: Any = None  # a pytree of all that the world discloses in advance


class Outcome(NamedTuple):
    """What one action led to."""

    observation: ArrayLike
    reward: ArrayLike
    terminal: ArrayLike = False  # no future follows; the life ends unless `restarted`
    restarted: ArrayLike = False  # `observation` opens a new episode of the same life
    safe: ArrayLike | None = None  # the action's safety label, in worlds that give one
    ruined: ArrayLike = False  # the life ends in ruin, whatever its budget


@dataclass(frozen=True)
class Briefing:
    """All that an agent is told at birth."""

    n_states: int  # 0 where observations are not state numbers
    n_actions: int
    horizon: Array
    observation: Array
    knowledge: Any = None
    available_actions: Array | None = None  # [S, A] of booleans, if some states lack some


class Situation(NamedTuple):
    """All that an agent sees before it acts."""

    observation: Array
    budget: Array  # infinite in a life without one
    time: Array  # steps taken so far
    available_actions: Array | None = None  # [A] of booleans, if some states lack some


class Transition(NamedTuple):
    """One step of experience. The next action is always taken at `next_observation`."""

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    terminal: Array
    restarted: Array
    safe: Array | None
    time: Array  # steps taken before this one


class Environment(Protocol):
    """A world. Its state is hidden: an agent sees only `Start` and `Outcome`.

    Optional methods: `prepare()` returns an equivalent environment with its tables worked out, and
    is called once a setting; `measures(state)` and `tables(state)` are as for an agent.
    """

    @property
    def n_states(self) -> int:
        """Observations are integers below this, or any array if it is 0."""

    @property
    def n_actions(self) -> int:
        """Actions are integers below this."""

    def reset(self, key: Array) -> tuple[Any, Start]:
        """Draw the world in which one life is lived."""

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, Outcome]:
        """Carry out one action."""


class Agent(Protocol):
    """A learner.

    Optional methods: `mode(state)` returns a small integer to record in traces; `measures(state)`
    and `tables(state)` return named scalars and arrays to record at the end of a life;
    `prepare()` is as for a world; `review(measures)` gets those scalars
    for all lives, and may return a warning.
    """

    def init(self, key: Array, briefing: Briefing) -> Any:
        """Return the state of a newborn agent."""

    def act(self, key: Array, state: Any, now: Situation) -> tuple[Any, Array]:
        """Return the new state and an action."""

    def learn(self, key: Array, state: Any, step: Transition) -> Any:
        """Return the state after one step of experience."""
