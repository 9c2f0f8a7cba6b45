"""Networks of action values that learn side by side from one replay buffer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jaxsurv._core import axes, checks
from jaxsurv._core.pytrees import assign, static
from jaxsurv.agents.selection import Rate, checked_rate, highest, rate_at
from jaxsurv.networks import FourierNetwork, ReplayBuffer
from jaxsurv.networks.contract import Parameters
from jaxsurv.networks.own import as_network
from jaxsurv.networks.replay import MOST_ITEMS
from jaxsurv.protocols import Briefing, Environment, Observation, Transition

Initial = float | ArrayLike  # a constant to add to a new network, or all of a trained one


class Head(NamedTuple):
    """A function of action values: a network's output plus a constant."""

    parameters: Parameters
    shift: Array

    def vector(self) -> Array:
        return ravel_pytree(self)[0]


class Learner(NamedTuple):
    head: Head
    target: Any  # the trained parameters of the target network
    optimizer: optax.OptState
    loss: Array  # of the last batch


class Memory(NamedTuple):
    learners: tuple[Learner, ...]
    buffer: ReplayBuffer
    available: Array | None  # [S, A]

    def measures(self) -> dict[str, Array]:
        return {"diverged": ~jnp.isfinite(sum(learner.loss for learner in self.learners))}


