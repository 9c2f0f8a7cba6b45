"""Gymnasium's toy-text worlds as `Tabular` ones."""

import contextlib
from typing import Any

import numpy as np

from jaxsurv._core import axes, checks
from jaxsurv.envs.graph import reachable
from jaxsurv.envs.tabular import Tabular
from jaxsurv.envs.tabular_input import marked_states


def from_gymnasium(
    env: Any,
    restart: bool = False,
    start: Any = None,
    *,
    terminal: Any = None,
    deadly: Any = None,
    **fields: Any,
) -> Tabular:
    """Import a world that publishes its table `P`, as FrozenLake, CliffWalking and Taxi do.

    Every outcome keeps its own reward. Gymnasium's time limit is not imported: use `horizon`. If
    a wrapper or a subclass has a `step` or `reset` of its own, a copy of the environment is stepped
    some thousands of times, and refused if it does not follow the table.

    Args:
        env: The Gymnasium environment.
        restart: An outcome that terminates ends the life, which counts as survived. With
            `restart`, the life goes on from a start state with its budget and its learning.
        start: A state or a distribution; by default the world's `initial_state_distrib`.
        terminal: What terminates besides the world's own: the numbers of states, letters of its
            map `desc`, or a function of the arrays `(state, action, next_state, reward)` that
            marks outcomes.
        deadly: What ends the life in ruin, given in the same ways. FrozenLake's holes are "H".
        fields: `reward_variance` and `slip`, as for `Tabular`.

    Returns:
        The world. If an outcome ends a life in a state where others go on, it leads to an added
        state after the last.

    >>> import gymnasium
    >>> lake = js.envs.from_gymnasium(gymnasium.make("FrozenLake-v1"), deadly="H")
    >>> np.flatnonzero(lake.deadly).tolist()
    [5, 7, 11, 12]
    """
    from jaxsurv.envs import gymnasium_checks  # Gymnasium is optional

    gymnasium_checks.check_importable(env)
    own_start = None
    if start is None:
        if not env.has_wrapper_attr("initial_state_distrib"):
            name = type(env.unwrapped).__name__
            raise ValueError(f"{name} has no initial_state_distrib: pass start=")
        start = own_start = env.get_wrapper_attr("initial_state_distrib")
    states, table = int(env.observation_space.n), _table(env)
    chances, successors, rewards, terminated = np.moveaxis(table, -1, 0)
    # The state in which an episode ends may be a dummy, such as -1.
    nowhere = (terminated > 0) & ~np.isin(successors, range(states))
    successors = np.where(nowhere, np.arange(states)[:, None, None], successors)
    unlisted = ~chances.any(axis=(1, 2))
    plain = Tabular(  # to check the tables before using them
        chances, rewards, start, successors, unlisted, terminal_rewards="ignored"
    )
    gymnasium_checks.check_follows_table(env, table, own_start)

    successors, possible = successors.astype(int), chances > 0
    outcomes = *np.indices(chances.shape)[:2], np.where(nowhere, -1, successors), rewards
    fatal = _marked("deadly", deadly, env, outcomes, possible)
    ends = (terminated > 0) & possible | _marked("terminal", terminal, env, outcomes, possible)
    first = np.flatnonzero(plain.start) if np.ndim(start) else np.array([plain.start])
    going_on = reachable(successors, possible & ~ends & ~fatal, first)
    if (unlisted & going_on).any():
        raise ValueError(f"P has no outcomes for state {np.argmax(unlisted & going_on)}")

    # Gymnasium marks outcomes, and we mark states. An outcome whose state is of another kind gets a
    # state of its own.
    taken, masks = going_on.copy(), []
    for marked in (ends & ~fatal, fatal):
        # Outcomes that cannot be reached must not claim a state that is to be deadly.
        counted = marked & ~nowhere & (going_on[:, None, None] | ~fatal.any())
        own = np.isin(np.arange(len(taken)), successors[counted]) & ~taken
        homeless = marked & (nowhere | ~own[successors])
        taken |= own
        if homeless[going_on].any():
            successors = np.where(homeless, len(own), successors)
            own, taken = np.append(own, True), np.append(taken, True)
        masks.append(own)

    def grown(table: np.ndarray) -> np.ndarray:
        return np.pad(table, [(0, len(taken) - len(table))] + [(0, 0)] * (table.ndim - 1))

    fields |= {"terminal_rewards": "ignored"}  # Gymnasium never steps on from those states
    fields |= {"terminal": grown(unlisted) | grown(masks[0]), "restart": restart}
    fields |= {"deadly": None if deadly is None else grown(masks[1])}
    if np.ndim(variance := fields.get("reward_variance", 0)):
        fields["reward_variance"] = grown(axes.by_state("reward_variance", variance))
    start = grown(np.asarray(start)) if np.ndim(start) else start
    return Tabular(grown(chances), grown(rewards), start, grown(successors), **fields)


def _marked(
    name: str, given: Any, env: Any, outcomes: tuple[np.ndarray, ...], possible: np.ndarray
) -> np.ndarray:
    """Return the outcomes that a user has named, [S, A, K]."""
    states, successors = len(possible), outcomes[2]
    if given is None:
        return np.zeros_like(possible)
    if callable(given):
        marked = np.broadcast_to(given(*outcomes), possible.shape).astype(bool) & possible
    else:
        if isinstance(given, str):
            letters = np.ravel(getattr(env.unwrapped, "desc", ())).astype(str)
            if len(letters) != states:
                raise ValueError(
                    f"{name} names letters, but this world has no letter for each state"
                )
            for letter in given:
                checks.one_of(f"letter in {name}", letter, np.unique(letters))
            given = np.isin(letters, list(given))
        numbers = np.flatnonzero(np.asarray(marked_states(name, given, states)))
        marked = np.isin(successors, numbers) & possible
    if not marked[outcomes[0] != successors].any() and not (callable(given) and marked.any()):
        raise ValueError(
            f"no move leads to what {name} names. Where a fall puts the agent back, as on the "
            f"cliff, mark the outcome: {name}=lambda state, action, next_state, reward: reward < -1"
        )
    return marked


def _table(env: Any) -> np.ndarray:
    """Return the chance, next state, reward and ending of each outcome, [S, A, K, 4]."""
    published, shape = env.get_wrapper_attr("P"), (env.observation_space.n, env.action_space.n)
    rows = {}
    for state, action in np.ndindex(shape):
        with contextlib.suppress(LookupError):  # a terminal state may list nothing
            rows[state, action] = np.array(published[state][action], float).reshape(-1, 4)
    table = np.zeros((*shape, max(map(len, rows.values()), default=1), 4))
    for pair, outcomes in rows.items():
        table[pair][: len(outcomes)] = outcomes
    return table
