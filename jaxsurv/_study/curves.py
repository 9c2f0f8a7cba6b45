"""Means and standard deviations over time, from the sums that blocks of lives record."""

from typing import NamedTuple

import numpy as np

from jaxsurv._core.integers import ceil_div
from jaxsurv._engine.work import Work
from jaxsurv._life.life import Status


class Moments(NamedTuple):
    """Of some numbers, in a form that keeps a small spread around a large mean."""

    size: np.ndarray
    total: np.ndarray
    squares: np.ndarray  # of the distances from the mean

    @classmethod
    def around(
        cls, shift: np.ndarray, size: np.ndarray, total: np.ndarray, squares: np.ndarray
    ) -> "Moments":
        """Return the moments, given sums of the distances from `shift` and of their squares."""
        return cls(size, size * shift + total, squares - total**2 / np.maximum(size, 1))

    @property
    def mean(self) -> np.ndarray:
        return self.total / np.maximum(self.size, 1)

    def joined(self, other: "Moments") -> "Moments":
        """Add more numbers (Chan, Golub and LeVeque, 1979)."""
        size = self.size + other.size
        between = (self.mean - other.mean) ** 2 * self.size * other.size / np.maximum(size, 1)
        return Moments(size, self.total + other.total, self.squares + other.squares + between)


class Curves:
    """The curves of all settings, [settings, times], filled as blocks finish."""

    def __init__(self, work: Work) -> None:
        self._work, self._shape = work, (len(work.settings), len(work.times))
        self._living = np.zeros((len(Moments._fields), *self._shape))
        self._tried = np.zeros((2, *self._shape))  # the sums of the counts, and of their squares

    def add(self, settings: list[int], sums: np.ndarray) -> None:
        """Add a block's sums over the living, [settings, times, SUMS]."""
        so_far, sums = Moments(*self._living[:, settings]), np.moveaxis(sums, -1, 0)
        self._living[:, settings] = so_far.joined(Moments.around(*sums[:4]))
        self._tried[:, settings] += sums[4:]

    def finished(
        self, lives: dict[str, np.ndarray], budgets: np.ndarray, pairs: np.ndarray, amount: str
    ) -> dict[str, np.ndarray]:
        """Add the ended lives, and name the curves. A ruined life has a budget of 0.

        `lives` has columns of the shape [settings, lives], and the other arrays [settings, 1].
        """
        status, steps, count = lives["status"], lives["steps"], len(self._work.lives)
        terminated, drawn = status == Status.TERMINATED.value, lives["drawn"].astype(float)
        (ruined,) = self._sums_of_ended(status == Status.RUINED.value, steps, 1)
        at_birth = drawn - drawn[:, :1]
        self._living[:, :, 0] = Moments.around(
            drawn[:, 0], np.full(len(drawn), count), at_birth.sum(1), (at_birth**2).sum(1)
        )
        others = Moments(*self._living)
        if terminated.any():
            balances = drawn + lives["total_reward"]
            first = np.where(terminated, steps, np.inf).argmin(axis=1, keepdims=True)
            shift = np.take_along_axis(balances, first, axis=1)
            terms = 1, balances - shift, (balances - shift) ** 2
            ended = Moments.around(shift, *self._sums_of_ended(terminated, steps, *terms))
            others = others.joined(ended)
        squares = others.squares + (budgets + others.mean) ** 2 * others.size * ruined / count

        tried = lives["pairs_tried"].astype(float)
        self._tried += self._sums_of_ended(status != Status.ALIVE.value, steps, tried, tried**2)
        tried_squares = self._tried[1] - self._tried[0] ** 2 / count
        freedom = count - 1 or np.nan
        curves = {
            "survival": 1 - ruined / count,
            f"mean_{amount}": (others.size * budgets + others.total) / count,
            f"sd_{amount}": np.sqrt(squares.clip(0) / freedom),
            "mean_exploration": self._tried[0] / count / pairs,
            "sd_exploration": np.sqrt(tried_squares.clip(0) / freedom) / pairs,
        }
        return {name: values.astype(np.float32) for name, values in curves.items()}

    def _sums_of_ended(
        self, ended: np.ndarray, steps: np.ndarray, *terms: np.ndarray | int
    ) -> np.ndarray:
        """Add each term up, at each time, over the marked lives that have ended by then."""
        settings, _ = np.nonzero(ended)
        since = settings * self._shape[1] + ceil_div(steps[ended].astype(int), self._work.stride)
        sums = np.zeros((len(terms), *self._shape))
        for total, term in zip(sums, terms, strict=True):
            np.add.at(total.reshape(-1), since, np.broadcast_to(term, ended.shape)[ended] * 1.0)
        return sums.cumsum(axis=2, out=sums)
