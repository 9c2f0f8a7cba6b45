"""Checks the arguments that the survival grid and the survival field share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxsurv._core import checks
from jaxsurv._core.pytrees import assign

MOST_CELLS = 4_000_000

Check = Callable[[str, Any, float, float], Any]  # of a coordinate, with its name and its range


def check_desert(world: Any, coordinate: Check, kinds: tuple[str, ...]) -> None:
    """Check a world's fields, and store them in one form. `kinds` names its lists of cells."""
    checks.integer("width", world.width, 1)
    checks.integer("height", world.height, 1)
    checks.integer("width * height", world.width * world.height, 1, MOST_CELLS)
    checks.number("spread", world.spread, 0, 1)
    checks.number("reward_variance", world.reward_variance, 0)
    assign(world, slip=checks.probability("slip", world.slip))
    cost = checks.items("cost", world.cost, "(first column, last column)", 2)
    assign(world, cost=tuple(checks.number("cost", end) for end in cost))
    if checks.is_traced(world.start, [getattr(world, kind) for kind in kinds]):
        return
    assign(world, start=_place(world, "start", world.start, coordinate))
    _check_cells(world, kinds)
    spots = []
    for i, spot in enumerate(checks.items("spots", world.spots, "a list of (x, y, reward)")):
        name = f"spots[{i}]"
        *place, reward = checks.items(name, spot, "(x, y, reward)", 3)
        x, y = _place(world, name, place, coordinate)
        spots.append((x, y, checks.number(f"{name} reward", reward)))
    assign(world, spots=tuple(spots))


def _check_cells(world: Any, kinds: tuple[str, ...]) -> None:
    kind_of = {tuple(map(round, world.start)): "start"}
    for kind in kinds:
        listed = enumerate(checks.items(kind, getattr(world, kind), "a list of (x, y)"))
        cells = sorted({_place(world, f"{kind}[{i}]", cell, checks.integer) for i, cell in listed})
        for cell in cells:
            if kind_of.setdefault(cell, kind) != kind:
                raise ValueError(f"{kind_of[cell]} and {kind} must not share the cell {cell}")
        assign(world, **{kind: np.array(cells, np.int32) if cells else ()})
    if world.restart and not len(world.terminal):
        raise ValueError("restart needs terminal cells to restart from")


def _place(world: Any, name: str, place: Any, coordinate: Check) -> tuple[Any, Any]:
    x, y = checks.items(name, place, "(x, y)", 2)
    return (
        coordinate(f"{name} x", x, 0, world.width - 1),
        coordinate(f"{name} y", y, 0, world.height - 1),
    )
