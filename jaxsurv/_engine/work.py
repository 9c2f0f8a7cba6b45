"""What the engine is asked to do, and what a back end has to offer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax
import numpy as np

from jaxsurv._engine.tracing import TracedLife
from jaxsurv._life.life import Setting, Status, raise_if_fault

Record = dict[str, np.ndarray]  # [settings, lives, ...], and sums [settings, times, ...]
Report = Callable[[int], None]  # takes steps done, and raises an error if the work is to stop

SUMS = 6  # at each time of the curves: a shift, and the sums of `curve_terms` over the living
OWN_SUMS = 4  # the first of those, for each curve of a world's or an agent's own
CALL_SECONDS = 0.1  # that a compiled call should take, so that progress and Ctrl-C stay prompt


def curve_terms[Number](shifted: Number, *others: Number) -> list[Number]:
    """Return what a living life adds to the sums, after the count of 1: each value and its square.

    The first is taken from a shift near it, or the squares would lose a small spread. All are
    float64, so that the order of the lives does not show in the curves.
    """
    return [term for x in (shifted, *others) for term in (x, x * x)]  # type: ignore[operator]


def sums_of(life: TracedLife) -> dict[str, int]:
    """Return the names of the sums in a record, with their number at each time."""
    return {"sums": SUMS} | {f"sums_{name}": OWN_SUMS for name in life.own_curves}


class Block(NamedTuple):
    """The same lives of one or more settings, which one thread runs from birth to the end."""

    settings: tuple[int, ...]
    start: int
    stop: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.settings), self.stop - self.start


@dataclass(frozen=True)
class Work:
    settings: Sequence[Setting]
    lives: np.ndarray  # their numbers
    seed: np.ndarray
    times: np.ndarray  # of the curves: multiples of one stride, and the horizon
    trace: bool

    @property
    def horizon(self) -> int:
        return int(self.times[-1])

    @property
    def stride(self) -> int:
        return int(self.times[1])

    def sums_bytes(self, life: TracedLife) -> int:
        """Return the size of the sums at all times."""
        return 8 * sum(sums_of(life).values()) * len(self.times)

    def check_for_faults(self, block: Block, status: np.ndarray, steps: np.ndarray) -> None:
        """Raise an error for the first life of a block that has met a fault."""
        if status.max() > Status.ABSENT:
            setting, life = at = tuple(np.argwhere(status > Status.ABSENT)[0])
            where = f" (life {self.lives[block.start + life]}, step {steps[at]})"
            raise_if_fault(status[at], self.settings[block.settings[setting]], where)


class BlockLimits(NamedTuple):
    multiple: int  # of which the number of a block's lives should be
    lives: int  # the most of one setting
    settings: int  # the most that may share a block, if each has all its lives in it


class Backend(Protocol):
    """Runs any setting that computes what `life` does, at any horizon and number of lives."""

    name: str
    life: TracedLife

    def limits(self, work: Work) -> BlockLimits:
        """Say how large a block may be. All processes of a cluster have to get the same answer."""

    def run(self, work: Work, block: Block, report: Report) -> Record:
        """Live a block's lives on the default device."""


def room_on_gpu() -> int:
    """Return the bytes that one block may take. Its tables are addressed with 32 bits."""
    return min((jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 2**31) // 8, 2**31)
