"""A running total, exact enough that rounding never decides ruin."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array


class Balance(NamedTuple):
    """A number held as the sum of two float32s, which gives it 48 bits on any device."""

    value: Any
    remainder: Any

    @classmethod
    def of(cls, amount: Any) -> "Balance":
        if isinstance(amount, Array):
            return cls(amount.astype(jnp.float32), jnp.zeros(amount.shape, jnp.float32))
        value = np.float32(amount)
        return cls(value, np.float32(amount - float(value)))

    def plus(self, amount: Array) -> "Balance":
        """Add by Knuth's two-sum, which recovers what the addition rounded off."""
        total = self.value + amount
        absorbed = total - self.value
        lost = (self.value - (total - absorbed)) + (amount - absorbed) + self.remainder
        value = total + lost
        return Balance(value, lost - (value - total))

    def is_spent(self, last_reward: Array, turnover: Array) -> Array:
        """Tell whether nothing is left but the error of writing the rewards in float32.

        A hundred costs of 0.7 are 69.9999988 in float32, and still have to use up a budget of 70.
        `turnover` is the sum of the rewards' sizes.
        """
        return self.value <= jnp.minimum(turnover * 2.0**-23, -last_reward / 4)

    def to_numpy(self) -> np.ndarray:
        return np.asarray(self.value, np.float64) + self.remainder
