"""Seeded worlds for the suite. In each, the best policy earns money and most others lose it."""

from dataclasses import replace

import numpy as np
import scipy

from jaxsurv.envs import SurvivalGrid, Tabular, random_grid
from jaxsurv.envs.grid_layout import MOVES
from jaxsurv.solvers import best_return

_LONG_RUN = 1000  # steps over which a world's best gain is measured


def papers_grid(seed: int) -> Tabular:
    """The STQ paper's map. A seed only shuffles the numbers of its states and actions."""
    rng, grid = _generator(seed), SurvivalGrid()
    tables = grid.prepare()
    states, actions = rng.permutation(grid.n_states), rng.permutation(grid.n_actions)
    numbers, shuffled = states.argsort(), np.ix_(states, actions)
    return Tabular(
        tables.probabilities,
        tables.rewards[shuffled],
        int(numbers[tables.starts[0]]),
        numbers[tables.successors[shuffled]],
        reward_variance=grid.reward_variance,
    )


def open_grid(seed: int) -> SurvivalGrid:
    """A `random_grid` of 20 x 7 cells."""
    return random_grid(seed, width=20, height=7)


def slippery_grid(seed: int) -> SurvivalGrid:
    """The same, where a random action replaces 10% to 30% of those chosen."""
    return replace(open_grid(seed), slip=round(_generator(seed).uniform(0.1, 0.3), 2))


def maze(seed: int) -> SurvivalGrid:
    """A maze of 15 x 9 cells with four loops. Three spots pay the more, the deeper they lie."""
    rng, width, height = _generator(seed), 15, 9
    start = 2 * int(rng.integers(8)), 2 * int(rng.integers(5))
    cells = {(x, y) for x in range(width) for y in range(height)}
    depth, path = {start: 0}, [start]
    while path:  # a depth-first search through the cells with even coordinates
        x, y = path[-1]
        ways = [(dx, dy) for dx, dy in MOVES if (x + 2 * dx, y + 2 * dy) in cells - depth.keys()]
        if not ways:
            path.pop()
            continue
        dx, dy = ways[rng.integers(len(ways))]
        for distance in (1, 2):
            depth[x + distance * dx, y + distance * dy] = depth[x, y] + distance
        path.append((x + 2 * dx, y + 2 * dy))
    by_depth = sorted(depth, key=lambda cell: (depth[cell], cell))
    spots = tuple(
        (*by_depth[int(rng.uniform(*place) * len(by_depth))], round(rng.uniform(*reward), 1))
        for place, reward in [((0.1, 0.4), (0.7, 1)), ((0.4, 0.7), (1.5, 2.5)), ((0.7, 1), (4, 8))]
    )
    between_rooms = sorted((x, y) for x, y in cells - depth.keys() if (x + y) % 2)
    loops = {between_rooms[i] for i in rng.choice(len(between_rooms), 4, replace=False)}
    walls = sorted(cells - depth.keys() - loops)
    return SurvivalGrid(width, height, start, spots, spread=0, cost=(-0.5, -0.5), walls=walls)


def random_mdp(seed: int) -> Tabular:
    """30 states and 4 actions, each with 2 to 8 successors and a mean reward from N(-0.6, 1).

    A world whose best policy earns under 0.2 a step is drawn again.
    """
    rng, shape = _generator(seed), (30, 4)
    while True:
        branches, chances = rng.integers(2, 9), np.zeros((*shape, 8))
        chances[..., :branches] = rng.dirichlet(np.ones(branches), shape)
        successors = rng.random((*shape, shape[0])).argsort()[..., :8]
        world = Tabular(chances, rng.normal(-0.6, 1, shape), 0, successors, reward_variance=0.5)
        if _best_gain(world) >= 0.2:
            return world


def river_swim(seed: int) -> Tabular:
    """Strehl and Littman's (2008) river, with 8 states, where every stroke costs 0.1.

    Resting downstream earns a little. Swimming on at the source earns 1.5 to 3.
    """
    rng, states = _generator(seed), np.arange(8)
    forward, back = rng.uniform(0.3, 0.5), rng.uniform(0.02, 0.1)
    successors = np.clip(states[:, None, None] + np.array([[-1, 0, 1]] * 2), 0, states[-1])
    chances = np.broadcast_to([[1, 0, 0], [back, 1 - back - forward, forward]], successors.shape)
    rewards = np.full((len(states), 2), -0.1)
    rewards[0, 0], rewards[-1, 1] = rng.uniform(0.02, 0.06), rng.uniform(1.5, 3)
    return Tabular(chances, rewards, 0, successors, reward_variance=0.05)


