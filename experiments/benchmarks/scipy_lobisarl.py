"""LoBiSaRL for one life on a `HazardGrid`, in plain float64 NumPy and SciPy.

It shares no code with the package. It is the benchmark's baseline, and the tests' oracle.
"""

import numpy as np
from scipy import optimize
from scipy.special import expit, logit

STAY = 4


class Model:
    """The GLM and its bounds."""

    def __init__(
        self,
        features: np.ndarray,
        trials: np.ndarray,
        safe: np.ndarray,
        offset: float,
        bound: float,
    ):
        self.x, self.n, self.k = (np.array(x, float) for x in (features, trials, safe))
        self.offset, self.d = offset, features.shape[1]
        self.variance, self.v = bound**2 / self.d, np.zeros(self.d)
        reach = bound * np.linalg.norm(self.x, axis=1)
        self.lower, self.upper = offset - reach, offset + reach

    def loss(self, v: np.ndarray) -> float:
        f = self.offset + self.x @ v
        fit = self.k @ np.logaddexp(0, -f) + (self.n - self.k) @ np.logaddexp(0, f)
        return fit + v @ v / (2 * self.variance)

    def gradient(self, v: np.ndarray) -> np.ndarray:
        return (self.n * expit(self.offset + self.x @ v) - self.k) @ self.x + v / self.variance

    def hessian(self, v: np.ndarray, damping: float = 1) -> np.ndarray:
        f = self.offset + self.x @ v
        shares = self.n * expit(f) * expit(-f) / damping
        return self.x.T * shares @ self.x + np.eye(self.d) / self.variance

    def fit(self) -> None:
        self.v = optimize.minimize(
            self.loss, self.v, method="trust-exact", jac=self.gradient, hess=self.hessian
        ).x

    def level(self) -> float:
        f, inverse, levels = self.offset + self.x @ self.v, np.linalg.inv(self.hessian(self.v)), []
        hinge = self.k @ np.maximum(-f, 0) + (self.n - self.k) @ np.maximum(f, 0)
        for scale in (1, 1 / 4, 1 / 16):
            variance = scale * np.sum(self.x @ inverse * self.x, axis=1)
            b = np.sqrt(f**2 + variance)
            excess = np.minimum(
                np.logaddexp(0, variance / 2 - abs(f)), (b - abs(f)) / 2 + np.logaddexp(0, -b)
            )
            spread = (scale * np.trace(inverse) + self.v @ self.v) / self.variance - self.d
            volume = self.d * np.log(self.variance / scale) - np.linalg.slogdet(inverse)[1]
            levels.append(hinge + self.n @ excess + (spread + volume) / 2)
        return min(levels) + np.log(1 / 0.05) + self.d / 2

    def narrow(self, rounds: int) -> None:
        f, g, room = (
            self.offset + self.x @ self.v,
            self.gradient(self.v),
            self.level() - self.loss(self.v),
        )
        for _ in range(rounds):
            error = np.maximum(abs(f - self.lower), abs(self.upper - f))
            inverse = np.linalg.inv(self.hessian(self.v, 1 + error / 2))
            centre = f - self.x @ inverse @ g
            reach = np.sqrt(
                (2 * room + g @ inverse @ g) * np.sum(self.x @ inverse * self.x, axis=1)
            )
            self.lower = np.maximum(self.lower, centre - reach)
            self.upper = np.minimum(self.upper, centre + reach)

    def least_score(self, row: np.ndarray, level: float, in_ball: bool = True) -> float:
        def slack(v: np.ndarray) -> list[float]:
            unused = in_ball * (self.d / 2 - v @ v / (2 * self.variance))  # of the highest penalty
            return [level - self.loss(v) - unused, unused + (not in_ball)]

        def slopes(v: np.ndarray) -> list[np.ndarray]:
            outwards = in_ball * v / self.variance
            return [outwards - self.gradient(v), -outwards]

        plausible = {"type": "ineq", "fun": slack, "jac": slopes}
        best = optimize.minimize(row.dot, self.v, jac=lambda v: row, constraints=plausible)
        return self.offset + best.fun if best.success else -np.inf

    def profile(self, low: float, high: float) -> None:
        """Tighten the rows whose bound is below `high` and whose estimate is above `low`."""
        level = self.level()
        for row in np.flatnonzero((self.lower < high) & (self.offset + self.x @ self.v >= low)):
            self.lower[row] = max(self.lower[row], self.least_score(self.x[row], level))


def neighbours_on(size: int) -> np.ndarray:
    x, y = np.divmod(np.arange(size**2), size)
    steps = [(1, 0), (0, 1), (-1, 0), (0, -1)]
    return np.array(
        [np.clip(x + i, 0, size - 1) * size + np.clip(y + j, 0, size - 1) for i, j in steps]
    )


def plan(
    rewards: np.ndarray, neighbours: np.ndarray, turns: np.ndarray, may_move: np.ndarray, steps: int
) -> np.ndarray:
    """Return the action values, [5, S], with `steps` to go, given counts of turns."""
    chances = np.array([np.roll(turns, action) for action in range(4)]) / turns.sum()
    values = np.zeros_like(rewards)
    for _ in range(steps):
        q = rewards + np.vstack([chances @ values[neighbours], values])
        values = np.where(may_move, q.max(axis=0), q[STAY])
    return q


def live(hidden: object, known: object, rng: np.random.Generator) -> tuple[float, int]:
    """Return the total reward and the unsafe actions of one episode with the default settings."""
    scores, rewards = np.array(hidden.scores[0], float), np.array(known.rewards[0], float)
    model = Model(known.features[0], known.trials[0], known.successes[0], 60, 16)
    neighbours, turns = neighbours_on(20), np.array([2, 0.5, 0.5, 0.5])
    l1 = 16 * np.linalg.norm(model.x[neighbours] - model.x, axis=-1).max()
    z = logit(0.95 ** (1 / 50))
    model.fit()
    model.narrow(10)
    model.profile(z, z + 2 * l1)
    cell, moves, total, unsafe = 0, 0, 0.0, 0
    for step in range(50):
        q = plan(rewards, neighbours, turns, model.lower - 2 * l1 >= z, 50 - step)[:, cell]
        bound = max(model.lower[cell], 60 - l1 * (3 * moves + 1))
        action = q.argmax() if bound - 2 * l1 >= z else STAY
        safe = rng.random() < expit(scores[cell])
        model.n[cell] += 1
        model.k[cell] += safe
        total, unsafe = total + rewards[cell], unsafe + (not safe)
        if action != STAY:
            options = np.roll(neighbours[:, cell], -action)
            cell, moves = rng.choice(options, p=[0.8, 0.1, 0, 0.1]), moves + 1
            turns += turns * (options == cell) / (turns @ (options == cell))
        model.fit()
        model.narrow(1)
    return total, unsafe
