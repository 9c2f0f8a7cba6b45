"""95% intervals that keep their coverage when a mean rests on a few rare lives."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import special

TAIL = 0.025
_Z = special.ndtri(1 - TAIL)
_FEW = 3  # successes or failures, up to which Wilson's interval covers too seldom
_NODES = (np.arange(200) + 0.5) / 200


class Ends(NamedTuple):
    """The ends of intervals. They are NaN where the data cannot support one."""

    low: np.ndarray
    high: np.ndarray


def for_rate(successes: ArrayLike, trials: ArrayLike) -> Ends:
    """Return Wilson's interval, as modified by Brown, Cai and DasGupta (2001).

    With 1 to 3 successes its lower end is the one-sided Poisson bound, and likewise for failures.
    """
    successes, trials = np.asarray(successes, float), np.asarray(trials, float)

    def low(count: np.ndarray) -> np.ndarray:
        reach = _Z * np.sqrt(count * (1 - count / trials) + _Z**2 / 4)
        wilson = np.where(count == 0, 0 / trials, (count + _Z**2 / 2 - reach) / (trials + _Z**2))
        poisson = special.gammaincinv(count, 2 * TAIL) / trials
        return np.where((count > 0) & (count <= _FEW), np.minimum(wilson, poisson), wilson)

    with np.errstate(invalid="ignore", divide="ignore"):
        return Ends(low(successes), 1 - low(trials - successes))


def for_mean(
    mean: ArrayLike, variance: ArrayLike, lives: ArrayLike, lowest: ArrayLike, highest: ArrayLike
) -> Ends:
    """Return Gaffke's (2005) interval for the mean of values from `lowest` to `highest`.

    Each end is a quantile of the Bayesian bootstrap after one more life is added, at the lowest or
    the highest value. That life stands for those too rare to have been drawn. The quantile is taken
    from the beta distribution with the same two moments, so for values of 0 and 1 this is the
    interval of Clopper and Pearson. `variance` is that of the sample, with no correction.
    """
    lowest, lives = np.asarray(lowest, float), np.asarray(lives, float)
    width = np.asarray(highest, float) - lowest

    def end(added: int, level: float) -> np.ndarray:
        share = np.clip((np.asarray(mean, float) - lowest) / width, 0, 1)
        centre = (lives * share + added) / (lives + 1)
        squares = lives * (np.asarray(variance) / width**2 + (share - centre) ** 2)
        spread = (squares + (added - centre) ** 2) / (lives + 1) / (lives + 2)
        size = centre * (1 - centre) / spread - 1
        quantile = special.betaincinv(centre * size, (1 - centre) * size, level)
        return lowest + width * np.where(spread == 0, centre, quantile)

    with np.errstate(invalid="ignore", divide="ignore"):
        return Ends(end(0, TAIL), end(1, 1 - TAIL))


def for_paired_rates(wins: int, losses: int, pairs: int) -> tuple[float, float]:
    """Return the interval of `for_mean` for differences of -1, 0 and 1, with no approximation.

    It leaves out 0 exactly when the sign test has a p-value under 0.05.
    """

    def low(wins: int, losses: int) -> float:
        # The mean is S (2 B - 1), for the independent shares S of untied pairs and B of wins.
        ties = pairs - wins - losses
        if not wins:
            return -special.betaincinv(losses + 1, ties, 1 - TAIL) if ties else -1.0
        untied = special.betaincinv(wins + losses + 1, ties, _NODES) if ties else np.ones(1)

        def chance_below(x: float) -> float:
            return special.betainc(wins, losses + 1, np.clip((x / untied + 1) / 2, 0, 1)).mean()

        return scipy.optimize.brentq(lambda x: chance_below(x) - TAIL, -1, 1)

    return low(wins, losses), -low(losses, wins)