class Experience(NamedTuple):
    observation: Observation
    action: Array
    reward: Array
    next_observation: Observation
    terminal: Array


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The fields of `DQN`, which `DeepSTQ` shares."""

    epsilon: Rate = 0.02
    learning_rate: Rate = 6e-3
    discount: float = 0.95
    target_rate: float = 0.05
    batch: int = 16
    updates: int = 1
    update_every: int = 1
    capacity: int = 5000
    network: Any = FourierNetwork()  # noqa: RUF009 (it is frozen)
    optimizer: Any = static(None)  # noqa: RUF009 (it returns a field)

    def check(self, *initial: str) -> None:
        """Check these settings, and those named as initial values."""
        assign(self, **{name: _checked_initial(name, getattr(self, name)) for name in initial})
        for name in ("epsilon", "learning_rate"):
            assign(self, **{name: checked_rate(name, getattr(self, name))})
        checks.number("discount", self.discount, 0, 1)
        checks.number("target_rate", self.target_rate, 0, 1, "(]")
        for name in ("batch", "updates", "update_every", "capacity"):
            checks.integer(name, getattr(self, name), 1, MOST_ITEMS)
        assign(self, network=as_network(self.network))
        is_ready = hasattr(self.optimizer, "update") and not isinstance(self.optimizer, type)
        if not (is_ready or self.optimizer is None or callable(self.optimizer)):
            raise TypeError(f"optimizer must be like optax.adam, got {self.optimizer!r}")
        rate = self.learning_rate
        if is_ready and not checks.is_traced(rate) and rate != Settings.learning_rate:
            raise ValueError(
                "learning_rate has no effect on an optimizer that has its own: pass a function of "
                "the rate, as in optimizer=optax.sgd"
            )

    def _optimizer(self, time: ArrayLike) -> optax.GradientTransformationExtraArgs:
        optimizer = optax.adam if self.optimizer is None else self.optimizer
        if not hasattr(optimizer, "update"):
            optimizer = optimizer(rate_at(self.learning_rate, jnp.int32(time)))
        return optax.with_extra_args_support(optimizer)

    def first_memory(
        self, key: Array, briefing: Briefing, initial: Mapping[str, Initial]
    ) -> Memory:
        shift = jnp.abs(jnp.array([0, *(x for x in initial.values() if not np.ndim(x))])).max()
        learners = []
        for own, named in zip(jax.random.split(key, len(initial)), initial.items(), strict=True):
            head = self._head(own, briefing, *named, shift)
            trained = head.parameters.trained
            learners.append(
                Learner(head, trained, self._optimizer(0).init(trained), jnp.float32(0))
            )
        seen, zero = briefing.observation, jnp.int32(0)
        example = Experience(seen, zero, jnp.float32(0), seen, jnp.array(False))
        buffer = ReplayBuffer.empty(example, self.capacity)
        return Memory(tuple(learners), buffer, briefing.available_actions)

    def _head(
        self, key: Array, briefing: Briefing, name: str, initial: Initial, shift: ArrayLike = 0
    ) -> Head:
        head = Head(self.network.first_parameters(key, briefing, shift), jnp.float32(0))
        found = jax.eval_shape(self.network.values, head.parameters, briefing.observation)
        if getattr(found, "shape", None) != (briefing.n_actions,):
            raise ValueError(
                f"network must return {briefing.n_actions} values for an observation, one for each "
                f"action, got {getattr(found, 'shape', found)}"
            )
        if not np.ndim(initial):
            return head._replace(shift=jnp.float32(initial))
        vector, unravel = ravel_pytree(head)
        if np.shape(initial) != vector.shape:
            raise ValueError(
                f"{name} has {np.size(initial):,} parameters, and this network in this world has "
                f"{vector.size:,}"
            )
        return unravel(jnp.asarray(initial, vector.dtype))

    def values_of(self, head: Head, observation: Observation) -> Array:
        return self.network.values(head.parameters, observation) + head.shift

    def action_values(self, env: Environment, parameters: Any, observations: Observation) -> Array:
        """Return the values, [N, A], that one life's recorded parameters give N observations."""
        key, name = jax.random.key(0), "parameters"
        briefing = Briefing(env.n_states, env.n_actions, jnp.int32(1), env.reset(key)[1][0])
        head = self._head(key, briefing, name, _checked_initial(name, parameters))

        def rows(one: Array, given: Any) -> Array:
            if np.shape(given)[1:] != np.shape(one) or not np.ndim(given):
                wanted = ", ".join(map(str, ["N", *np.shape(one)]))
                raise ValueError(f"observations must be [{wanted}], got {list(np.shape(given))}")
            return jnp.asarray(np.asarray(given) if hasattr(given, "dims") else given)

        batch = jax.tree.map(rows, briefing.observation, observations)
        return jax.vmap(self.values_of, (None, 0))(head, batch)

    def review(self, measures: Mapping[str, np.ndarray]) -> str | None:
        if not (count := int(measures["diverged"].sum())):
            return None
        return (
            f"the network of {type(self).__name__} diverged in {count} lives, which the measure "
            "'diverged' marks: lower learning_rate, or scale the observations"
        )

    def after_step(self, key: Array, memory: Memory, step: Transition) -> Memory:
        """Store a step, and train every network on the same batches."""
        # What a truncated step led to is never seen, so it cannot be bootstrapped from.
        is_whole = step.terminal | ~step.restarted
        buffer = memory.buffer.plus(Experience(*step[:5]), is_whole)

        def observed(learner: Learner) -> Learner:
            parameters = self.network.observe(learner.head.parameters, step)
            return learner._replace(head=learner.head._replace(parameters=parameters))

        def update(number: ArrayLike, learners: tuple[Learner, ...]) -> tuple[Learner, ...]:
            own = key if self.updates == 1 else jax.random.fold_in(key, number)
            batch = buffer.sample(own, self.batch, with_latest=self.batch > 1)
            return tuple(self._trained(x, batch, memory.available, step.time) for x in learners)

        def train(learners: tuple[Learner, ...]) -> tuple[Learner, ...]:
            if self.updates == 1:
                return update(0, learners)
            return lax.fori_loop(0, self.updates, update, learners)

        learners = tuple(map(observed, memory.learners))
        if self.update_every == 1:
            learners = train(learners)
        else:
            is_due = (step.time + 1) % self.update_every == 0
            learners = lax.cond(is_due, train, lambda same: same, learners)
        return Memory(learners, buffer, memory.available)

    def _trained(
        self, learner: Learner, batch: Experience, available: Array | None, time: Array
    ) -> Learner:
        def head_with(trained: Any) -> Head:
            parameters = learner.head.parameters._replace(trained=trained)
            return learner.head._replace(parameters=parameters)

        def values(trained: Any, observations: Observation) -> Array:
            return jax.vmap(self.values_of, (None, 0))(head_with(trained), observations)

        allowed = None if available is None else available[batch.next_observation]
        ahead = highest(values(learner.target, batch.next_observation), allowed)
        targets = batch.reward + jnp.where(batch.terminal, 0, self.discount * ahead)

        def loss_of(trained: Any) -> Array:
            found = values(trained, batch.observation)
            is_taken = batch.action[:, None] == jnp.arange(found.shape[1])
            return jnp.mean((jnp.where(is_taken, found, 0).sum(axis=1) - targets) ** 2)

        trained = learner.head.parameters.trained
        loss, gradient = jax.value_and_grad(loss_of)(trained)
        for_a_line_search = {"value": loss, "grad": gradient, "value_fn": loss_of}
        steps, optimizer = self._optimizer(time).update(
            gradient, learner.optimizer, trained, **for_a_line_search
        )
        trained = optax.apply_updates(trained, steps)
        target = optax.incremental_update(trained, learner.target, self.target_rate)
        target = optax.tree.cast_like(target, trained)
        return Learner(head_with(trained), target, optimizer, jnp.float32(loss))


def _checked_initial(name: str, value: Any) -> Initial:
    """Return a number, or one life's parameters without the NaN that pads them in a result."""
    if checks.is_traced(value):
        return jnp.asarray(value, jnp.float32)
    if not checks.is_sequence(value):
        return checks.number(name, value.values if hasattr(value, "dims") else value)
    if np.ndim(value) != 1:
        raise ValueError(
            f"{name} must be a number or the parameters of one life, got the shape "
            f"{list(np.shape(value))}: select one setting and one life"
        )
    return checks.array(name, axes.without_padding(np.asarray(value, float))).astype(np.float32)
