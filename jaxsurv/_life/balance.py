"""A running total, exact enough that rounding never decides ruin."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


class Balance(NamedTuple):
    """A number held as the sum of two float32s, which gives it 48 bits on any device."""

    value: Any
    remainder: Any

    @classmethod
    def of(cls, amount: Any) -> Balance:
        if isinstance(amount, Array):
            return cls(amount.astype(jnp.float32), jnp.zeros(amount.shape, jnp.float32))
        value = np.float32(amount)
        return cls(value, np.float32(amount - float(value)))

    def plus(self, amount: Array) -> Balance:
        total, lost = _two_sum(self.value, amount)
        lost += self.remainder
        value = total + lost
        return Balance(value, lost - (value - total))

    def rounded_sum(self, other: Balance) -> Array:
        """Return the float32 nearest to the sum of two balances."""
        total, lost = _two_sum(self.value, other.value)
        return total + (lost + self.remainder + other.remainder)

    def to_numpy(self) -> np.ndarray:
        return np.asarray(self.value, np.float64) + self.remainder


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """Return a sum, and what it rounded off (Knuth's two-sum)."""
    total = a + b
    absorbed = total - a
    return total, (a - (total - absorbed)) + (b - absorbed)


def rounding_of(reward: Array) -> Array:
    """Bound the error of having written a reward in float32.

    Whole quarters up to 2^24, and numbers whose last ten bits are 0, are taken to be exact: a
    decimal that had to be rounded hardly ever looks like that.
    """
    size = jnp.abs(reward)
    whole_quarters = (jnp.floor(4 * size) == 4 * size) & (size <= 2.0**24)
    short = lax.bitcast_convert_type(size, jnp.int32) & 1023 == 0
    return jnp.where(whole_quarters | short, 0, size * 2.0**-23)


def is_spent(budget: Array, rounding: Array, opening: Array, last_reward: Array) -> Array:
    """Tell whether nothing is left of a budget but rounding error.

    A hundred costs of 0.7 are 69.9999988 in float32, and still have to use up a budget of 70. But
    errors may have cancelled, so a quarter of the last cost or of the opening budget is never one.
    """
    return (budget <= rounding) & (budget <= last_reward / -4) & (budget <= opening / 4)
