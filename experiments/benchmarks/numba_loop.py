"""STQ as a tuned Numba loop: the speed to beat.

It takes short cuts that the engine may not: four actions, no slips, a plain float32 budget, noise
from a table of quantiles, and no curves. Q-learning is STQ with thresholds of minus infinity.
"""

import numba
import numpy as np
from numba import float32, uint64
from scipy.special import ndtri

import jaxsurv as js

QUANTILES = ndtri((np.arange(2**16) + 0.5) / 2**16)


@numba.njit(inline="always")
def _mix(word: int) -> int:
    """SplitMix64's output function."""
    word = (word ^ word >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> uint64(27)) * uint64(0x94D049BB133111EB)
    return word ^ word >> uint64(31)


@numba.njit(inline="always")
def _best(values: np.ndarray, at: int) -> float:
    left = max(values[at], values[at + uint64(1)])
    return max(left, max(values[at + uint64(2)], values[at + uint64(3)]))


@numba.njit(parallel=True, fastmath={"contract", "nnan", "nsz", "reassoc"})
def _run(world: tuple, cells: np.ndarray, lives: int, horizon: int) -> np.ndarray:
    successors, rewards, noise, start = world
    measures = np.empty((lives, len(cells), 3))
    for number in numba.prange(lives * len(cells)):  # cells interleaved, to keep the cores even
        life, cell = number // len(cells), number % len(cells)
        budget, optimism, low, high, epsilon = cells[cell]
        values = np.zeros(2 * len(successors), np.float32)  # by state: four of Q, then four of K
        values.reshape(-1, 8)[:, 4:] = optimism
        tried = np.zeros(len(successors), np.uint8)
        state, clock, steps = uint64(start), _mix(uint64(number + 1)), 0
        surviving, odds = False, uint64(epsilon * 2**16)
        while steps < horizon and budget > 0:
            clock += uint64(0x9E3779B97F4A7C15)
            bits = _mix(clock)
            surviving = (budget < low) | (surviving & (budget <= high))
            row = state * uint64(8) + uint64(not surviving) * uint64(4)
            top, wander = _best(values, row), (not surviving) & (bits & uint64(0xFFFF) < odds)
            one = uint64(wander | (values[row] == top))
            two = one + uint64(wander | (values[row + uint64(1)] == top))
            three = two + uint64(wander | (values[row + uint64(2)] == top))
            four = three + uint64(wander | (values[row + uint64(3)] == top))
            rank = (bits >> uint64(16) & uint64(0xFFFF)) * four >> uint64(16)
            action = uint64(rank >= one) + uint64(rank >= two) + uint64(rank >= three)
            pair = state * uint64(4) + action
            after, reward = uint64(successors[pair]), rewards[pair] + noise[bits >> uint64(48)]
            for table in (uint64(0), uint64(4)):
                at = state * uint64(8) + table + action
                target = reward + float32(0.95) * _best(values, after * uint64(8) + table)
                values[at] += float32(0.5) * (target - values[at])
            tried[pair] = 1
            state, budget, steps = after, budget + reward, steps + 1
        measures[life, cell] = float(steps), np.float64(budget), tried.mean()
    return measures


def cell_of(agent: js.Agent, budget: float) -> list[float]:
    low, high = (getattr(agent, f"{name}_threshold", -1e30) for name in ("safety", "exploration"))
    return [budget, agent.initial_value, low, high, agent.epsilon]


def world_of(env: js.envs.SurvivalGrid) -> tuple:
    model = env.prepare()
    noise = np.float32(QUANTILES * env.reward_variance**0.5)
    return (
        np.array(model.successors).ravel(),
        np.array(model.rewards).ravel(),
        noise,
        int(model.starts[0]),
    )


def survival_times(world: tuple, cells: list, lives: int, horizon: int) -> np.ndarray:
    return _run(world, np.float32(cells), lives, horizon)[..., 0]
