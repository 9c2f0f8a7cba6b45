"""Tables of the suite's results."""

from typing import Any

import pandas as pd
import xarray as xr

from jaxsurv._core import checks
from jaxsurv.analysis.estimates import estimate_across
from jaxsurv.analysis.lives import as_table, by_setting
from jaxsurv.suite.running import Entrant, Families, run

MEASURES = {"survived": "survival", "share": "share"}


def score(agent: Entrant, families: Families = None, **size: Any) -> pd.DataFrame:
    """Run an agent and the baselines on the suite, and compare it with the best of them.

    Args:
        agent: An agent, or a function that returns one for a family's name and "tight" or "easy".
        families: Names of `FAMILIES` or `OPTIONAL_FAMILIES`. By default, all of `FAMILIES`.
        size: `worlds`, `lives`, `seed` and `progress`, as for `run`.

    Returns:
        The table of `against_best`.

    >>> table = js.suite.score(js.agents.Random(), "Gaussian bandits")  # doctest: +SKIP
    """
    return against_best(run({"yours": agent}, families, **size), "yours")


def against_best(runs: xr.Dataset, agent: str) -> pd.DataFrame:
    """Compare an agent with the best baseline of each family and budget.

    The best is chosen in hindsight for each measure on its own, which favours the baselines.

    Args:
        runs: From `run`.
        agent: Its label.

    Returns:
        A row for each family, budget and `measure`, which is survival or the share of the limit.
        It has the agent's `value`, the `rival` and its `rival_value`, and their paired
        `difference` with a 95% interval across worlds.

    >>> runs = js.suite.run({"mine": js.agents.Random()}, "Gaussian bandits")  # doctest: +SKIP
    >>> table = js.suite.against_best(runs, "mine")  # doctest: +SKIP
    """
    checks.one_of("agent", agent, checked_runs(runs).agent.values)
    rivals = runs.agent.values[runs.is_baseline & (runs.agent != agent)]
    if not len(rivals):
        raise ValueError("runs has no baseline to compare with: run it with with_baselines=True")
    tables = []
    for name, measure in MEASURES.items():
        values = runs[name].astype(float)
        own, others = values.sel(agent=agent, drop=True), values.sel(agent=rivals)
        best = others.isel(agent=others.mean(["env", "life"]).argmax("agent"))
        means = {
            "measure": measure,
            "value": own.mean(["env", "life"]).values.ravel(),
            "rival": best.agent.values.ravel(),
            "rival_value": best.mean(["env", "life"]).values.ravel(),
        }
        table = _estimates(own - best.drop_vars("agent")).rename(columns={"mean": "difference"})
        gap = table.columns[-3:]
        tables.append(table.drop(columns=gap).assign(**means).join(table[gap]))
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def leaderboard(runs: xr.Dataset) -> pd.DataFrame:
    """Rank the agents by their share of the limit, over all families and budgets alike.

    Args:
        runs: From `run`, or a selection from it.

    Returns:
        A row for each agent, with its `survival` and `share`, and 95% intervals across worlds.

    >>> agents = {"Sum": js.agents.EmpiricalSum(), "random": js.agents.Random()}
    >>> runs = js.suite.run(agents, "Gaussian bandits", worlds=2, with_baselines=False)
    >>> js.suite.leaderboard(runs).agent.tolist()
    ['Sum', 'random']
    """
    table = pd.DataFrame({"agent": checked_runs(runs).agent.values})
    for name, measure in MEASURES.items():
        means = runs[name].mean([dim for dim in ("family", "budget") if dim in runs.dims])
        found = _estimates(means)
        table[[measure, f"{measure}_low", f"{measure}_high"]] = found[["mean", "low", "high"]]
    return table.sort_values("share", ascending=False, ignore_index=True)


def checked_runs(runs: xr.Dataset) -> xr.Dataset:
    is_of_suite = isinstance(runs, xr.Dataset) and {"share", "is_baseline"} <= set(runs)
    if not (is_of_suite and {"agent", "env", "life"} <= set(runs.dims)):
        raise TypeError("runs must be from js.suite.run, with its dimensions agent, env and life")
    return runs


def _estimates(values: xr.DataArray) -> pd.DataFrame:
    """Return the mean of some values, with its interval across worlds, for each other label."""
    values = values.transpose(..., "env", "life")
    runs = xr.Dataset({"survived": values.notnull(), "values": values})
    columns = by_setting(runs.isel(env=0, drop=True)).assign(estimate_across(runs, "values", "env"))
    return as_table(columns, [str(dim) for dim in values.dims[:-2]])
