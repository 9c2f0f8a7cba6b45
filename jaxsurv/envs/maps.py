"""Survival grids drawn as text, or at random."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxsurv._core import checks
from jaxsurv.envs.survival_grid import SurvivalGrid


def grid_from_text(
    map: str | Sequence[Sequence[str]],
    legend: Mapping[str, float] | None = None,
    terminal: str | Sequence[str] = "",
    deadly: str | Sequence[str] = "",
    **fields: Any,
) -> SurvivalGrid:
    """Return the grid that a drawing shows. Its bottom left cell is (0, 0).

    Args:
        map: Text with one line a row, or a list of rows. `.` is open, `#` a wall, `S` the start,
            and a digit a spot that pays so much. Indentation and blank lines are ignored.
        legend: The rewards of spots drawn with other characters. If it has a space, then spaces
            are cells, and blank lines are rows.
        terminal: The characters of cells in which the life ends, which counts as survived. Such
            a cell is also a spot if its character is a digit or in `legend`.
        deadly: The characters of cells in which the life ends in ruin.
        fields: The remaining arguments of `SurvivalGrid`.

    Returns:
        The grid.

    >>> grid = js.envs.grid_from_text('''
    ...     S#A
    ...     ..2
    ... ''', legend={"A": 10})
    >>> grid.start, grid.spots, grid.n_states
    ((0, 1), ((2, 1, 10.0), (2, 0, 2.0)), 5)
    """
    if not isinstance(legend, Mapping | None):
        raise TypeError(f'legend must be like {{"A": 10}}, got {legend!r}')
    rewards = {str(digit): float(digit) for digit in range(10)}
    for mark, reward in (legend or {}).items():
        if len(str(mark)) != 1 or mark in tuple(".#S"):
            raise ValueError(f"legend takes single characters other than . # S, got {mark!r}")
        rewards[str(mark)] = checks.number(f"legend {mark!r}", reward)

    ending = {"terminal": _marks("terminal", terminal), "deadly": _marks("deadly", deadly)}
    named = {*rewards, *ending["terminal"], *ending["deadly"]}
    rows = rows_of(map, spaces_are_cells=any(mark.isspace() for mark in named))
    for kind, marks in ending.items():
        for mark in marks - set("".join(rows)):
            raise ValueError(f"{kind} names {mark!r}, which is not on the map")
        fields[kind] = [
            (x, y) for y, row in enumerate(rows[::-1]) for x in range(len(row)) if row[x] in marks
        ]
    starts, walls, spots = [], [], []
    for number, row in enumerate(rows, 1):
        for x, mark in enumerate(row):
            cell = (x, len(rows) - number)
            if mark == "S":
                starts.append(cell)
            elif mark == "#":
                walls.append(cell)
            elif mark in rewards:
                spots.append((*cell, rewards[mark]))
            elif mark != "." and mark not in named:
                raise ValueError(
                    f"map row {number}, column {x + 1} has {mark!r}: "
                    "use . # S, a digit or a character in legend, terminal or deadly, "
                    "with no spaces between cells"
                )
        if len(row) != len(rows[0]):
            raise ValueError(f"map row {number} has {len(row)} cells, but row 1 has {len(rows[0])}")
    if len(starts) != 1:
        raise ValueError(f"map must have one start, S, but has {len(starts)}")
    return SurvivalGrid(len(rows[0]), len(rows), starts[0], tuple(spots), walls=walls, **fields)


def _marks(name: str, marks: str | Sequence[str]) -> set[str]:
    listed = marks if isinstance(marks, str) else checks.items(name, marks, "characters of the map")
    if not all(isinstance(mark, str) and len(mark) == 1 and mark not in ".#S" for mark in listed):
        raise ValueError(f"{name} takes single characters other than . # S, got {marks!r}")
    return set(listed)


def rows_of(map: str | Sequence[Sequence[str]], spaces_are_cells: bool = False) -> list[str]:
    """Return the rows of a drawing, from the top."""
    if isinstance(map, str):
        lines = map.splitlines()
    else:
        listed = checks.items("map", map, "text, or a list of rows")
        lines = [_row(number, row) for number, row in enumerate(listed, 1)]
    trimmed = [line.strip() for line in lines if line.strip()]
    if not spaces_are_cells:
        return trimmed
    if not isinstance(map, str):
        return lines
    # The quotes around a text usually stand on lines of their own.
    lines = map.strip("\r\n").splitlines()
    if all(line[:1].isspace() for line in lines):
        inner = map.strip().splitlines()
        if len(inner) == len(trimmed) and all(row[0] == row[-1] == "#" for row in trimmed):
            return trimmed
        raise ValueError(
            "every row of map begins with a space, which may be a cell or indentation, as the "
            "legend has one: pass a list of rows"
        )
    return lines


def _row(number: int, row: Sequence[str]) -> str:
    cells = list(row) if isinstance(row, str) else checks.items(f"map row {number}", row, "text")
    if not all(len(str(cell)) == 1 for cell in cells):
        raise ValueError(f"map row {number} must have one character for each cell, got {row!r}")
    return "".join(str(cell) for cell in cells)


def random_grid(seed: int, **fields: Any) -> SurvivalGrid:
    """Draw a reward desert, with a rich spot far from the start and small ones on the way.

    Args:
        seed: Decides the size (12 to 30 by 4 to 9), the spots, the costs and the noise.
        fields: Any arguments of `SurvivalGrid`, which then are not drawn.

    Returns:
        The grid.

    >>> js.envs.random_grid(0, width=10, height=3).n_states
    30
    """
    rng = np.random.default_rng(checks.integer("seed", seed, 0))
    width = checks.integer("width", fields.get("width", rng.integers(12, 31)), 4)
    height = checks.integer("height", fields.get("height", rng.integers(4, 10)), 1)

    def spot(nearest: float, farthest: float, least: float, most: float) -> tuple[int, int, float]:
        x = round(rng.uniform(nearest, farthest) * (width - 1))
        return x, int(rng.integers(height)), round(rng.uniform(least, most), 1)

    drawn = {
        "start": (0, int(rng.integers(height))),
        "spots": (spot(0.8, 1, 6, 15), spot(0.15, 0.35, 1, 2), spot(0.4, 0.7, 2, 4)),
        "spread": round(rng.uniform(0.2, 0.4), 2),
        "cost": (round(rng.uniform(-0.6, -0.3), 2), round(rng.uniform(-1.2, -0.7), 2)),
        "reward_variance": round(10 ** rng.uniform(-1.7, -0.3), 3),
    }
    return SurvivalGrid(**drawn | fields | {"width": width, "height": height})  # type: ignore[arg-type]
