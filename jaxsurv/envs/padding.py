"""Gives finite worlds of different sizes one shape, so that they share a compilation.

The added states cannot be reached and the added outcomes are never drawn, so no life changes.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxsurv.envs.dynamics import Dynamics

_SMALL = 2**13  # outcomes in all, up to which a world may grow however small it is
_MOST_GROWTH = 8  # of any other


class Size(NamedTuple):
    states: int
    actions: int
    outcomes: int
    starts: int

    @classmethod
    def of(cls, world: Dynamics) -> Size:
        states, actions, outcomes = world.successors.shape
        return cls(states, actions, outcomes, len(world.starts))

    @property
    def entries(self) -> int:
        return self.states * self.actions * self.outcomes


def to_common_sizes(worlds: Mapping[int, Dynamics]) -> dict[int, Dynamics]:
    """Return, under the same keys, those worlds that have grown to the size of others."""
    by_kind: dict[Hashable, dict[int, Size]] = defaultdict(dict)
    for key, world in worlds.items():
        optional = world.terminal, world.deadly, world.available_actions
        kind = world.n_actions, world.restart, world.noise.ndim, *(x is None for x in optional)
        by_kind[kind][key] = Size.of(world)
    grown: dict[int, Dynamics] = {}
    for sizes in by_kind.values():
        common = _common_sizes(set(sizes.values()))
        grown |= {key: padded(worlds[key], common[x]) for key, x in sizes.items() if common[x] != x}
    return grown


def _common_sizes(sizes: set[Size]) -> dict[Size, Size]:
    """Group sizes from the smallest up, and give each the size that holds its whole group."""
    waiting = sorted(sizes, key=lambda size: (size.entries, size), reverse=True)
    common: dict[Size, Size] = {}
    while waiting:
        group = [holding := waiting.pop()]
        most = max(_SMALL, _MOST_GROWTH * holding.entries)
        while (
            waiting
            and (larger := Size(*map(max, holding, waiting[-1], strict=True))).entries <= most
        ):
            holding = larger
            group.append(waiting.pop())
        common |= dict.fromkeys(group, holding)
    return common


def padded(world: Dynamics, size: Size) -> Dynamics:
    states, _, outcomes, starts = np.subtract(size, Size.of(world))

    def by_state(table: Any, mode: Any = "edge") -> Any:
        if table is None or not table.ndim:
            return table
        return np.pad(table, [(0, states)] + [(0, 0)] * (table.ndim - 1), mode)

    grown = {name: by_state(getattr(world, name)) for name in ("noise", "terminal", "deadly")}
    # Outcomes and starts are listed from the least likely up, so the added ones go first.
    for name in ("successors", "probabilities", "cumulative", "rewards"):
        grown[name] = np.pad(by_state(getattr(world, name)), [(0, 0), (0, 0), (outcomes, 0)])
    for name in ("starts", "start_cumulative"):
        grown[name] = np.pad(getattr(world, name), (starts, 0))
    return replace(world, **grown, available_actions=by_state(world.available_actions, "constant"))
