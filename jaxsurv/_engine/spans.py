"""What all loops over time share: a span, its legs, and what is recorded along it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsurv._life.balance import Balance
from jaxsurv._life.life import Ledger, Life, Step

SUMS = 6  # recorded at each point


class Slot(NamedTuple):
    life: Life
    last: Step | None  # kept only for a trace


def trace_columns(trace: Step | None) -> dict[str, Any]:
    """Return the columns that a trace has, under their names in the results."""
    columns = trace._asdict() if trace else {}
    return {f"trace_{name}": column for name, column in columns.items() if column is not None}


class Span(NamedTuple):
    """A stretch of time, recorded at each multiple of `stride` and at its end."""

    start: Any
    stop: Any
    stride: Any

    def point_after(self, time: Any) -> Any:
        return jnp.minimum((time // self.stride + 1) * self.stride, self.stop)

    def row_of(self, time: Any) -> Any:
        """Return which of the span's records is the next after a time."""
        return time // self.stride - self.start // self.stride


class Progress(NamedTuple):
    status: Array  # [capacity]
    sums: Array  # [points, SUMS]: the shift, and the sums of `Sample.terms`
    trace: Step | None  # [points, capacity]
    tile_steps: Array  # the work done


class Leg(NamedTuple):
    """The part of a span between two gatherings of the living."""

    slots: Array  # those of the living first
    living: Array
    start: Array
    stop: Array


def in_legs(
    run: Callable[[Any, Leg], tuple[Any, Array]],
    state: Any,
    alive_in: Callable[[Any], Array],
    span: Span,
) -> tuple[Any, Array]:
    """Take a state through a span, or until all have ended. Return it with the time reached.

    `run` may stop a leg early, to have the living gathered again, and returns where it stopped.
    """

    def goes_on(carry: tuple[Any, Array]) -> Array:
        return (carry[1] < span.stop) & alive_in(carry[0]).any()

    def gather_and_run(carry: tuple[Any, Array]) -> tuple[Any, Array]:
        state, start = carry
        return run(state, Leg(*_living_first(alive_in(state)), start, span.stop))

    return lax.while_loop(goes_on, gather_and_run, (state, span.start))


def _living_first(alive: Array) -> tuple[Array, Array]:
    """Return the slots in order, those of the living first, and how many those are."""
    slots, count = jnp.arange(len(alive), dtype=jnp.int32), jnp.cumsum(alive, dtype=jnp.int32)
    places = jnp.where(alive, count - 1, count[-1] + slots - count)
    return slots.at[places].set(slots, unique_indices=True).astype(jnp.uint32), count[-1]


class Sample(NamedTuple):
    """What lives add to the curves at one time."""

    alive: Array  # 1 or 0
    balance: Balance
    tried: Array

    @classmethod
    def of(cls, ledger: Ledger, is_due: Any = True) -> "Sample":
        return cls((is_due & ledger.alive).astype(jnp.int32), ledger.balance, ledger.pairs_tried)

    @property
    def amount(self) -> Array:
        """The balance as one float64, for use under `jax.enable_x64`."""
        return self.balance.value.astype(jnp.float64) + self.balance.remainder

    def terms(self, shift: Array) -> list[Array]:
        """Return the terms of the sums over the living, in float64 so that their order is unseen.

        Amounts are taken from a `shift` near them, or their squares would lose a small spread.
        """
        alive = self.alive.astype(jnp.float64)
        amount, tried = alive * (self.amount - shift), alive * self.tried
        return [alive, amount, amount * amount, tried, tried * tried]
