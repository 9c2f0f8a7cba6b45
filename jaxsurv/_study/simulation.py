"""The front door: settings in, labelled results out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import xarray as xr
from jax import Array

from jaxsurv._core.files import StrPath
from jaxsurv._engine.team import together
from jaxsurv._study.execution import run
from jaxsurv._study.study import Study
from jaxsurv.protocols import Agent, Environment


def simulate(
    env: Environment | Mapping[Any, Environment] | Sequence[Environment],
    agent: Agent | Mapping[str, Agent],
    budget: float | Sequence[float] | Callable[[Array], Array] | None = None,
    *,
    lives: int | Sequence[int] = 500,
    horizon: int = 5000,
    seed: int = 0,
    over: Mapping[str | tuple[str, ...], Sequence[Any]] | None = None,
    trace: bool = False,
    tables: bool = False,
    regret: bool = False,
    episodes: int = 0,
    curve_points: int = 500,
    backend: str = "auto",
    progress: bool = False,
    checkpoint: StrPath | None = None,
) -> xr.Dataset:
    """Live many independent lives, on every core or GPU.

    A life runs while its budget is above 0, for at most `horizon` steps. It depends only on the
    seed, its number and its settings, and meets the same world noise under every agent.

    Args:
        env: One world; or several, in a list or by label, which adds the dimension "env".
        agent: One agent, or several by label, which adds the dimension "agent".
        budget: The initial budget; a list, which adds the dimension "budget"; a function that
            draws one from a key; or None for lives that cannot be ruined.
        lives: How many lives to live in each setting, or a list of their numbers.
        horizon: The most steps in a life.
        seed: From 0 to 2**64 - 1.
        over: Fields to sweep, such as `{"agent.epsilon": [0, 0.1]}`. Each adds a dimension.
            Agents and worlds that lack a field are run once, and repeated along it. A tuple of
            fields takes a list of chosen combinations, and adds one dimension.
        trace: Record every step of every life.
        tables: Record the agent's and the world's tables at the end of each life.
        regret: Record how far each total reward falls short of the best expected one, and the
            mean of that over time.
        episodes: Record the return, length and unsafe actions of so many episodes of each life.
        curve_points: The most times, after 0, at which the mean curves are recorded.
        backend: "jax" for plain `vmap` and `lax.scan`; "kernel" for one compiled loop, or an error
            that says why there can be none; "auto" for the kernel wherever it is the faster.
        progress: Show a progress bar.
        checkpoint: A folder in which finished lives are kept, so that a killed run can resume.

    Returns:
        The measures of each life, mean curves over time, and the settings.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), [100, 300], horizon=50)
    >>> dict(runs.survived.sizes)
    {'budget': 2, 'life': 500}
    """
    with together():
        study = Study(
            env,
            agent,
            budget,
            lives=lives,
            horizon=horizon,
            seed=seed,
            over=over,
            trace=trace,
            tables=tables,
            regret=regret,
            episodes=episodes,
            curve_points=curve_points,
            backend=backend,
        )
        return run(study, progress, checkpoint)
