"""Runs a study into a folder of results, tables and figures."""

import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import xarray as xr

from jaxsurv import execution, plots
from jaxsurv.analysis.lives import setting_dims
from jaxsurv.analysis.statistics import summarize
from jaxsurv.analysis.storage import export_csv, load, save
from jaxsurv.engine.checkpoint import discard
from jaxsurv.plots.style import new_figure
from jaxsurv.study import Study

_MOST_LINES = 12
_MOST_ROWS = 40


def run_into(out: Path, study: Study, progress: bool) -> str:
    """Run or resume a study, write everything about it, and return a short summary."""
    _check_folder(out, study)
    runs = execution.run(study, progress, out / "checkpoint")
    if jax.process_index() > 0:
        return "Done; process 0 writes the results."
    save(runs, out / "runs.nc")
    discard(out / "checkpoint")
    table = summarize(runs)
    export_csv(table, out / "summary.csv")
    export_csv(runs, out / "lives.csv")
    for name, draw in _figures(runs):
        figure = new_figure()
        draw(ax=figure.subplots())
        plots.save_figure(figure, out / name)
    means = [name for name in table if name.endswith("_mean")]
    shown = table[[*setting_dims(runs), "survival_rate", *means]].round(3)
    shown = shown.rename(columns=lambda name: name.removesuffix("_mean"))
    return f"{shown.to_string(index=False, max_rows=_MOST_ROWS)}\n\nResults are in {out}"


def _check_folder(out: Path, study: Study) -> None:
    if (out / "runs.nc").exists():
        settings = load(out / "runs.nc").attrs["settings"], study.to_json()
        old, new = (json.loads(text)["arguments"] for text in settings)
        if changed := [name for name in old if old[name] != new[name]]:
            raise ValueError(
                f"{out} holds the results of a different experiment (it differs in "
                f"{', '.join(changed)}): choose another folder, or delete that one"
            )
    elif taken := [name for name in ("summary.csv", "lives.csv") if (out / name).exists()]:
        raise ValueError(f"{out / taken[0]} is from an unknown experiment: choose another folder")


def _figures(runs: xr.Dataset) -> Iterator[tuple[str, Callable[..., Any]]]:
    """Yield the figures that would be readable for a result of this shape."""
    sizes = {dim: runs.sizes[dim] for dim in setting_dims(runs)}
    count, mortal = math.prod(sizes.values()), "final_budget" in runs
    amount = "final_budget" if mortal else "total_reward"
    if count <= _MOST_LINES:
        yield "over_time", partial(plots.mean_curve, runs, amount.removeprefix("final_"))
        if mortal:
            yield "survival_curves", partial(plots.survival_curves, runs)
    x = max(sizes, key=lambda dim: (dim != "agent" and sizes[dim] > 1, sizes[dim]), default=None)
    for name in [amount, *["survived"] * mortal, *["unsafe_actions"] * ("unsafe_actions" in runs)]:
        if x and count / sizes[x] <= _MOST_LINES:
            yield name, partial(plots.measure, runs, name, x)
        elif sum(size > 1 for size in sizes.values()) == 2:
            yield name, partial(plots.heat_map, runs, name)
