"""Any finite Markov decision process."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxsurv import checks
from jaxsurv.envs.dynamics import Dynamics, FiniteWorld
from jaxsurv.pytrees import assign, pytree


@pytree
class Tabular(FiniteWorld):
    """A finite world given by its tables.

    Args:
        transitions: Probabilities, [S, A, S]; or [S, A, K] along with `successors`.
        rewards: Mean rewards, [S, A], or one for each entry of `transitions`.
        start: The first state, or a probability for each state.
        successors: For a sparse world, the state that each of K outcomes leads to, [S, A, K]. A
            state may be listed twice, with different rewards.
        terminal: The numbers of the terminal states, or a boolean for each state. Arriving in one
            ends the life, which counts as survived, and learners do not bootstrap from it.
        restart: Let a life go on from a start state after a terminal one.
        reward_variance: Of Gaussian noise on the reward: one number, or [S, A].
        slip: Chance that a uniform random action replaces the chosen one.

    The fields hold the sparse form afterwards, with each row's least likely outcome first.

    >>> coin = Tabular([[[0.5, 0.5]]], [[[-1, 1]]], successors=[[[0, 0]]])
    >>> coin.n_states, coin.n_actions
    (1, 1)
    """

    transitions: Any
    rewards: Any
    start: Any = 0
    successors: Any = None
    terminal: Any = None
    restart: bool = False
    reward_variance: Any = 0.0
    slip: float = 0.0

    def __post_init__(self) -> None:
        checks.number("slip", self.slip, 0, 1)
        chances = checks.array("transitions", self.transitions)
        dense = self.successors is None
        if chances.ndim != 3 or not chances.size or (dense and len(chances) != chances.shape[2]):
            raise ValueError(
                "transitions must have the shape [S, A, S], or [S, A, K] along with successors, "
                f"got {list(chances.shape)}"
            )
        count = len(chances)
        successors = np.arange(count) if dense else _states("successors", self.successors, count)
        checks.shape("successors", successors, (count,) if dense else chances.shape)
        rewards = checks.array("rewards", self.rewards)
        checks.shape("rewards", rewards, chances.shape[:2], chances.shape)
        variance = checks.array("reward_variance", self.reward_variance)
        checks.shape("reward_variance", variance, (), chances.shape[:2])
        checks.require("reward_variance", variance, variance >= 0, "must be at least 0")

        terminal = _terminal(self.terminal, count)
        if terminal is not None:  # never left, so their rows may be empty
            chances[..., 0] += terminal[:, None] & ~chances.any(axis=-1)
        elif self.restart:
            raise ValueError("restart needs terminal states to restart from")
        checks.distributions("transitions", chances)
        order = _least_likely_first(chances)
        outcomes = np.broadcast_arrays(chances, successors, np.atleast_3d(rewards))
        chances, successors, rewards = (np.take_along_axis(x, order, -1) for x in outcomes)
        assign(self, transitions=chances, successors=successors.astype(np.int32), rewards=rewards)
        assign(self, start=_start(self.start, count, terminal), terminal=terminal)
        assign(self, reward_variance=variance)

    @classmethod
    def bandit(cls, means: Any, reward_variance: Any = 1.0) -> "Tabular":
        """Return a survival bandit: one state, and a Gaussian reward for each arm."""
        means, variance = checks.array("means", means), checks.array("variance", reward_variance)
        checks.shape("means", means, (max(means.size, 1),))
        checks.shape("reward_variance", variance, (), means.shape)
        variance = np.broadcast_to(variance, (1, len(means)))
        return cls(np.ones((1, len(means), 1)), means[None], reward_variance=variance)

    @classmethod
    def bernoulli_bandit(cls, chances: Any, win: float = 1.0, loss: float = -1.0) -> "Tabular":
        """Return a survival bandit whose arms pay `win` with the given chances, and else `loss`."""
        chances = checks.array("chances", chances)
        checks.shape("chances", chances, (max(chances.size, 1),))
        checks.require("chances", chances, (chances >= 0) & (chances <= 1), "must be in [0, 1]")
        outcomes = np.stack([chances, 1 - chances], axis=-1)[None]
        rewards = np.broadcast_to([win, loss], outcomes.shape)
        return cls(outcomes, rewards, successors=np.zeros(outcomes.shape, int))

    @property
    def n_states(self) -> int:
        return self.transitions.shape[0]

    @property
    def n_actions(self) -> int:
        return self.transitions.shape[1]

    def prepare(self) -> Dynamics:
        starts, start_chances = np.array([0], np.int32) + self.start, np.ones(1)
        if np.ndim(self.start):
            starts = self.start.argsort(stable=True).astype(np.int32)
            start_chances = self.start[starts]
        return Dynamics(
            successors=jnp.asarray(self.successors),
            probabilities=jnp.asarray(self.transitions, jnp.float32),
            cumulative=_cumulative(self.transitions),
            rewards=jnp.asarray(self.rewards, jnp.float32),
            noise=jnp.asarray(self.reward_variance**0.5, jnp.float32),
            slip=jnp.asarray(self.slip, jnp.float32),
            starts=jnp.asarray(starts, jnp.int32),
            start_cumulative=_cumulative(start_chances),
            terminal=None if self.terminal is None else jnp.asarray(self.terminal),
            restart=self.restart,
        )


def _cumulative(chances: Any) -> Any:
    totals = chances.cumsum(axis=-1)
    return jnp.asarray(totals / totals[..., -1:], jnp.float32)


def _least_likely_first(chances: np.ndarray) -> np.ndarray:
    """Return which outcomes to keep of each row: as many as the fullest row has."""
    width = np.count_nonzero(chances, axis=-1).max()
    return chances.argsort(axis=-1, stable=True)[..., -width:]


def _states(name: str, values: Any, count: int) -> np.ndarray:
    states = checks.array(name, values)
    valid = (states >= 0) & (states < count) & (states == states.round())
    checks.require(name, states, valid, f"must be a state from 0 to {count - 1}")
    return states.astype(np.int32)


def _terminal(terminal: Any, count: int) -> np.ndarray | None:
    if terminal is None:
        return None
    given = np.asarray(sorted(terminal) if isinstance(terminal, set | frozenset) else terminal)
    if given.dtype == bool:
        checks.shape("terminal", given, (count,))
        return given.copy()
    states = _states("terminal", given, count)
    if len(np.unique(states)) < states.size:
        raise ValueError("terminal lists a state twice; a mask must be of booleans, not of 0 and 1")
    return np.isin(np.arange(count), states)


def _start(start: Any, count: int, terminal: np.ndarray | None) -> Any:
    if np.ndim(start):
        start = checks.array("start", start)
        checks.shape("start", start, (count,))
        checks.distributions("start", start)
    else:
        start = checks.integer("start", start, 0, count - 1)
    if terminal is not None and terminal[start > 0 if np.ndim(start) else start].any():
        raise ValueError("start must not be a terminal state")
    return start
