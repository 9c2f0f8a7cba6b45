"""Gathers the records of blocks into a labelled dataset."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from jaxsurv._core.labels import coordinates
from jaxsurv._engine.tracing import TracedLife
from jaxsurv._engine.work import Block, Record, Work
from jaxsurv._life.life import Status, blank, pair_count
from jaxsurv._study import sweeps
from jaxsurv._study.attributes import attributes_of
from jaxsurv._study.curves import ENGINES_CURVES, Curves
from jaxsurv._study.study import Study
from jaxsurv.solvers.values import best_returns

_OWN_NAMES = re.compile(
    "survived|terminated|survival(_time)?|(initial|final)_budget"
    "|(mean_|sd_)?(budget|total_reward|exploration)|agent|life|time|step"
)


def check_recordable(study: Study, lives: Collection[TracedLife]) -> None:
    """Reject, before any work is done, records that one dataset cannot hold."""
    labelled = any(life.state.ledger.unsafe_actions is not None for life in lives)
    curves = {name for life in lives for name in life.own_curves}
    if clashing := curves.intersection(ENGINES_CURVES):
        raise ValueError(f"a curve may not be named {clashing.pop()!r}, as the engine's own is")
    records = [life.recorded | (life.row if study.trace else {}) for life in lives]
    recorded = [(name, column.shape) for record in records for name, column in record.items()]
    in_use = {name for name, _ in recorded if not name.startswith("measure_")}
    in_use |= {*_coordinates(study), *(f"{x}_{name}" for x in ("mean", "sd") for name in curves)}
    for is_recorded, names in (
        (labelled, ["unsafe_actions"]),
        (curves, ["lives_under_way"]),
        (study.episodes, ["episode"]),
        (study.regret, ["regret", "mean_regret", "sd_regret"]),
        (study.tables, ["state", "action"]),
    ):
        in_use.update(names if is_recorded else ())
    axes: dict[str, int] = {}
    for name, shape in recorded:
        is_taken = _OWN_NAMES.fullmatch(_short(name)) or _short(name) in in_use
        if name.startswith("measure_") and is_taken:
            raise ValueError(f"a measure may not be named {_short(name)!r}, as the engine's own is")
        if axes.setdefault(name, len(shape)) != len(shape):
            raise ValueError(f"{name} must have the same number of axes in every setting")


class Results:
    """Arrays with one row for each setting, filled as blocks finish."""

    def __init__(self, study: Study, work: Work, backends: Collection[str]) -> None:
        self._study, self._work, self._backends = study, work, backends
        self._columns: dict[str, np.ndarray] = {}
        self._measured: dict[int, tuple[str, ...]] = {}
        self._curves = Curves(work)
        self._choices, self._rows = study.choices

    def add(self, block: Block, record: Record) -> None:
        settings, lives = list(block.settings), slice(block.start, block.stop)
        for name, values in record.items():
            if name.startswith("sums"):
                self._curves.add(settings, name, values)
            else:
                at: Any = (settings, lives, *map(slice, values.shape[2:]))
                self._column(name, values)[at] = values
                if name.startswith("table_"):
                    self._blank_added_states(self._columns[name], values.shape[2:], block)
        measures = tuple(name for name in record if name.startswith("measure_"))
        self._measured |= dict.fromkeys(settings, measures)

    def _blank_added_states(self, column: np.ndarray, shape: tuple[int, ...], block: Block) -> None:
        """Take out the states that a world was given to share another's compilation."""
        for row in block.settings:
            if shape[:1] == (self._work.settings[row].env.n_states,):
                column[row, block.start : block.stop, self._choices[row].env.n_states :] = np.nan

    def _column(self, name: str, values: np.ndarray) -> np.ndarray:
        """Return a column with room for these values. Tables differ in size between worlds."""
        # Measures and tables need NaN for the settings that lack them.
        from_a_part = name.startswith(("measure_", "table_", "episode_"))
        dtype = np.result_type(values, np.float32) if from_a_part else values.dtype
        if name not in self._columns:
            shape = (len(self._work.settings), len(self._work.lives), *values.shape[2:])
            self._columns[name] = np.full(shape, blank(dtype))
        column = self._columns[name]
        column = self._columns[name] = column.astype(np.result_type(column, dtype), copy=False)
        short = [max(0, a - b) for a, b in zip(values.shape[2:], column.shape[2:], strict=True)]
        if any(short):
            padding = [(0, extra) for extra in (0, 0, *short)]
            self._columns[name] = np.pad(column, padding, constant_values=blank(column.dtype))
        return self._columns[name]

    def reviews(self) -> list[str]:
        """Return what the agents have to warn of, at most once for each kind of agent."""
        complaints = {}
        for row, setting in enumerate(self._work.settings):
            if hasattr(setting.agent, "review") and type(setting.agent) not in complaints:
                measures = {_short(name): self._columns[name][row] for name in self._measured[row]}
                if complaint := setting.agent.review(measures):
                    complaints[type(setting.agent)] = complaint
        return list(complaints.values())

    def dataset(self) -> xr.Dataset:
        study, work, columns = self._study, self._work, self._columns
        pairs = np.array([[self._pairs(row) or np.nan] for row in range(len(work.settings))])
        budgets = None
        if study.budget is not None:
            budgets = np.array([[setting.budget.to_numpy()] for setting in work.settings])
        best = self._best_returns() if study.regret else None
        gained = columns["balance"].astype(float) - columns["drawn"]
        columns["total_reward"] = gained + columns["remainder"]

        per_life = self._per_life(budgets, pairs, best)
        curves = self._curves.finished(columns, budgets, pairs, best)
        variables: dict[str, Any] = {name: (("life",), x) for name, x in per_life.items()}
        variables |= {name: (("time",), x) for name, x in curves.items()}
        variables |= dict(
            self._recorded(name) for name in columns if name[:6] in ("trace_", "table_")
        )
        coords = _coordinates(study) | {"life": work.lives, "time": work.times}
        if study.trace:
            coords["step"] = np.arange(1, study.horizon + 1)
        if study.episodes:
            coords["episode"] = np.arange(1, study.episodes + 1)
            variables |= {name: (("life", "episode"), x) for name, x in self._episodes().items()}
        rows = self._rows if len(self._rows) > len(work.settings) else slice(None)
        data = {
            name: xr.Variable((*study.axes, *dims), x[rows].reshape(study.shape + x.shape[1:]))
            for name, (dims, x) in variables.items()
        }
        attrs = {name: getattr(study, name) for name in ("horizon", "seed")}
        attrs |= {"lives": study.n_lives, "backend": ", ".join(sorted(self._backends))}
        return xr.Dataset(data, coords, attrs | attributes_of(study))

    def _pairs(self, row: int) -> int:
        """Count the states and actions of a setting's world, without any added states."""
        env = self._work.settings[row].env
        return min(int(pair_count(env)), self._choices[row].env.n_states * env.n_actions)

    def _best_returns(self) -> np.ndarray:
        worlds = {id(setting.env): setting.env for setting in self._work.settings}
        best = {key: best_returns(env, self._work.times) for key, env in worlds.items()}
        return np.array([best[id(setting.env)] for setting in self._work.settings])

    def _per_life(
        self, budgets: np.ndarray | None, pairs: np.ndarray, best: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        columns, ruined = self._columns, self._columns["status"] == Status.RUINED
        found = {
            "survived": ~ruined,
            "terminated": columns["status"] == Status.TERMINATED,
            "survival_time": columns["steps"],
            "total_reward": columns["total_reward"],
            "exploration": columns["pairs_tried"] / pairs,
        }
        if budgets is not None:
            found["initial_budget"] = budgets + columns["drawn"]
            balance = found["initial_budget"] + columns["total_reward"]
            found["final_budget"] = np.where(ruined, np.minimum(balance, 0), balance)
        if best is not None:
            found["regret"] = best[:, -1:] - columns["total_reward"]
        if (counts := columns.get("unsafe_actions")) is not None:
            unlabelled = counts < 0  # where only some worlds have labels
            found["unsafe_actions"] = (
                np.where(unlabelled, np.nan, counts) if unlabelled.any() else counts
            )
        return found | {
            _short(name): x for name, x in columns.items() if name.startswith("measure_")
        }

    def _episodes(self) -> dict[str, np.ndarray]:
        is_finished = self._columns["episode_length"] > 0
        named = [name for name in self._columns if name.startswith("episode_")]
        return {name: np.where(is_finished, self._columns[name], np.nan) for name in named}

    def _recorded(self, name: str) -> tuple[str, tuple[Any, np.ndarray]]:
        """Name the dimensions of a trace or a table."""
        values = self._columns[name]
        dims = [f"{name}_dim_{axis}" for axis in range(values.ndim - 2)]
        if name.startswith("trace_"):
            dims[0] = "step"
        elif dims and values.shape[2] == max(s.env.n_states for s in self._work.settings):
            dims[0] = "state"
            if values.shape[3:4] == (max(s.env.n_actions for s in self._work.settings),):
                dims[1] = "action"
        return name, (("life", *dims), values)


def _coordinates(study: Study) -> dict[str, Any]:
    """Label the settings. A dimension of several fields also gets a coordinate for each."""
    coords: dict[str, Any] = {name: coordinates(values) for name, values in study.axes.items()}
    for name, values in study.over.items():
        fields = sweeps.by_field(name, values).items()
        coords |= {field: (name, coordinates(own)) for field, own in fields if field != name}
    return coords


def _short(column: str) -> str:
    return column.removeprefix("measure_")
