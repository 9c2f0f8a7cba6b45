"""Any finite Markov decision process."""

from typing import Any

import numpy as np

from jaxsurv._core import checks
from jaxsurv._core.pytrees import assign, pytree, static
from jaxsurv.envs import matrices
from jaxsurv.envs import tabular_input as read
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
        # The fields keep what was given, so that one of them can be swept or replaced.
        chances, successors = read.outcomes(self.transitions, self.successors)
        states, pairs = len(chances), chances.shape[:2]
        assign(
            self,
            terminal=read.marked_states("terminal", self.terminal, states),
            deadly=read.marked_states("deadly", self.deadly, states),
            available_actions=read.available_actions(self.available_actions, pairs),
            reward_variance=read.variance(self.reward_variance, pairs),
            slip=checks.probability("slip", self.slip),
        )
        ends = np.zeros(states, bool) if self._ends is None else self._ends
        available = (
            np.ones(pairs, bool) if self.available_actions is None else self.available_actions
        )
        stuck = ~available.any(axis=1) & ~ends
        if stuck.any():
            raise ValueError(
                f"available_actions leaves state {stuck.argmax()} none, and it is not terminal"
            )
        if self.slip and self.available_actions is not None:
            raise ValueError("slip must be 0 with available_actions: put it in transitions")
        if self.restart and self.terminal is None:
            raise ValueError("restart needs terminal states to restart from")

        rewards = read.rewards_for(
            self.rewards, np.broadcast_to(successors, chances.shape), available
        )
        chances, successors, rewards = read.sparse_form(
            chances, successors, rewards, available, ends
        )
        assign(self, transitions=chances, successors=successors, rewards=rewards)
        assign(self, start=read.start_of(self.start, states, ends))
        self._check_terminal_rewards()

    @property
    def _ends(self) -> Any:
        """Which states are terminal or deadly, if any can be."""
        if self.terminal is None or self.deadly is None:
            return self.deadly if self.terminal is None else self.terminal
        return self.terminal | self.deadly

    def _range_of_terminal_rewards(self) -> tuple[Any, Any]:
        """Return the lowest and the highest reward in each state that ends a life, else 0."""
        counts = (self.transitions > 0) | ~self.transitions.any(axis=-1, keepdims=True)
        if (available := self.available_actions) is not None:
            counts &= (available | ~available.any(axis=1, keepdims=True))[..., None]
        lowest = self.rewards.min((1, 2), where=counts, initial=np.inf)
        highest = self.rewards.max((1, 2), where=counts, initial=-np.inf)
        return lowest * self._ends, highest * self._ends

    def _check_terminal_rewards(self) -> None:
        if self.terminal_rewards is not None:
            checks.one_of("terminal_rewards", self.terminal_rewards, ("paid", "ignored"))
        if self._ends is None or self.terminal_rewards == "ignored":
            return
        lowest, highest = self._range_of_terminal_rewards()
        if self.terminal_rewards == "paid":
            return checks.require(
                "rewards", highest, lowest == highest, "must be one number to be paid"
            )
        has_rewards = (lowest != 0) | (highest != 0)
        if self.available_actions is not None:  # with no action, only a reward of the state counts
            has_rewards &= self.available_actions.any(axis=1) | (lowest == highest)
        if has_rewards.any():
            raise ValueError(
                f"terminal state {has_rewards.argmax()} has rewards, but no action is taken there. "
                'Pass terminal_rewards="paid" to pay them on arrival, or "ignored" to drop them'
            )

    @classmethod
    def by_action(cls, transitions: Any, rewards: Any, **fields: Any) -> Tabular:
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
    def bandit(cls, means: Any, reward_variance: Any = 1.0) -> Tabular:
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
    def bernoulli_bandit(cls, chances: Any, win: float = 1.0, loss: float = -1.0) -> Tabular:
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
        chances, successors, rewards = self.transitions, self.successors, self.rewards
        variance, available = self.reward_variance, self.available_actions
        if self._ends is not None:
            if self.terminal_rewards == "paid":
                rewards = rewards + self._range_of_terminal_rewards()[1][successors]
            rewards = xp.where(self._ends[:, None, None], 0, rewards)
        if available is not None:
            # A missing action repeats one that exists, so that it changes no maximum.
            stand_ins = xp.where(available, np.arange(self.n_actions), available.argmax(1)[:, None])
            at = np.arange(self.n_states)[:, None], stand_ins
            chances, successors, rewards = chances[at], successors[at], rewards[at]
            variance = variance[at] if variance.ndim else variance
            available = available | ~available.any(axis=1, keepdims=True)  # as in a terminal state
        is_last = np.arange(chances.shape[-1]) == chances.shape[-1] - 1
        chances = xp.where(is_last & ~chances.any(axis=-1, keepdims=True), 1, chances)
        return Dynamics(
            successors=successors,
            probabilities=xp.asarray(chances, xp.float32),
            cumulative=_cumulative(chances),
            rewards=xp.asarray(rewards, xp.float32),
            noise=xp.asarray(variance**0.5, xp.float32),
            slip=xp.asarray(self.slip, xp.float32),
            starts=xp.asarray(starts, xp.int32),
            start_cumulative=_cumulative(start_chances),
            terminal=self._ends,
            restart=self.restart,
            deadly=self.deadly,
            available_actions=available,
        )


def _cumulative(chances: Any) -> Any:
    totals = chances.cumsum(axis=-1)
    return (totals / totals[..., -1:]).astype(np.float32)
