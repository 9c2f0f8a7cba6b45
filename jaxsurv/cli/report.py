"""Runs a study into a folder of results, tables and figures."""

import contextlib
import json
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from jaxsurv import plots
from jaxsurv._core.files import locked
from jaxsurv._engine.checkpoint import discard
from jaxsurv._engine.team import together
from jaxsurv._study import execution
from jaxsurv._study.study import Study
from jaxsurv.analysis.lives import setting_dims
from jaxsurv.analysis.statistics import summarize
from jaxsurv.analysis.storage import export_csv, load, save
from jaxsurv.plots.style import new_figure

_MOST_LINES = 12
_MOST_ROWS = 40


def run_into(out: Path, study: Study, progress: bool) -> str:
    """Run or resume a study, write everything about it, and return a short summary."""
    with together() as team, contextlib.ExitStack() as stack:
        if team.index == 0:
            stack.enter_context(only_writer_to(out))
            _check_folder(out, study)
        team.gather()  # the others leave the folder alone until then
        runs = execution.run(study, progress, out / "checkpoint")
        if team.index > 0:
            return "Done; process 0 writes the results."
        return _write(out, runs)


@contextlib.contextmanager
def only_writer_to(out: Path) -> Iterator[None]:
    """Hold a folder's lock, after waiting for any other run that has it."""
    lock = locked(out)
    try:
        lock.acquire(blocking=False)
    except TimeoutError:
        print(f"jaxsurv: waiting for another run that writes to {out}", file=sys.stderr, flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _write(out: Path, runs: xr.Dataset) -> str:
    save(runs, out / "runs.nc")
    table = summarize(runs)
    export_csv(table, out / "summary.csv")
    export_csv(runs, out / "lives.csv")
    for name, draw in _figures(runs):
        figure = new_figure()
        draw(ax=figure.subplots())
        plots.save_figure(figure, out / name)
    discard(out / "checkpoint")
    means = [name for name in table if name.endswith("_mean")]
    shown = table[[*setting_dims(runs), "survival_rate", *means]].round(3)
    shown = shown.rename(columns=lambda name: name.removesuffix("_mean"))
    return f"{shown.to_string(index=False, max_rows=_MOST_ROWS)}\n\nResults are in {out}"


def _check_folder(out: Path, study: Study) -> None:
    if (out / "runs.nc").exists():
        try:
            earlier = Study.from_json(load(out / "runs.nc").attrs["settings"])
        except ValueError as error:
            raise ValueError(
                f"{out} holds other results: choose another folder ({error})"
            ) from None
        old, new = (json.loads(x.to_json())["arguments"] for x in (earlier, study))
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
