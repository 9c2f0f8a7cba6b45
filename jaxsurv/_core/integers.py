"""Rounding of counts and sizes."""

import numpy as np
from jax import Array


def ceil_div[Count: (int, np.ndarray, Array)](count: Count, size: int) -> Count:
    return (count + size - 1) // size


def power_of_two(at_most: float, low: int, high: int) -> int:
    return max(low, min(high, 2 ** (max(1, int(at_most)).bit_length() - 1)))


def filled_up(count: int) -> int:
    """Round up to a power of two, so that few shapes have to be compiled."""
    return 2 ** (count - 1).bit_length()
