"""How lives are packed for a kind of device."""

from dataclasses import dataclass
from typing import Any

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params

_CPU_POOL_BYTES = 2**25
_CPU_POOL_LIVES = 4096
_CPU_LOOP_NUMBERS = 2**14  # in one operation, to outweigh the cost of starting it
_ARITHMETIC = ("add", "sub", "mul", "div", "max", "min", "dot_general")  # unlike writes to a table
_GPU_BLOCK_LIVES = 512
_FEW_GPU_BLOCKS, _GPU_BLOCKS = 16, 256
_MOST_POOL_BYTES = 2**31  # cells are addressed with 32 bits


@dataclass(frozen=True)
class Layout:
    """A block of lives of one setting is held in a pool, and stepped a tile at a time.

    On a CPU a tile is narrow enough to stay in cache, and is refilled with the living. On a GPU a
    block is one tile, and many blocks are stepped at once.
    """

    lanes: int  # lives in a tile
    capacity: int  # lives in a pool
    points: int = 512  # times at which one call can record


def size_in_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def largest_looped(step: Jaxpr, in_loop: bool = False) -> int:
    """Return the size of the largest array that a step works out in a `while_loop`."""
    sizes = [0]
    for equation in step.eqns:
        name, inner = equation.primitive.name, jaxprs_in_params(equation.params)
        sizes += [largest_looped(part, in_loop or name == "while") for part in inner]
        if in_loop and name in _ARITHMETIC:
            sizes.append(equation.outvars[0].aval.size)  # type: ignore[attr-defined]
    return max(sizes)


def _power_of_two(at_most: float, low: int, high: int) -> int:
    return max(low, min(high, 2 ** (int(at_most).bit_length() - 1) if at_most >= 1 else 0))


def layout_for(life_bytes: int, looped: int, scalar: bool, wide: bool, trace: bool) -> Layout:
    """Choose a layout from the sizes of one life, so that one compilation serves any study.

    `looped` is the step's `largest_looped`. In a `while_loop` a tile waits for its slowest life, so
    a CPU's tile has just enough lives to fill the loop's operations.
    """
    if life_bytes > _MOST_POOL_BYTES:
        raise ValueError(
            f"the agent and world of one life take {life_bytes:,} bytes, "
            f"and may take at most {_MOST_POOL_BYTES:,}"
        )
    widest = _GPU_BLOCK_LIVES if wide else 64
    if not scalar and not wide:
        widest = _power_of_two(2**20 / life_bytes, 8, 256)
    lanes = _power_of_two(_MOST_POOL_BYTES / 8 / life_bytes, 1, widest)
    if wide:
        return Layout(lanes, lanes)
    most = _CPU_POOL_LIVES if scalar and not trace else 4 * lanes
    capacity = _power_of_two(_CPU_POOL_BYTES / life_bytes, lanes, most)
    return Layout(_power_of_two(_CPU_LOOP_NUMBERS / max(1, looped), 1, lanes), capacity)


def blocks_at_once(block_bytes: int, device: Any, wanted: int, padded: bool) -> int:
    """Return how many blocks a GPU should step together. Each number means a compilation."""
    if padded:
        wanted = _FEW_GPU_BLOCKS if wanted <= _FEW_GPU_BLOCKS else _GPU_BLOCKS
    memory = (device.memory_stats() or {}).get("bytes_limit", _MOST_POOL_BYTES)
    room = min(memory / 8, 2 * _MOST_POOL_BYTES) / block_bytes
    return _power_of_two(min(room, 2 * wanted - 1), 1, _GPU_BLOCKS)
