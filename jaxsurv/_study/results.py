"""Gathers the records of blocks into a labelled dataset."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from jaxsurv._core.labels import coordinates
from jaxsurv._engine.tracing import TracedLife
from jaxsurv._engine.work import Block, Record, Work
from jaxsurv._life.life import Status, blank
from jaxsurv._study.curves import Curves
from jaxsurv._study.study import Study
from jaxsurv.solvers.values import best_return

_OWN_NAMES = re.compile(
    "survived|terminated|survival(_time)?|(initial|final)_budget"
    "|(mean_|sd_)?(budget|total_reward|exploration)|agent|life|time|step"
)


def check_recordable(study: Study, lives: Collection[TracedLife]) -> None:
    """Reject, before any work is done, records that one dataset cannot hold."""
    labelled = any(life.state.ledger.unsafe_actions is not None for life in lives)
    in_use = {"regret": study.regret, "unsafe_actions": labelled}
    records = [life.recorded | (life.row if study.trace else {}) for life in lives]
    recorded = [(name, column.shape) for record in records for name, column in record.items()]
    in_use |= {name: True for name, _ in recorded if not name.startswith("measure_")}
    in_use |= dict.fromkeys(study.over, True) | dict.fromkeys(("state", "action"), study.tables)
    axes: dict[str, int] = {}
    for name, shape in recorded:
        is_taken = _OWN_NAMES.fullmatch(_short(name)) or in_use.get(_short(name))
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

    def add(self, block: Block, record: Record) -> None:
        settings, lives = list(block.settings), slice(block.start, block.stop)
        for name, values in record.items():
            if name != "sums":
                at: Any = (settings, lives, *map(slice, values.shape[2:]))
                self._column(name, values)[at] = values
        measures = tuple(name for name in record if name.startswith("measure_"))
        self._measured |= dict.fromkeys(settings, measures)
        self._curves.add(settings, record["sums"])

    def _column(self, name: str, values: np.ndarray) -> np.ndarray:
        """Return a column with room for these values. Tables differ in size between worlds."""
        # Measures and tables need NaN for the settings that lack them.
        from_a_part = name.startswith(("measure_", "table_"))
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
        pairs = np.array([[s.env.n_states * s.env.n_actions or np.nan] for s in work.settings])
        budgets = np.array([[s.budget.to_numpy()] for s in work.settings])
        ruined = columns["status"] == Status.RUINED
        gained = columns["balance"].astype(float) - columns["drawn"]
        columns["total_reward"] = gained + columns["remainder"]
        per_life = {
            "survived": ~ruined,
            "terminated": columns["status"] == Status.TERMINATED,
            "survival_time": columns["steps"],
            "total_reward": columns["total_reward"],
            "exploration": columns["pairs_tried"] / pairs,
        }
        if study.budget is not None:
            per_life["initial_budget"] = budgets + columns["drawn"]
            balance = per_life["initial_budget"] + columns["total_reward"]
            per_life["final_budget"] = np.where(ruined, np.minimum(balance, 0), balance)
        if study.regret:
            worlds = {id(setting.env): setting.env for setting in work.settings}
            best = {key: best_return(env, study.horizon) for key, env in worlds.items()}
            limits = np.array([[best[id(setting.env)]] for setting in work.settings])
            per_life["regret"] = limits - per_life["total_reward"]
        if "unsafe_actions" in columns:
            per_life["unsafe_actions"] = columns["unsafe_actions"]
        per_life |= {_short(name): x for name, x in columns.items() if name.startswith("measure_")}

        variables = {name: (("life",), values) for name, values in per_life.items()}
        amount = "total_reward" if study.budget is None else "budget"
        curves = self._curves.finished(columns, budgets, pairs, amount)
        variables |= {name: (("time",), values) for name, values in curves.items()}
        variables |= dict(
            self._recorded(name) for name in columns if name[:6] in ("trace_", "table_")
        )
        coords: dict[str, Any] = {name: coordinates(values) for name, values in study.axes.items()}
        coords |= {"life": work.lives, "time": work.times}
        if study.trace:
            coords["step"] = np.arange(1, study.horizon + 1)
        data = {
            name: xr.Variable((*study.axes, *dims), values.reshape(study.shape + values.shape[1:]))
            for name, (dims, values) in variables.items()
        }
        attrs = {name: getattr(study, name) for name in ("horizon", "seed")}
        attrs |= {
            "lives": study.n_lives,
            "backend": ", ".join(sorted(self._backends)),
            "settings": study.to_json(),
        }
        return xr.Dataset(data, coords, attrs)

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


def _short(column: str) -> str:
    return column.removeprefix("measure_")
