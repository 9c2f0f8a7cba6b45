"""The suite's optional worlds, whose observations are arrays. Each comes with its limit."""

import functools
from dataclasses import fields, replace
from typing import Any

import numpy as np

from jaxsurv.envs import SurvivalField, SurvivalGrid, from_gymnax, random_field
from jaxsurv.envs.gymnax_import import Gymnax
from jaxsurv.solvers import best_return

_SHORTEST_EPISODE = {"Catch-bsuite": 9, "FourRooms-misc": 14}  # each pays 1 at best


def field(seed: int) -> SurvivalField:
    """A `random_field` of 20 x 7."""
    return random_field(seed, width=20, height=7)


def limit_of_field(world: SurvivalField, horizon: int) -> float:
    """A field has no exact limit, so that of the grid with the same map stands for it."""
    shared = {x.name: getattr(world, x.name) for x in fields(world) if x.name != "jitter"}
    return best_return(SurvivalGrid(**shared), horizon)


def catch(seed: int) -> Gymnax:
    """A paddle gets 1 for each ball that it catches, and loses 1 for each that it misses."""
    return _with_rent(from_gymnax(*_made("Catch-bsuite")), seed)


def four_rooms(seed: int) -> Gymnax:
    """A goal two doors away pays 1. Moves never fail."""
    env, params = _made("FourRooms-misc")
    return _with_rent(from_gymnax(env, params.replace(fail_prob=0.0)), seed)


def limit_of_task(world: Gymnax, horizon: int) -> float:
    return horizon // _SHORTEST_EPISODE[world.env.name] - world.cost * horizon


def _with_rent(world: Gymnax, seed: int) -> Gymnax:
    """Living costs 10% to 30% of the best income."""
    share = np.random.default_rng(seed).uniform(0.1, 0.3)
    return replace(world, cost=round(share / _SHORTEST_EPISODE[world.env.name], 4))


@functools.cache  # so that a family's worlds share a compilation
def _made(name: str) -> tuple[Any, Any]:
    try:
        import gymnax
    except ModuleNotFoundError as error:
        raise ValueError("this family needs gymnax: pip install gymnax") from error
    return gymnax.make(name)
