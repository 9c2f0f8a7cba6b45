"""The code of one life, traced as it is now."""

import functools
import hashlib
import itertools
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

import jax
import numpy as np
from jax import Array, ShapeDtypeStruct
from jax.extend.core import ClosedJaxpr, Literal, Var
from jax.stages import Traced
from jax.tree_util import PyTreeDef

from jaxsurv._compiler.walker import equations_in
from jaxsurv._core.built_in import is_built_in
from jaxsurv._engine.fingerprint import digest_of, fingerprint
from jaxsurv._engine.jax_options import JaxOptions
from jaxsurv._life.life import Ledger, Life, Setting, Step, advance, begin, curves, reports
from jaxsurv._life.streams import life_key

Form = tuple[PyTreeDef, tuple[tuple[tuple[int, ...], np.dtype], ...]]  # a setting, less its numbers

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
    columns = {}
    for path, column in jax.tree.leaves_with_path(row):
        name = re.sub(r"\W", "_", jax.tree_util.keystr(path, simple=True, separator="_"))
        if f"trace_{name}" in columns:
            raise ValueError(f"two parts of the observation are both trace_{name}: rename one")
        columns[f"trace_{name}"] = column
    return columns


def size_in_bytes(tree: object) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def size_of(variable: Var) -> int:
    return variable.aval.size  # type: ignore[attr-defined]


def _constants_in(function: ClosedJaxpr) -> Iterator[object]:
    """Yield the arrays that a function closes over, which JAX 0.12 leaves out of its text."""
    yield from function.consts
    atoms = [atom for equation in equations_in(function) for atom in equation.invars]
    yield from (x.val for x in (*atoms, *function.jaxpr.outvars) if isinstance(x, Literal))


@dataclass(frozen=True, eq=False)
class TracedLife:
    """The functions that make a life. Two are equal if they compute the same."""

    setting: Setting  # with shapes in the place of arrays, as in `state`, `row` and `recorded`
    tables: bool
    birth: Traced  # of a setting, the seed and the life's number
    step: Traced  # of a setting, a life and the time
    report: Traced  # of a setting and a life
    curves: Traced  # likewise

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
    def own_curves(self) -> list[str]:
        """The names of the world's and the agent's curves, in the order of their leaves."""
        return sorted(self.curves.out_info)

    @functools.cached_property
    def primitives(self) -> set[str]:
        """The names of those that the step uses."""
        return {equation.primitive.name for equation in equations_in(self.step.jaxpr)}

    @functools.cached_property
    def multiplications(self) -> int:
        """How many there are in the step's products of matrices."""
        products = [x for x in equations_in(self.step.jaxpr) if x.primitive.name == "dot_general"]
        return sum(
            size_of(x.outvars[0]) * x.invars[0].aval.shape[axis]  # type: ignore[attr-defined]
            for x in products
            for axis in x.params["dimension_numbers"][0][0]
        )

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the code that is the same in every process."""
        texts = []
        for part in (self.birth, self.step, self.report, self.curves):
            texts += [part.lower().as_text(), *map(digest_of, _constants_in(part.jaxpr))]
        return hashlib.sha256("".join(texts).encode()).hexdigest()

    @functools.cached_property
    def _key(self) -> Hashable:
        code = [
            fingerprint(part.jaxpr) for part in (self.birth, self.step, self.report, self.curves)
        ]
        structure = jax.tree.structure((self.setting, self.state, self.recorded))
        return (*code, structure, self.tables, *self.own_curves)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TracedLife) and self._key == other._key


def form_of(setting: Setting) -> Form:
    leaves, structure = jax.tree.flatten(setting)
    return structure, tuple([(leaf.shape, leaf.dtype) for leaf in leaves])


def traced(setting: Setting, tables: bool, options: JaxOptions) -> TracedLife:
    """Trace a setting's code. A user's is traced at each call, as it may have changed."""
    trace = _traced_once if is_built_in(setting) else _trace
    return trace(form_of(setting), tables, options, _since_clearing.eval_shape().shape)


def _trace(form: Form, tables: bool, *rest_of_key: Hashable) -> TracedLife:
    setting = form[0].unflatten(ShapeDtypeStruct(*leaf) for leaf in form[1])

    def anew(function: Callable[..., object], *arguments: object, **fixed: bool) -> Traced:
        return jax.jit(functools.partial(function, **fixed)).trace(setting, *arguments)

    birth = anew(born, _SEED, _INTEGER)
    if (size := size_in_bytes(life := birth.out_info)) > _MOST_BYTES:
        raise ValueError(
            f"the agent and world of one life take {size:,} bytes, "
            f"and may take at most {_MOST_BYTES:,}"
        )
    step, report = anew(advance, life, _INTEGER), anew(reports, life, tables=tables)
    return TracedLife(setting, tables, birth, step, report, anew(curves, life))


_traced_once = functools.lru_cache(maxsize=64)(_trace)
_clearings = itertools.count()


@jax.jit
def _since_clearing() -> np.ndarray:
    """Has another shape after each `jax.clear_caches()`, which so reaches our cache too."""
    return np.zeros(next(_clearings))
