"""The front door: settings in, labelled results out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import xarray as xr
from jax import Array

from jaxsurv._core.files import StrPath
from jaxsurv._core.labels import coordinates
from jaxsurv._engine.team import together
from jaxsurv._study import provenance
from jaxsurv._study.execution import run, run_alone
from jaxsurv._study.study import Study
from jaxsurv.protocols import Agent, Environment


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
    backend: str = "auto",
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
        backend: "jax" for plain `vmap` and `lax.scan`; "kernel" for one compiled loop, or an error
            that says why there can be none; "auto" for the kernel wherever it is the faster.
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
    with together():
        study = Study(env, agent, budget, lives, horizon, seed, over, *recording, backend)
        return run(study, progress, checkpoint)


def rerun(runs: xr.Dataset, *, check: bool = True, **changes: Any) -> xr.Dataset:
    """Run a result's study again, with any arguments of `simulate` changed.

    Args:
        runs: A result of one call of `simulate`, or a selection from it.
        check: First live a few of its lives again, and refuse to go on unless its settings give
            them. They do not after `xr.concat`, or once a class has been redefined.
        changes: Functions, such as schedules, are not stored: pass the argument that held one.
    """
    options = {name: changes.pop(name) for name in ("progress", "checkpoint") if name in changes}
    with together():
        study = Study.from_json(provenance.settings_of(runs), **changes)
        origin = provenance.check_for_rerun(runs, study, changes) if check else None
        again = run(study, **options)
    if origin is not None and not changes:
        provenance.warn_of_differences(runs, origin, again)
    return again


def replay(runs: xr.Dataset, life: int, **changes: Any) -> xr.Dataset:
    """Live one life of a result again, with its full trace and its final tables.

    Args:
        runs: Only the settings still in it are replayed, so select first, as in
            `runs.sel(agent="STQ", budget=300)`.
        life: The number of the life. It is refused unless it comes out as it was stored.
        changes: As for `rerun`. The check is made without them.
    """
    arguments = {"trace": True, "tables": True} | changes | {"lives": [life]}
    study = Study.from_json(provenance.settings_of(runs), **arguments)
    provenance.check_for_replay(runs, study, changes)
    kept = provenance.still_in(runs, study)
    labels = {name: coordinates(study.axes[name])[at] for name, at in kept.items()}
    again = run_alone(study.narrowed(kept)).assign_coords(labels)
    chosen = [name for name in kept if name not in runs.dims and len(kept[name]) == 1]
    return again.squeeze([*chosen, "life"])
