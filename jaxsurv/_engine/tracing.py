"""The code of one life, traced as it is now."""

import functools
import hashlib
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxprs_in_params

from jaxsurv._core.built_in import jit_for
from jaxsurv._engine.fingerprint import fingerprint
from jaxsurv._life.life import Ledger, Life, Setting, Step, advance, begin, reports
from jaxsurv._life.streams import life_key

_MOST_BYTES = 2**31
_INTEGER, _SEED = ShapeDtypeStruct((), np.int32), ShapeDtypeStruct((2,), np.uint32)


def born(setting: Setting, seed: Array, number: Array) -> Life:
    return begin(setting, life_key(seed, number))


def ledger_columns(ledger: Ledger) -> dict[str, Array]:
    """Return what is kept of a life's ledger, by the names in a record."""
    columns = ledger._asdict() | {
        "balance": ledger.balance.value,
        "remainder": ledger.balance.remainder,
    }
    return {
        name: x
        for name, x in columns.items()
        if x is not None and name not in ("budget", "rounding")
    }


def trace_columns(row: Step) -> dict[str, Array]:
    """Return the columns that a trace has, by their names in the results."""
    return {f"trace_{name}": x for name, x in row._asdict().items() if x is not None}


def size_in_bytes(tree: object) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def equations_in(function: ClosedJaxpr | Jaxpr) -> Iterator[JaxprEqn]:
    """Yield a traced function's equations, and those of the functions inside them."""
    for equation in getattr(function, "jaxpr", function).eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations_in(inner)


@dataclass(frozen=True, eq=False)
class TracedLife:
    """The three functions that make a life. Two are equal if they compute the same."""

    setting: Setting  # with shapes in the place of arrays, as in `state`, `row` and `recorded`
    tables: bool
    birth: jax.stages.Traced  # of a setting, the seed and the life's number
    step: jax.stages.Traced  # of a setting, a life and the time
    report: jax.stages.Traced  # of a setting and a life

    @classmethod
    def of(cls, setting: Setting, tables: bool) -> "TracedLife":
        birth = jit_for(setting, born).trace(setting, _SEED, _INTEGER)  # type: ignore[attr-defined]
        if (size := size_in_bytes(life := birth.out_info)) > _MOST_BYTES:
            raise ValueError(
                f"the agent and world of one life take {size:,} bytes, "
                f"and may take at most {_MOST_BYTES:,}"
            )
        step = jit_for(setting, advance).trace(setting, life, _INTEGER)  # type: ignore[attr-defined]
        report = jit_for(setting, reports, static_argnums=2).trace(setting, life, tables)  # type: ignore[attr-defined]
        return cls(setting, tables, birth, step, report)

    @functools.cached_property
    def state(self) -> Life:
        return self.birth.out_info

    @functools.cached_property
    def row(self) -> dict[str, Array]:
        """One step of a trace."""
        return trace_columns(self.step.out_info[1])

    @functools.cached_property
    def recorded(self) -> dict[str, Array]:
        """The measures and tables of the world and the agent."""
        return self.report.out_info

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the code that is the same in every process."""
        texts = [part.lower().as_text() for part in (self.birth, self.step, self.report)]
        return hashlib.sha256("".join(texts).encode()).hexdigest()

    @functools.cached_property
    def _key(self) -> Hashable:
        code = [fingerprint(part.jaxpr) for part in (self.birth, self.step, self.report)]
        return (*code, jax.tree.structure((self.setting, self.state, self.recorded)), self.tables)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TracedLife) and self._key == other._key
