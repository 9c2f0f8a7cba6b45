"""Any finite Markov decision process."""

from typing import Any

import numpy as np

from jaxsurv._core import axes, checks
from jaxsurv._core.pytrees import assign, pytree, static
from jaxsurv.envs import matrices
from jaxsurv.envs.dynamics import Dynamics, FiniteWorld, arrays_for


@pytree
class Tabular(FiniteWorld):
    """A finite world given by its tables.

    Args:
        transitions: Probabilities, [S, A, S]; or [S, A, K] along with `successors`; or a list
            with one `scipy.sparse` matrix, [S, S], for each action.
        rewards: Mean rewards, [S, A]; or [S], paid for any action in a state; or one for each
            entry of `transitions`.
        start: The first state, or a probability for each state.
        successors: For a sparse world, the state that each of K outcomes leads to, [S, A, K]. A
            state may be listed twice, with different rewards.
        terminal: The numbers of the terminal states, or a boolean for each state. Arriving in one
            ends the life, which counts as survived, and learners do not bootstrap from it.
        restart: Let a life go on from a start state after a terminal one.
        reward_variance: Of Gaussian noise on the reward: one number, or [S, A].
        slip: Chance that a uniform random action replaces the chosen one.
        terminal_rewards: No action is taken in a terminal state, so if one has rewards, say what
            they mean: "paid" adds them to each move that arrives there, as in textbooks that give
            rewards by state, and "ignored" drops them.
        deadly: States in which the life ends in ruin, given as for `terminal`.
        available_actions: Which actions each state has, as booleans, [S, A]. The other rows of
            the tables are not read. Agents are told, and may take no other.

    A table from xarray or pandas is read by the names of its axes, such as "action". The fields
    hold the sparse form afterwards, with each row's least likely outcome first.

    >>> coin = js.envs.Tabular([[[0.5, 0.5]]], [[[-1, 1]]], successors=[[[0, 0]]])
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
    terminal_rewards: str | None = static(None)
    deadly: Any = None
    available_actions: Any = None

    def __post_init__(self) -> None:
        chances, successors = _outcomes(self.transitions, self.successors)
        terminal = marked_states("terminal", self.terminal, len(chances))
        deadly = marked_states("deadly", self.deadly, len(chances))
        if terminal is None and self.restart:
            raise ValueError("restart needs terminal states to restart from")
        if deadly is not None:
            terminal = deadly if terminal is None else terminal | deadly
        available = _available(self.available_actions, chances.shape[:2])
        unread = np.zeros(chances.shape[:2], bool) if available is None else ~available
        if terminal is not None and self.terminal_rewards == "paid":
            unread[terminal] = False
        rewards = _rewards(self.rewards, np.broadcast_to(successors, chances.shape), unread)
        variance = axes.by_state("reward_variance", self.reward_variance)
        checks.shape("reward_variance", variance, (), chances.shape[:2])
        checks.require("reward_variance", variance, variance >= 0, "must be at least 0")
        if self.terminal_rewards is not None:
            checks.one_of("terminal_rewards", self.terminal_rewards, ("paid", "ignored"))

        if available is not None:
            if self.slip:
                raise ValueError("slip must be 0 with available_actions: put it in transitions")
            at = np.arange(len(chances))[:, None], _stand_ins(available, terminal)
            successors = np.broadcast_to(successors, chances.shape)[at]
            chances, rewards = chances[at], rewards[at]
            variance = variance[at] if variance.ndim else variance
            available |= ~available.any(axis=1, keepdims=True)  # a terminal state needs a value too
        if terminal is not None:  # never left, so their rows may be empty
            chances[..., 0] += terminal[:, None] & ~chances.any(axis=-1)
        for state, action in np.argwhere(~chances.any(axis=-1))[:1].tolist():
            raise ValueError(
                f"transitions[{state}, {action}] must sum to 1, got 0. If the state lacks that "
                "action, say so in available_actions"
            )
        chances = checks.distributions("transitions", chances)
        order = _least_likely_first(chances)
        outcomes = np.broadcast_arrays(chances, successors, np.atleast_3d(rewards))
        chances, successors, rewards = (np.take_along_axis(x, order, -1) for x in outcomes)
        if terminal is not None:
            rewards = rewards + self._paid_on_arrival(terminal, chances, rewards)[successors]
            rewards[terminal] = 0
        assign(self, transitions=chances, successors=successors, rewards=rewards)
        assign(self, start=_start(self.start, len(chances), terminal), terminal=terminal)
        assign(self, reward_variance=variance, slip=checks.probability("slip", self.slip))
        assign(self, terminal_rewards=None, deadly=deadly, available_actions=available)

    def _paid_on_arrival(
        self, terminal: np.ndarray, chances: np.ndarray, rewards: np.ndarray
    ) -> np.ndarray:
        """Return what each state pays for arriving in it, [S]."""
        if self.terminal_rewards == "ignored":
            return np.zeros(len(terminal))
        lowest = np.where(terminal, rewards.min((1, 2), where=chances > 0, initial=np.inf), 0)
        highest = np.where(terminal, rewards.max((1, 2), where=chances > 0, initial=-np.inf), 0)
        if self.terminal_rewards is None and (lowest.any() or highest.any()):
            raise ValueError(
                f"terminal state {np.flatnonzero(abs(lowest) + abs(highest))[0]} has rewards, but "
                'no action is taken there. Pass terminal_rewards="paid" to pay them on arrival, '
                'or "ignored" to drop them'
            )
        checks.require("rewards", highest, lowest == highest, "must be one number to be paid")
        return highest

    @classmethod
    def by_action(cls, transitions: Any, rewards: Any, **fields: Any) -> "Tabular":
        """Return the world with one matrix for each action, as pymdptoolbox has them.

        Args:
            transitions: A matrices of the shape [S, S], each dense or from `scipy.sparse`.
            rewards: [S], [S, A], or one [S, S] matrix for each action.
            fields: The other arguments of `Tabular`.

        Returns:
            The world.

        >>> stay, swap = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
        >>> js.envs.Tabular.by_action([stay, swap], rewards=[0, 1]).successors[:, :, 0].tolist()
        [[0, 1], [1, 0]]
        """
        if not matrices.has_sparse(rewards) and np.ndim(rewards) == 3:
            rewards = matrices.as_matrices("rewards", rewards)
        return cls(matrices.as_matrices("transitions", transitions), rewards, **fields)

    @classmethod
    def bandit(cls, means: Any, reward_variance: Any = 1.0) -> "Tabular":
        """Return a survival bandit, with one state and a Gaussian reward for each arm.

        Args:
            means: One for each arm.
            reward_variance: One number, or one for each arm.

        Returns:
            The world.

        >>> js.envs.Tabular.bandit([-0.2, 0.1, 0.3]).n_actions
        3
        """
        means, variance = checks.array("means", means), checks.array("variance", reward_variance)
        checks.shape("means", means, (max(means.size, 1),))
        checks.shape("reward_variance", variance, (), means.shape)
        variance = np.broadcast_to(variance, (1, len(means)))
        return cls(np.ones((1, len(means), 1)), means[None], reward_variance=variance)

    @classmethod
    def bernoulli_bandit(cls, chances: Any, win: float = 1.0, loss: float = -1.0) -> "Tabular":
        """Return a survival bandit whose arms either win or lose.

        Args:
            chances: Of winning, for each arm.
            win: The reward for winning.
            loss: The reward for losing.

        Returns:
            The world.

        >>> js.envs.Tabular.bernoulli_bandit([0.4, 0.6]).n_actions
        2
        """
        chances = checks.array("chances", chances)
        checks.shape("chances", chances, (max(chances.size, 1),))
        chances = np.array([checks.probability(f"chances[{i}]", x) for i, x in enumerate(chances)])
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
        xp = arrays_for(self)
        starts, start_chances = np.array([0], np.int32) + self.start, np.ones(1)
        if np.ndim(self.start):
            starts = self.start.argsort(stable=True).astype(np.int32)
            start_chances = self.start[starts]
        return Dynamics(
            successors=self.successors,
            probabilities=xp.asarray(self.transitions, xp.float32),
            cumulative=_cumulative(self.transitions),
            rewards=xp.asarray(self.rewards, xp.float32),
            noise=xp.asarray(self.reward_variance**0.5, xp.float32),
            slip=xp.asarray(self.slip, xp.float32),
            starts=xp.asarray(starts, xp.int32),
            start_cumulative=_cumulative(start_chances),
            terminal=self.terminal,
            restart=self.restart,
            deadly=self.deadly,
            available_actions=self.available_actions,
        )


def _outcomes(transitions: Any, successors: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the chances of outcomes, and the states that they lead to."""
    if matrices.has_sparse(transitions):
        if successors is not None:
            raise ValueError("successors cannot go with sparse transitions, which have their own")
        chances, successors = matrices.outcomes_of(matrices.as_matrices("transitions", transitions))
        return checks.array("transitions", chances), successors
    chances, dense = axes.by_state("transitions", transitions), successors is None
    if chances.ndim != 3 or not chances.size or (dense and len(chances) != chances.shape[2]):
        by_action = chances.ndim == 3 and chances.shape[1] == chances.shape[2]
        raise ValueError(
            "transitions must have the shape [S, A, S], or [S, A, K] along with successors, "
            f"got {list(chances.shape)}"
            + (". For one matrix for each action, use Tabular.by_action" if by_action else "")
        )
    if dense:
        return chances, np.arange(len(chances), dtype=np.int32)
    successors = axes.by_state("successors", successors)
    checks.shape("successors", successors, chances.shape)
    padding = (successors == -1) & (chances == 0)
    return chances, _states("successors", np.where(padding, 0, successors), len(chances))


