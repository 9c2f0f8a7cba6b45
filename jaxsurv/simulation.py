"""The front door: settings in, labelled results out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from jax import Array

from jaxsurv.execution import run
from jaxsurv.files import StrPath
from jaxsurv.labels import coordinates
from jaxsurv.protocols import Agent, Environment
from jaxsurv.study import Study


def simulate(
    env: Environment,
    agent: Agent | Mapping[str, Agent],
    budget: float | Sequence[float] | Callable[[Array], Array] | None = None,
    *,
    lives: int | Sequence[int] = 500,
    horizon: int = 5000,
    seed: int = 0,
    over: Mapping[str, Sequence[Any]] | None = None,
    trace: bool = False,
    tables: bool = False,
    regret: bool = False,
    curve_points: int = 500,
    progress: bool = False,
    checkpoint: StrPath | None = None,
) -> xr.Dataset:
    """Live many independent lives, on every core or GPU.

    A life runs while its budget is above 0, for at most `horizon` steps. It depends only on the
    seed, its number and its settings, and meets the same world noise under every agent.

    Args:
        env: The world.
        agent: One agent, or several by label, which adds the dimension "agent".
        budget: The initial budget; a list, which adds the dimension "budget"; a function that
            draws one from a key; or None for lives that cannot be ruined.
        lives: How many lives to live in each setting, or a list of their numbers.
        horizon: The most steps in a life.
        seed: From 0 to 2**64 - 1.
        over: Fields to sweep, such as `{"agent.epsilon": [0, 0.1]}`. Each adds a dimension.
        trace: Record every step of every life.
        tables: Record the agent's and the world's tables at the end of each life.
        regret: Record how far each total reward falls short of the best expected one.
        curve_points: The most times, after 0, at which the mean curves are recorded.
        progress: Show a progress bar.
        checkpoint: A folder in which finished lives are kept, so that a killed run can resume.

    Returns:
        The measures of each life, mean curves over time, and the settings. See docs/api.md.

    >>> import jaxsurv as js
    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), [100, 300], horizon=50)
    >>> dict(runs.survived.sizes)
    {'budget': 2, 'life': 500}
    """
    recording = trace, tables, regret, curve_points
    study = Study(env, agent, budget, lives, horizon, seed, over, *recording)
    return run(study, progress, checkpoint)


def rerun(runs: xr.Dataset, **changes: Any) -> xr.Dataset:
    """Run a result's study again, with any arguments of `simulate` changed.

    Functions, such as schedules, are not stored: pass the argument that held one again.
    """
    options = {name: changes.pop(name) for name in ("progress", "checkpoint") if name in changes}
    return run(Study.from_json(runs.attrs["settings"], **changes), **options)


def replay(runs: xr.Dataset, life: int, **changes: Any) -> xr.Dataset:
    """Live one life of a result again, with its full trace and its final tables.

    Only the settings still in `runs` are replayed, so select first:
    `replay(runs.sel(agent="STQ", budget=300), life=7)`. `changes` are as for `rerun`.
    """
    changes = {"trace": True, "tables": True} | changes | {"lives": [life]}
    study = Study.from_json(runs.attrs["settings"], **changes)
    kept = {}
    for name, values in study.axes.items():
        by_label = dict(zip(coordinates(values).tolist(), values, strict=True))
        labels = np.atleast_1d(runs[name].values).tolist() if name in runs.coords else by_label
        kept[name] = [by_label[label] for label in labels if label in by_label] or values
    narrowed = {"over": {name: kept[name] for name in study.over}}
    if "agent" in kept:
        narrowed["agent"] = {label: study.agent[label] for label in kept["agent"]}
    if "budget" in kept:
        narrowed["budget"] = kept["budget"]  # type: ignore[assignment]
    again = rerun(runs, **changes | narrowed)
    chosen = [name for name in kept if name not in runs.dims and len(kept[name]) == 1]
    return again.squeeze([*chosen, "life"])