def bernoulli_bandit(seed: int) -> Tabular:
    """Ten arms that pay 1 or -1. One wins with a chance of 0.58 to 0.7, the rest 0.2 to 0.55."""
    rng = _generator(seed)
    chances = [rng.uniform(0.58, 0.7), *rng.uniform(0.2, 0.55, 9)]
    return Tabular.bernoulli_bandit(rng.permutation(chances))


def gaussian_bandit(seed: int) -> Tabular:
    """Ten arms with unequal noise. One has a mean of 0.2 to 0.6, the rest from N(-0.4, 0.4^2)."""
    rng = _generator(seed)
    means = [rng.uniform(0.2, 0.6), *rng.normal(-0.4, 0.4, 9)]
    return Tabular.bandit(rng.permutation(means), rng.uniform(0.5, 1.5, 10) ** 2)


def inventory(seed: int) -> Tabular:
    """A shop with room for 12 items orders up to 5, and then meets a Poisson demand.

    Orders, items and stock all cost money, and rent takes 70% to 80% of the best profit.
    """
    rng = _generator(seed)
    stock, order, demand = np.ogrid[:13, :6, :8]
    chances = scipy.stats.poisson.pmf(demand, rng.uniform(1.2, 2.5))
    on_hand = np.minimum(stock + order, 12)
    sold = np.minimum(on_hand, demand)
    costs = rng.uniform(0.3, 0.5) * order + rng.uniform(0.1, 0.5) * (order > 0)
    rewards = sold - costs - rng.uniform(0.02, 0.06) * (on_hand - sold)
    chances = np.broadcast_to(chances / chances.sum(), rewards.shape)
    return _with_rent(Tabular(chances, rewards, 0, on_hand - sold), rng.uniform(0.7, 0.8))


def fishery(seed: int) -> Tabular:
    """A stock of 1 to 20 grows logistically, and boats take none, 15%, 35% or 60% of it.

    Fishing hard pays at once and empties the sea. Rent takes 85% to 92% of the best profit.
    """
    rng = _generator(seed)
    stock, boats, shock = np.ogrid[1:21, :4, -1:3]
    catch = stock * np.array([0, 0.15, 0.35, 0.6])[boats]
    left = stock - catch
    grown = left + rng.uniform(0.4, 0.8) * left * (1 - left / 20)
    fraction = grown % 1  # is rounded at random, and then the stock moves by one or stays
    chances = np.maximum(1.5 - np.abs(shock - fraction), 0).clip(max=1)
    successors = (np.floor(grown).astype(int) + shock).clip(1, 20) - 1
    rewards = np.broadcast_to(0.5 * catch - 0.1 * boats, chances.shape)
    chances /= chances.sum(axis=-1, keepdims=True)
    world = Tabular(chances, rewards, 9, successors, reward_variance=0.2)
    return _with_rent(world, rng.uniform(0.85, 0.92))


def machine_repair(seed: int) -> Tabular:
    """A machine with 10 degrees of wear can run gently, run hard, be serviced or be replaced.

    Wear cuts its output and makes a breakdown likelier. Rent takes 60% to 75% of the best profit.
    """
    rng, wear = _generator(seed), np.arange(10)
    successors, chances, rewards = np.zeros((3, 10, 4, 3))
    for action, (output, strain) in enumerate([(1.2, 0.1), (2, rng.uniform(0.3, 0.5))]):
        breaks = strain * wear / 30
        successors[:, action] = np.stack([wear, np.minimum(wear + 1, 9), wear * 0 + 9], axis=1)
        chances[:, action] = np.stack([1 - strain - breaks, wear * 0 + strain, breaks], axis=1)
        rewards[:, action] = (output * (1 - wear / 9))[:, None]
    successors[:, 2] = np.maximum(wear[:, None] - np.arange(3), 0)
    chances[:, 2], chances[:, 3] = (0.2, 0.4, 0.4), (1, 0, 0)
    rewards[:, 2], rewards[:, 3] = -rng.uniform(0.3, 0.8), -rng.uniform(2, 4)
    world = Tabular(chances, rewards, 0, successors.astype(int), reward_variance=0.2)
    return _with_rent(world, rng.uniform(0.6, 0.75))


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, 1])  # apart from that of `random_grid`


def _best_gain(world: Tabular) -> float:
    return best_return(world, _LONG_RUN) / _LONG_RUN


def _with_rent(world: Tabular, share: float) -> Tabular:
    rent = round(share * _best_gain(world), 3)  # rounded, so that it is the same on all machines
    return replace(world, rewards=world.rewards - rent)
