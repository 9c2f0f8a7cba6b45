"""Runs a result's lives again, from the settings that it holds."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from jaxsurv._core.labels import coordinates
from jaxsurv._engine.team import together
from jaxsurv._study import provenance
from jaxsurv._study.attributes import settings_of, study_of
from jaxsurv._study.combining import Part, arguments_in, joined_along, parts_of, put_together
from jaxsurv._study.execution import run, run_alone
from jaxsurv._study.study import Study

Changes = dict[str, Any]

_RECORDING = ("lives", "trace", "tables", "regret", "episodes", "curve_points")


def rerun(runs: xr.Dataset, *, check: bool = True, **changes: Any) -> xr.Dataset:
    """Run a result's study again, with any arguments of `simulate` changed.

    Args:
        runs: A result of `simulate`, or a selection from one: the whole study is run. Of a result
            of `combine`, the settings that it still holds are run.
        check: First live a few of its lives again, and refuse to go on unless its settings give
            them. They do not after `xr.concat`, or once a class has been redefined.
        changes: Functions, such as schedules, are not stored: pass the argument that held one.
            For a result of `combine`, pass worlds and agents as a dict by the labels of its parts.

    Returns:
        A new result.

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), 100, lives=10, horizon=50)
    >>> js.rerun(runs).equals(runs), js.rerun(runs, lives=30).sizes["life"]
    (True, 30)
    """
    with together():
        return _rerun(runs, check, changes, is_part=False)


def _rerun(runs: xr.Dataset, check: bool, changes: Changes, is_part: bool) -> xr.Dataset:
    if dim := joined_along(runs):
        parts = []
        for number, part in enumerate(parts_of(runs)):
            own = _changes_for(part, runs, changes)
            if own.get("checkpoint") is not None:
                own["checkpoint"] = Path(own["checkpoint"], f"part-{number}")
            if dim == "life":
                own["lives"] = part.runs["life"].values.ravel()
            parts.append(Part(_rerun(part.runs, check, own, is_part=True), part.label))
        return _like(runs, parts, dim)
    changes = dict(changes)
    options = {name: changes.pop(name) for name in ("progress", "checkpoint") if name in changes}
    study = study_of(runs, changes)
    origin = provenance.check_for_rerun(runs, study, changes) if check else None
    if is_part:
        return _run_selected(runs, study, changes, lambda study: run(study, **options))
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

    Returns:
        A result without the dimension "life".

    >>> runs = js.simulate(js.envs.SurvivalGrid(), js.agents.STQ(), 100, horizon=50)
    >>> dict(js.replay(runs, life=7).trace_action.sizes)
    {'step': 50}
    """
    if dim := joined_along(runs):
        parts = list(parts_of(runs))
        if dim == "life":
            for part in parts:
                if life in part.runs["life"]:
                    return replay(part.runs, life, **_changes_for(part, runs, changes))
            raise ValueError(f"no part of the result has life {life!r}")
        again = [replay(part.runs, life, **_changes_for(part, runs, changes)) for part in parts]
        return _like(runs, [Part(x, part.label) for x, part in zip(again, parts, strict=True)], dim)
    study = study_of(runs, {"trace": True, "tables": True} | changes | {"lives": [life]})
    provenance.check_for_replay(runs, study, changes)
    return _run_selected(runs, study, {}, run_alone).squeeze("life")


def _run_selected(
    runs: xr.Dataset, study: Study, changes: Changes, runner: Callable[[Study], xr.Dataset]
) -> xr.Dataset:
    """Run the settings that are still in a result, and all those along a changed dimension."""
    kept = provenance.still_in(runs, study)
    for name in kept:
        if name not in ("env", "agent") and ("over" if name in study.over else name) in changes:
            kept[name] = list(range(len(study.axes[name])))
    labels = {name: coordinates(study.axes[name])[at] for name, at in kept.items()}
    again = runner(study.narrowed(kept)).assign_coords(labels)
    return again.squeeze([name for name in kept if name not in runs.dims and len(kept[name]) == 1])


def _changes_for(part: Part, whole: xr.Dataset, changes: Changes) -> Changes:
    """Give a part its own world or agent, where those are passed again by label."""
    settings, own = settings_of(whole), {}
    dim = settings["dim"]
    all_labels = {label for entry in settings["parts"] for label in entry["labels"]}
    labels = part.runs[dim].values.ravel().tolist() if part.label is None else [part.label]
    for name, given in changes.items():
        is_by_label = name in ("env", "agent") and isinstance(given, Mapping)
        if not (
            is_by_label
            and given
            and given.keys() <= all_labels
            and (name == dim or part.label is not None)
        ):
            _check_same_for_all(name, settings)
            own[name] = given
        elif part.label in given:
            own[name] = given[part.label]
        elif given.keys() & set(labels):
            if missing := set(labels) - given.keys():
                raise ValueError(
                    f"{name}= lacks {missing.pop()!r}, which was run with those it has"
                )
            own[name] = {label: given[label] for label in labels}
    return own


def _check_same_for_all(name: str, settings: dict[str, Any]) -> None:
    """Refuse a change that would erase the difference that the labels of a join stand for."""
    dim, studies = settings["dim"], arguments_in(settings)
    meaning = {"life": {"lives"}}.get(dim) or ({dim} if dim in studies[0] else None)
    if meaning is None:
        differing = {
            key for key in studies[0] if any(x.get(key) != studies[0][key] for x in studies)
        }
        # Functions are stored by name only, so they may be all that differs.
        meaning = differing - set(_RECORDING) or {"env", "agent", "budget"}
    if name in meaning:
        raise ValueError(
            f"this result's parts differ along {dim!r}, so {name}= cannot be the same for all. "
            "Pass worlds and agents as a dict by label, and change anything else in each part"
        )


def _like(runs: xr.Dataset, parts: list[Part], dim: str) -> xr.Dataset:
    """Join new parts, with the labels in the order that an earlier result has them."""
    whole = put_together(parts, dim)
    return whole.sel({dim: runs[dim].values if dim in runs.dims else runs[dim].item()})
