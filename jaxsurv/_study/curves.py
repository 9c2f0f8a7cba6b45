"""Means and standard deviations over time, from the sums that blocks of lives record."""

from typing import NamedTuple

import numpy as np

from jaxsurv._core.integers import ceil_div
from jaxsurv._engine.work import OWN_SUMS, Work
from jaxsurv._life.life import Status

Lives = dict[str, np.ndarray]

ENGINES_CURVES = ("budget", "total_reward", "exploration", "regret")  # over all lives


class Moments(NamedTuple):
    """Of some numbers, in a form that keeps a small spread around a large mean."""

    size: np.ndarray
    total: np.ndarray
    squares: np.ndarray  # of the distances from the mean

    @classmethod
    @np.errstate(invalid="ignore")
    def around(
        cls, shift: np.ndarray | int, size: np.ndarray, total: np.ndarray, squares: np.ndarray
    ) -> Moments:
        """Return the moments, given sums of the distances from `shift` and of their squares."""
        return cls(size, size * shift + total, squares - total**2 / np.maximum(size, 1))

    @property
    def mean(self) -> np.ndarray:
        return self.total / np.maximum(self.size, 1)

    @np.errstate(invalid="ignore")  # a user's curve may be infinite
    def joined(self, other: Moments) -> Moments:
        """Add more numbers (Chan, Golub and LeVeque, 1979)."""
        size = self.size + other.size
        between = (self.mean - other.mean) ** 2 * self.size * other.size / np.maximum(size, 1)
        return Moments(size, self.total + other.total, self.squares + other.squares + between)

    def curves(self, name: str) -> dict[str, np.ndarray]:
        """Return the mean and the standard deviation, which are NaN for too few numbers."""
        mean = self.total / np.where(self.size > 0, self.size, np.nan)
        variance = self.squares.clip(0) / np.where(self.size > 1, self.size - 1, np.nan)
        return {f"mean_{name}": mean, f"sd_{name}": np.sqrt(variance)}

    @classmethod
    def behind(cls, size: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> Moments:
        """Undo `curves`."""
        return cls(
            size, np.where(size > 0, size * mean, 0), np.where(size > 1, (size - 1) * sd**2, 0)
        )


class Curves:
    """The curves of all settings, [settings, times], filled as blocks finish."""

    def __init__(self, work: Work) -> None:
        self._work, self._shape = work, (len(work.settings), len(work.times))
        self._living: dict[str, np.ndarray] = {}  # their moments, by the name of the sums
        self._tried = np.zeros((2, *self._shape))  # the sums of the counts, and of their squares

    def add(self, settings: list[int], name: str, sums: np.ndarray) -> None:
        """Add a block's sums over the living, [settings, times, ...]."""
        if name not in self._living:
            self._living[name] = np.zeros((len(Moments._fields), *self._shape))
        living, sums = self._living[name], np.moveaxis(sums, -1, 0)
        living[:, settings] = Moments(*living[:, settings]).joined(Moments.around(*sums[:OWN_SUMS]))
        if name == "sums":
            self._tried[:, settings] += sums[OWN_SUMS:]

    def finished(
        self, lives: Lives, budgets: np.ndarray | None, pairs: np.ndarray, best: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        """Add the ended lives, and name the curves.

        `lives` has columns of the shape [settings, lives]. `budgets` and the counts of `pairs` of a
        state and an action are [settings, 1], and the `best` returns [settings, times].
        """
        status, steps, count = lives["status"], lives["steps"], np.array(len(self._work.lives))
        ended, drawn = status != Status.ALIVE.value, lives["drawn"].astype(float)
        (ruined,) = self._sums_of_ended(status == Status.RUINED.value, steps, 1)
        at_birth = drawn - drawn[:, :1]
        self._living["sums"][:, :, 0] = Moments.around(
            drawn[:, 0], np.full(len(drawn), count), at_birth.sum(1), (at_birth**2).sum(1)
        )
        curves = {"survival": 1 - ruined / count}
        if budgets is None:
            curves |= self._balances(lives, ended).curves("total_reward")
        else:  # a ruined life has a budget of 0
            kept = self._balances(lives, status == Status.TERMINATED.value)
            squares = kept.squares + (budgets + kept.mean) ** 2 * kept.size * ruined / count
            curves |= Moments(count, kept.size * budgets + kept.total, squares).curves("budget")

        tried = lives["pairs_tried"].astype(float)
        self._tried += self._sums_of_ended(ended, steps, tried, tried**2)
        _, total, squares = Moments.around(0, count, *self._tried)
        curves |= Moments(count, total / pairs, squares / pairs**2).curves("exploration")
        if best is not None:
            _, total, squares = self._balances(lives, ended)
            total = count * best - (total - drawn.sum(axis=1, keepdims=True))
            # The sums cannot tell the spread of drawn budgets from that of the rewards.
            squares = np.where(at_birth.any(axis=1, keepdims=True), np.nan, squares)
            curves |= Moments(count, total, squares).curves("regret")
        return {name: x.astype(np.float32) for name, x in curves.items()} | self._own()

    def _own(self) -> dict[str, np.ndarray]:
        """Return the curves of the worlds and the agents, which are over the lives under way."""
        curves: dict[str, np.ndarray] = {}
        for name in sorted(self._living.keys() - {"sums"}):
            curves |= Moments(*self._living[name]).curves(name.removeprefix("sums_"))
        if curves:
            curves["lives_under_way"] = self._living["sums"][0].astype(int)
        return curves

    def _balances(self, lives: Lives, ended: np.ndarray) -> Moments:
        """Join the balances of the living to the last ones of some ended lives."""
        living, steps = Moments(*self._living["sums"]), lives["steps"]
        if not ended.any():
            return living
        balances = lives["drawn"].astype(float) + lives["total_reward"]
        first = np.where(ended, steps, np.inf).argmin(axis=1, keepdims=True)
        shift = np.take_along_axis(balances, first, axis=1)
        terms = 1, balances - shift, (balances - shift) ** 2
        return living.joined(Moments.around(shift, *self._sums_of_ended(ended, steps, *terms)))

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