def _rewards(rewards: Any, successors: np.ndarray, unread: np.ndarray) -> np.ndarray:
    """Return the rewards, [S, A] or [S, A, K]. Those of `unread` actions may hold anything."""
    shape = successors.shape
    if hasattr(rewards, "tocsr"):
        rewards = rewards.toarray()
    elif matrices.has_sparse(rewards):
        rewards = matrices.entries_at(
            "rewards", matrices.as_matrices("rewards", rewards), successors
        )
    values = axes.by_state("rewards", rewards, finite=False)
    checks.shape("rewards", values, shape[:1], shape[:2], shape)
    if values.ndim == 1:
        values = values[:, None].repeat(shape[1], axis=1)
    else:
        values[unread] = 0
    return checks.array("rewards", values)


def _available(table: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    if table is None:
        return None
    values = axes.by_state("available_actions", table)
    checks.shape("available_actions", values, shape)
    checks.require("available_actions", values, np.isin(values, (0, 1)), "must be true or false")
    return values == 1


def _stand_ins(available: np.ndarray, terminal: np.ndarray | None) -> np.ndarray:
    """Return for each action itself or, if it is missing, one that exists: no maximum changes."""
    stuck = ~available.any(axis=1) & (True if terminal is None else ~terminal)
    if stuck.any():
        raise ValueError(
            f"available_actions leaves state {stuck.argmax()} none, and it is not terminal"
        )
    return np.where(available, np.arange(available.shape[1]), available.argmax(axis=1)[:, None])


def _cumulative(chances: Any) -> Any:
    totals = chances.cumsum(axis=-1)
    return (totals / totals[..., -1:]).astype(np.float32)


def _least_likely_first(chances: np.ndarray) -> np.ndarray:
    """Return which outcomes to keep of each row: as many as the fullest row has."""
    width = np.count_nonzero(chances, axis=-1).max()
    return chances.argsort(axis=-1, stable=True)[..., -width:]


def _states(name: str, values: Any, count: int) -> np.ndarray:
    states = checks.array(name, values)
    valid = (states >= 0) & (states < count) & (states == states.round())
    checks.require(name, states, valid, f"must be a state from 0 to {count - 1}")
    return states.astype(np.int32)


def marked_states(name: str, marked: Any, count: int) -> np.ndarray | None:
    """Turn the numbers of some states, or a boolean for each, into booleans."""
    if marked is None:
        return None
    if isinstance(marked, tuple) and [type(part) for part in marked] == [np.ndarray]:
        marked = marked[0]  # as from np.nonzero
    given = np.asarray(sorted(marked) if isinstance(marked, set | frozenset) else marked)
    if given.dtype == bool:
        checks.shape(name, given, (count,))
        return given.copy()
    if given.ndim > 1 and given.size > len(given):
        raise ValueError(
            f"{name} must be a list of state numbers, got the shape {list(given.shape)}: "
            "turn coordinates into numbers first"
        )
    states = _states(name, given, count)
    if len(np.unique(states)) < states.size:
        raise ValueError(f"{name} lists a state twice; a mask must be of booleans, not of 0 and 1")
    return np.isin(np.arange(count), states)


def _start(start: Any, count: int, terminal: np.ndarray | None) -> Any:
    if np.ndim(start):
        start = checks.array("start", start)
        checks.shape("start", start, (count,))
        start = checks.distributions("start", start)
    else:
        start = checks.integer("start", start, 0, count - 1)
    if terminal is not None and terminal[start > 0 if np.ndim(start) else start].any():
        raise ValueError("start must not be a terminal state, or a deadly one")
    return start
