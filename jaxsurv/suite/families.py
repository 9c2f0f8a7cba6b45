"""The suite's families of worlds, with their budgets, horizons and seeds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsurv import solvers
from jaxsurv._core import checks
from jaxsurv._life.settings import checked_horizon
from jaxsurv.protocols import Environment
from jaxsurv.suite import continuous, worlds

_FIRST_TEST_SEED = 10_000


@dataclass(frozen=True)
class Family:
    """A kind of world, from which any number can be drawn.

    Args:
        name: Its label in results.
        world: Returns the world of a seed.
        tight, easy: The two initial budgets.
        horizon: The steps in a life.
        best_return: Returns the highest mean total reward, for a world and a horizon. The default
            takes a `SurvivalGrid` or a `Tabular`.

    >>> mazes = js.suite.FAMILIES["mazes"]
    >>> list(mazes.tuning_worlds(2)), list(mazes.test_worlds(2))
    ([0, 1], [10000, 10001])
    """

    name: str
    world: Callable[[int], Environment]
    tight: float
    easy: float
    horizon: int
    best_return: Callable[[Any, int], float] = solvers.best_return

    def __post_init__(self) -> None:
        if not callable(self.world):
            raise TypeError(f"world must be a function of a seed, got {type(self.world).__name__}")
        for name, amount in self.budgets.items():
            checks.number(name, amount, 1e-30, checks.LARGEST)
        checked_horizon(self.horizon)

    @property
    def budgets(self) -> dict[str, float]:
        return {"tight": self.tight, "easy": self.easy}

    def tuning_worlds(self, count: int) -> dict[int, Environment]:
        """Return the first worlds for development and tuning, by their seeds."""
        return self._worlds(0, count)

    def test_worlds(self, count: int) -> dict[int, Environment]:
        """Return the first worlds for reported results, by their seeds."""
        return self._worlds(_FIRST_TEST_SEED, count)

    def best_final_budgets(self, worlds: Iterable[Environment], budget: str) -> np.ndarray:
        """Return each world's highest mean final budget, for an agent that cannot be ruined."""
        best = [self.best_return(world, self.horizon) for world in worlds]
        limits = self.budgets[budget] + np.array(best)
        if not (limits > 0).all():
            raise ValueError(
                f"in a world of {self.name!r} even the best policy ends with {limits.min():g}: "
                "scores are shares of that, so it must be above 0"
            )
        return limits

    def _worlds(self, first: int, count: int) -> dict[int, Environment]:
        count = checks.integer("worlds", count, 1, _FIRST_TEST_SEED)
        return {seed: self.world(seed) for seed in range(first, first + count)}


FAMILIES = {
    family.name: family
    for family in (
        Family("paper's grid", worlds.papers_grid, 50, 300, 5000),
        Family("random grids", worlds.open_grid, 50, 300, 5000),
        Family("slippery grids", worlds.slippery_grid, 50, 300, 5000),
        Family("mazes", worlds.maze, 30, 200, 5000),
        Family("random MDPs", worlds.random_mdp, 30, 150, 3000),
        Family("RiverSwim", worlds.river_swim, 5, 30, 3000),
        Family("Bernoulli bandits", worlds.bernoulli_bandit, 10, 100, 2000),
        Family("Gaussian bandits", worlds.gaussian_bandit, 10, 100, 2000),
        Family("inventory", worlds.inventory, 15, 100, 3000),
        Family("fishery", worlds.fishery, 15, 100, 3000),
        Family("machine repair", worlds.machine_repair, 15, 100, 3000),
    )
}
OPTIONAL_FAMILIES = {
    family.name: family
    for family in (
        Family("fields", continuous.field, 100, 300, 5000, continuous.limit_of_field),
        Family("Catch", continuous.catch, 30, 150, 5000, continuous.limit_of_task),
        Family("FourRooms", continuous.four_rooms, 10, 50, 5000, continuous.limit_of_task),
    )
}
OURS = FAMILIES | OPTIONAL_FAMILIES


def family_of(family: str | Family) -> Family:
    if isinstance(family, Family):
        return family
    checks.one_of("family", family, OURS)
    return OURS[family]


def chosen_families(families: Iterable[str | Family] | str | Family | None) -> list[Family]:
    if families is None:
        return list(FAMILIES.values())
    listed = [families] if isinstance(families, str | Family) else list(families)
    chosen = [family_of(family) for family in listed]
    if not chosen or len({family.name for family in chosen}) < len(chosen):
        raise ValueError(f"families must be one or more, with different names, got {listed!r}")
    return chosen
