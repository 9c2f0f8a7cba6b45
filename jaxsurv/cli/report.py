"""Runs a study into a folder of results, tables and figures."""

import contextlib
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import xarray as xr

from jaxsurv import plots
from jaxsurv._core.files import StrPath, locked
from jaxsurv._engine.checkpoint import discard
from jaxsurv._engine.team import together
from jaxsurv._study import execution
from jaxsurv._study.attributes import described, settings_of, study_of
from jaxsurv._study.study import Study
from jaxsurv.analysis.lives import setting_dims
from jaxsurv.analysis.statistics import summarize
from jaxsurv.analysis.storage import export_csv, load, save
from jaxsurv.cli.experiment import read_experiment
from jaxsurv.cli.user_code import digest_of_files, imported
from jaxsurv.plots.style import new_figure

_MOST_LINES = 12
_MOST_ROWS = 40
_IMPORTED = "imported_code"


def run_experiment(
    path: StrPath,
    out: StrPath = "results",
    *,
    imports: Sequence[StrPath | ModuleType] = (),
    progress: bool = False,
) -> xr.Dataset:
    """Run or resume the study in an experiment file, as `jaxsurv run` does.

    Args:
        path: The TOML file. Besides our types it may name any `@pytree` class that is defined.
        out: The folder for the results, tables and figures.
        imports: Python files, modules or their names. Their classes and functions become types.
        progress: Show a progress bar.

    Returns:
        The result, which is also saved as runs.nc.

    >>> from pathlib import Path
    >>> _ = Path("study.toml").write_text('lives = 10\\n[agent]\\ntype = "QLearning"')
    >>> js.run_experiment("study.toml", out="results").sizes["life"]
    10
    """
    with together():
        sources = [imports] if isinstance(imports, str | os.PathLike | ModuleType) else imports
        modules = [imported(source) for source in sources]
        study = read_experiment(Path(path).expanduser(), modules)
        code = digest_of_files(modules) if modules else ""
        return run_into(Path(out).expanduser(), study, progress, code)


def run_into(out: Path, study: Study, progress: bool, code: str = "") -> xr.Dataset:
    """Run or resume a study, and write everything about it. `code` is a hash of imported files."""
    with together() as team, contextlib.ExitStack() as stack:
        if team.index == 0:
            stack.enter_context(only_writer_to(out))
            _check_folder(out, study, code)
        team.gather()  # the others leave the folder alone until then
        runs = execution.run(study, progress, out / "checkpoint")
        runs.attrs |= {_IMPORTED: code} if code else {}
        if team.index == 0:
            _write(out, runs)
        return runs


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


def _write(out: Path, runs: xr.Dataset) -> None:
    save(runs, out / "runs.nc")
    export_csv(summarize(runs), out / "summary.csv")
    if runs.sizes.get("env", 0) > 1:
        export_csv(summarize(runs, across="env"), out / "summary_across_worlds.csv")
    export_csv(runs, out / "lives.csv")
    for name, draw in _figures(runs):
        figure = new_figure()
        draw(ax=figure.subplots())
        plots.save_figure(figure, out / name)
    discard(out / "checkpoint")


def overview(runs: xr.Dataset) -> str:
    """Return the rate of survival and the mean of each measure, in columns."""
    table = summarize(runs)
    means = [name for name in table if name.endswith("_mean")]
    shown = table[[*setting_dims(runs), "survival_rate", *means]].round(3)
    shown = shown.rename(columns=lambda name: name.removesuffix("_mean"))
    return shown.to_string(index=False, max_rows=_MOST_ROWS)


def _check_folder(out: Path, study: Study, code: str) -> None:
    if (out / "runs.nc").exists():
        new = described(study)
        try:
            earlier = load(out / "runs.nc")
            old = settings_of(earlier)["arguments"]
            old = old if old == new else described(study_of(earlier, {}))  # with any new fields
        except (ValueError, KeyError) as error:
            raise ValueError(
                f"{out} holds other results: choose another folder ({error})"
            ) from None
        changed = [name for name in old if old[name] != new[name]]
        if earlier.attrs.get(_IMPORTED, "") != code:
            changed.append("the imported code")
        if changed:
            raise ValueError(
                f"{out} holds the results of a different experiment (it differs in "
                f"{', '.join(changed)}): choose another folder, or delete that one"
            )
    elif taken := [name for name in ("summary.csv", "lives.csv") if (out / name).exists()]:
        raise ValueError(f"{out / taken[0]} is from an unknown experiment: choose another folder")


def _figures(runs: xr.Dataset) -> Iterator[tuple[str, Callable[..., Any]]]:
    """Yield the figures that would be readable for a result of this shape."""
    across = "env" if runs.sizes.get("env", 0) > 1 else None
    sizes = {dim: runs.sizes[dim] for dim in setting_dims(runs) if dim != across}
    count, mortal = math.prod(sizes.values()), "final_budget" in runs
    amount, can_fail = (
        "final_budget" if mortal else "total_reward",
        mortal or not runs["survived"].all(),
    )
    if count <= _MOST_LINES:
        curve = partial(plots.mean_curve, runs, across=across)
        yield "over_time", partial(curve, amount.removeprefix("final_"))
        if "mean_regret" in runs:
            yield "regret", partial(curve, "regret")
        if can_fail:
            yield "survival_curves", partial(plots.survival_curves, runs, across=across)
        if "episode" in runs.dims:
            yield "by_episode", partial(plots.episode_curve, runs, across=across)
        if across:
            yield "performance_profile", partial(plots.performance_profile, runs, amount)
    x = max(sizes, key=lambda dim: (dim != "agent" and sizes[dim] > 1, sizes[dim]), default=None)
    for name in [
        amount,
        *["survived"] * can_fail,
        *["unsafe_actions"] * ("unsafe_actions" in runs),
    ]:
        if x and count / sizes[x] <= _MOST_LINES:
            yield name, partial(plots.measure, runs, name, x, across=across)
        elif across and not x:
            yield name, partial(plots.measure, runs, name, across)
        elif not across and sum(size > 1 for size in sizes.values()) == 2:
            yield name, partial(plots.heat_map, runs, name)
