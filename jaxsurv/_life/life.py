"""One life, as pure functions. The rules of budget, ruin and ending are all here."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsurv._core.checks import LARGEST
from jaxsurv._core.integers import ceil_div
from jaxsurv._core.pytrees import pytree, static
from jaxsurv._life import contracts
from jaxsurv._life.balance import Balance, is_spent, rounding_of
from jaxsurv._life.episodes import Episodes
from jaxsurv._life.streams import Stream, life_key, life_words, stream_key
from jaxsurv.protocols import Agent, Briefing, Environment, Observation, Situation, Transition


class Status(IntEnum):
    """How a life of `live` stands. Values past `ABSENT` are faults, which `simulate` raises.

    >>> life = js.live(js.life_key(0, 0), js.envs.SurvivalGrid(), js.agents.Random(), 1, 20)
    >>> js.Status(life.status).name
    'RUINED'
    """

    ALIVE = 0
    RUINED = 1
    TERMINATED = 2
    ABSENT = 3  # fills up a batch
    BAD_ACTION = 4
    BAD_REWARD = 5
    BAD_OBSERVATION = 6
    BAD_BUDGET = 7
    BAD_ASSUMPTION = 8
    UNAVAILABLE_ACTION = 9


@pytree
class Setting:
    """Everything that a life depends on, besides its key."""

    env: Environment
    agent: Agent
    horizon: Any
    mortal: Any  # whether there is a budget to run out of
    budget: Balance  # 0 if it is drawn
    draw_budget: Callable[[Array], Array] | None = static(None)
    episodes: int = 0  # how many are recorded one by one


class Ledger(NamedTuple):
    """What the engine counts in every life.

    The setting's budget is kept out of `balance`, so that a large one cannot swallow the rewards.
    """

    status: Array
    steps: Array
    drawn: Array  # the initial budget, if a function draws it
    balance: Balance  # that, and the rewards so far
    budget: Array  # the setting's budget and the balance
    rounding: Array  # a bound on the error in the budget
    pairs_tried: Array
    unsafe_actions: Array | None

    @property
    def alive(self) -> Array:
        return self.status == Status.ALIVE.value

    def shown_budget(self, mortal: Array) -> Array:
        """Return the budget. Ruin takes all that is left of one, rounding error included."""
        lost = mortal & (self.status == Status.RUINED.value)
        return jnp.where(lost, jnp.minimum(self.budget, 0), self.budget)


class Life(NamedTuple):
    words: Array  # [2]: the root of its random streams
    world: Any
    agent: Any
    observation: Observation
    tried: Array | None  # one bit for each state and action
    ledger: Ledger
    episodes: Episodes | None


class Step(NamedTuple):
    """One row of a trace. It means nothing once the life has ended: see `blank`."""

    state: Observation  # where the action was taken
    action: Array
    reward: Array
    budget: Array  # after the reward; the total reward so far in a life without a budget
    mode: Array
    safe: Array | None


def _status(*cases: tuple[Any, Status]) -> Array:
    """Return the status of the first case that holds, or ALIVE."""
    status = jnp.int32(Status.ALIVE.value)
    for holds, case in reversed(cases):
        status = jnp.where(holds, jnp.int32(case.value), status)
    return status


def _outside(index: Array, count: int) -> Array | bool:
    return (index < 0) | (index >= count) if count else False


def begin(setting: Setting, key: Array) -> Life:
    """Return a life that has taken no step."""
    env, words = setting.env, life_words(key)
    world, start = contracts.reset(env, stream_key(words, Stream.RESET))
    observation = start.observation
    disclosed = observation, start.knowledge, contracts.available_actions(env)
    briefing = Briefing(env.n_states, env.n_actions, setting.horizon, *disclosed)
    agent = contracts.as_state(setting.agent.init(stream_key(words, Stream.INIT), briefing))

    drawn = jnp.float32(0)
    if setting.draw_budget is not None:
        result = setting.draw_budget(stream_key(words, Stream.BUDGET))
        drawn = contracts.scalar("the budget function's result", result, jnp.float32)
    budget = setting.budget.value + drawn
    status = _status(
        (setting.mortal & ~((budget > 0) & (budget <= LARGEST)), Status.BAD_BUDGET),
        (_outside(observation, env.n_states), Status.BAD_OBSERVATION),
        *((~holds, Status.BAD_ASSUMPTION) for holds in _assumptions(setting, world).values()),
    )
    zero = jnp.int32(0)
    # A new function each time, or JAX would remember the answer for a world that has changed.
    labelled = jax.eval_shape(lambda: contracts.step(env, key, world, zero))[1].safe is not None
    pairs = env.n_states * env.n_actions
    tried = jnp.zeros(ceil_div(pairs, 32), jnp.int32) if pairs else None
    rounding, unsafe_actions = budget * 2.0**-44, zero if labelled else None
    ledger = Ledger(status, zero, drawn, Balance.of(drawn), budget, rounding, zero, unsafe_actions)
    episodes = Episodes.none_yet(setting.episodes, labelled) if setting.episodes else None
    return Life(words, world, agent, observation, tried, ledger, episodes)


def _assumptions(setting: Setting, world: Any) -> dict[str, Array]:
    """Return whether each thing that the agent assumes is true. The agent is not told."""
    check = getattr(setting.agent, "check_assumptions", None)
    return check(setting.env, world) if check else {}


def advance(setting: Setting, life: Life, time: Array, freeze: bool = False) -> tuple[Life, Step]:
    """Take one step.

    An ended life's ledger never changes. Its world and agent run on unseen, which is cheaper than
    holding them still, unless `freeze` is set because their tables will be read.
    """
    env, ledger, alive = setting.env, life.ledger, life.ledger.alive

    def key(stream: Stream) -> Array:
        return stream_key(life.words, stream, time)

    def if_alive(new: Any, old: Any) -> Any:
        return jax.tree.map(lambda x, y: y if x is y else jnp.where(alive, x, y), new, old)

    by_state = contracts.available_actions(env)
    available = None if by_state is None else by_state[life.observation]
    budget = jnp.where(setting.mortal, ledger.budget, jnp.inf)
    now = Situation(life.observation, budget, time, available)
    agent, action = contracts.act(setting.agent, key(Stream.ACT), life.agent, now)
    mode = setting.agent.mode(agent) if hasattr(setting.agent, "mode") else 0
    world, outcome = contracts.step(env, key(Stream.WORLD), life.world, action)
    observation, reward, terminal, restarted, safe, ruined = outcome
    contracts.same_types("the observation", life.observation, observation)
    step = Transition(now.observation, action, reward, observation, terminal, restarted, safe, time)
    agent = contracts.learn(setting.agent, key(Stream.LEARN), agent, step)

    balance, rounding = ledger.balance.plus(reward), ledger.rounding + rounding_of(reward)
    budget, opening = setting.budget.rounded_sum(balance), setting.budget.value + ledger.drawn
    status = _status(
        (_outside(action, env.n_actions), Status.BAD_ACTION),
        (available is not None and ~available[action], Status.UNAVAILABLE_ACTION),
        (~((jnp.abs(reward) <= LARGEST) & jnp.isfinite(budget)), Status.BAD_REWARD),
        (_outside(observation, env.n_states), Status.BAD_OBSERVATION),
        (ruined | setting.mortal & is_spent(budget, rounding, opening, reward), Status.RUINED),
        (terminal & ~restarted, Status.TERMINATED),
    )
    tried, pairs_tried = life.tried, ledger.pairs_tried
    if tried is not None:
        pair = now.observation * env.n_actions + action
        word, bit = tried[pair >> 5], jnp.int32(1) << (pair & 31)
        pairs_tried += ((word & bit) == 0).astype(jnp.int32)
        tried = tried.at[pair >> 5].set(word | bit, mode="clip")
    unsafe_actions = None if safe is None else ledger.unsafe_actions + (~safe).astype(jnp.int32)
    counted = Ledger(
        status, time + 1, ledger.drawn, balance, budget, rounding, pairs_tried, unsafe_actions
    )
    # Like the world and the agent, episodes run on after the end, where they have been recorded.
    episodes = life.episodes and life.episodes.after(reward, safe, restarted | ~counted.alive)
    if freeze:
        world, agent = if_alive((world, agent), (life.world, life.agent))

    label = None if safe is None else safe.astype(jnp.int8)
    mode = jnp.asarray(mode, jnp.int8)
    seen = jax.tree.map(lambda x: x.astype(jnp.int8) if x.dtype == bool else x, now.observation)
    row = Step(seen, action, reward, counted.shown_budget(setting.mortal), mode, label)
    ledger = if_alive(counted, ledger)
    return Life(life.words, world, agent, observation, tried, ledger, episodes), row


def pair_count(env: Environment) -> Any:
    """Return how many pairs of a state and an action there are to try."""
    available = contracts.available_actions(env)
    return env.n_states * env.n_actions if available is None else available.sum()


def blank(dtype: Any) -> Any:
    """Return what users see in a trace after the end of a life: NaN, or else -1, cast."""
    return np.array(np.nan if jnp.issubdtype(dtype, jnp.floating) else -1).astype(dtype)


def reports(setting: Setting, life: Life, tables: bool) -> dict[str, Array]:
    """Return what there is to record at the end of a life, besides its ledger."""
    measures = _offered("measures", setting, life).items()
    found = {f"measure_{name}": contracts.measure(name, x) for name, x in measures}
    if tables:
        found |= {f"table_{name}": x for name, x in _offered("tables", setting, life).items()}
    return found | (life.episodes.columns() if life.episodes else {})


def curves(setting: Setting, life: Life) -> dict[str, Array]:
    """Return the scalars of the world and the agent that get a mean curve over time."""
    scalars = _offered("curves", setting, life).items()
    return {str(name): contracts.measure(name, x) for name, x in scalars}


def _offered(method: str, setting: Setting, life: Life) -> dict[str, Array]:
    """Call an optional method of both the world and the agent."""
    found: dict[str, Array] = {}
    for owner, state in ((setting.env, life.world), (setting.agent, life.agent)):
        own = getattr(owner, method)(state) if callable(getattr(owner, method, None)) else {}
        if not isinstance(own, Mapping):
            raise TypeError(f"{type(owner).__name__}.{method} must return a dict by name")
        for name in found.keys() & own.keys():
            kind = method.removesuffix("s")
            raise ValueError(f"the world and the agent both have a {kind} {name!r}: rename one")
        found |= own
    return found


def raise_if_fault(status: int, setting: Setting, where: str = "") -> None:
    env, agent = setting.env, type(setting.agent).__name__
    faults = {
        Status.BAD_ACTION: f"{agent}.act returned an action outside 0 to {env.n_actions - 1}",
        Status.UNAVAILABLE_ACTION: (
            f"{agent}.act returned an action that the state lacks: see now.available_actions"
        ),
        Status.BAD_REWARD: f"the world gave a reward that is NaN or infinite, or past {LARGEST:g}",
        Status.BAD_OBSERVATION: f"the world gave an observation outside 0 to {env.n_states - 1}",
        Status.BAD_BUDGET: (
            f"the budget function must return a finite number above 0, and at most {LARGEST:g}"
        ),
    }
    if status == Status.BAD_ASSUMPTION:
        assumed = jax.eval_shape(lambda: _assumptions(setting, env.reset(life_key(0, 0))[0]))
        raise ValueError(f"this world breaks an assumption{where}: {'; or '.join(assumed)}")
    if status in faults:
        raise ValueError(faults[Status(status)] + where)
