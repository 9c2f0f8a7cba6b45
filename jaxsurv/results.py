"""Gathers the records of blocks into a labelled dataset."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from jaxsurv.engine.blocks import Block, Record, Work
from jaxsurv.engine.life import Status, blank
from jaxsurv.engine.program import Program
from jaxsurv.labels import coordinates
from jaxsurv.solvers.values import best_return
from jaxsurv.study import Study

_OWN_NAMES = re.compile(
    "survived|terminated|survival(_time)?|(initial|final)_budget"
    "|(mean_|sd_)?(budget|total_reward|exploration)|agent|life|time|step"
)


def check_recordable(study: Study, programs: Collection[Program]) -> None:
    """Reject, before any work is done, records that one dataset cannot hold."""
    labelled = any(program.slot.life.ledger.unsafe_actions is not None for program in programs)
    in_use = {"regret": study.regret, "unsafe_actions": labelled}
    axes: dict[str, int] = {}
    for name, shape in (
        record for program in programs for record in program.shapes_recorded.items()
    ):
        if _OWN_NAMES.fullmatch(_short(name)) or in_use.get(_short(name)):
            raise ValueError(f"a measure may not be named {_short(name)!r}, as the engine's own is")
        if axes.setdefault(name, len(shape)) != len(shape):
            raise ValueError(f"{name} must have the same number of axes in every setting")


class Results:
    """Arrays with one row for each setting, filled as blocks finish."""

    def __init__(self, study: Study, work: Work) -> None:
        self._study, self._work = study, work
        self._columns: dict[str, np.ndarray] = {}
        self._measured: dict[int, list[str]] = {}
        self._sums_over_living = np.zeros((4, len(work.settings), len(work.times)))

    def add(self, block: Block, record: Record) -> None:
        for name, values in record.items():
            if name != "sums":
                at: Any = (
                    block.setting,
                    slice(block.start, block.stop),
                    *map(slice, values.shape[1:]),
                )
                self._column(name, values)[at] = values
        self._measured[block.setting] = [name for name in record if name.startswith("measure_")]
        self._sums_over_living[:, block.setting] += record["sums"].T

    def _column(self, name: str, values: np.ndarray) -> np.ndarray:
        """Return a column with room for these values. Tables differ in size between worlds."""
        if name not in self._columns:
            dtype = np.result_type(values, np.float32) if "table_" in name else values.dtype
            shape = (len(self._work.settings), len(self._work.lives), *values.shape[1:])
            self._columns[name] = np.full(shape, blank(dtype))
        column = self._columns[name]
        short = [max(0, a - b) for a, b in zip(values.shape[1:], column.shape[2:], strict=True)]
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
        ruined = columns["status"] == Status.RUINED
        per_life = {
            "survived": ~ruined,
            "terminated": columns["status"] == Status.TERMINATED,
            "survival_time": columns["steps"],
            "total_reward": columns["balance"] - columns["opening"],
            "exploration": columns["pairs_tried"] / pairs,
        }
        if study.budget is not None:
            per_life["initial_budget"] = columns["opening"]
            balance = columns["balance"]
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
        variables |= {name: (("time",), values) for name, values in self._curves(pairs).items()}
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
        attrs |= {"lives": study.n_lives, "settings": study.to_json()}
        return xr.Dataset(data, coords, attrs)

    def _sums(self) -> np.ndarray:
        """Add the ended lives to the sums over the living. A ruined life has a budget of 0."""
        columns, shape = self._columns, self._sums_over_living.shape[1:]
        ended = columns["status"] != Status.ALIVE.value
        point = -(-columns["steps"] // self._work.stride)  # the first at which a life has ended
        since = (np.arange(shape[0])[:, None] * shape[1] + point)[ended]
        ruined = (columns["status"][ended] == Status.RUINED.value).astype(float)
        tried = columns["pairs_tried"][ended].astype(float)
        budget = np.where(ruined, 0, columns["balance"][ended].astype(np.float32)).astype(float)
        sums = np.zeros((5, *shape))
        for total, term in zip(sums, (budget, tried, budget**2, tried**2, ruined), strict=True):
            np.add.at(total.reshape(-1), since, term)
        np.cumsum(sums, axis=2, out=sums)
        sums[:4] += self._sums_over_living
        sums[0, :, 0], sums[2, :, 0] = columns["opening"].sum(1), (columns["opening"] ** 2).sum(1)
        return sums

    def _curves(self, pairs: np.ndarray) -> dict[str, np.ndarray]:
        lives = len(self._work.lives)
        means = self._sums()
        means /= lives
        budget, tried, budget_square, tried_square, ruined = means
        amount = "total_reward" if self._study.budget is None else "budget"
        curves = {
            "survival": 1 - ruined,
            f"mean_{amount}": budget,
            f"sd_{amount}": _deviation(budget, budget_square, lives),
            "mean_exploration": tried / pairs,
            "sd_exploration": _deviation(tried, tried_square, lives) / pairs,
        }
        return {name: values.astype(np.float32) for name, values in curves.items()}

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


def _deviation(mean: np.ndarray, mean_square: np.ndarray, count: int) -> np.ndarray:
    variance = mean_square - mean**2
    variance[variance < 1e-13 * mean_square] = 0  # only rounding is left
    return np.sqrt(variance * (count / (count - 1) if count > 1 else np.nan))
