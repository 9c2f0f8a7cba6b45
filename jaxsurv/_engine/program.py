"""The compiled functions that start, advance and read a block of lives."""

import functools
import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv._compiler import ArrayTiles, ScalarTiles, Tiles, codegen, tiles_for
from jaxsurv._compiler.values import UnsupportedError
from jaxsurv._core.built_in import jit_for, standard_promotion
from jaxsurv._core.threefry import GENERATOR
from jaxsurv._engine.fingerprint import fingerprint
from jaxsurv._engine.jax_options import JaxOptions
from jaxsurv._engine.layout import largest_looped, layout_for, size_in_bytes
from jaxsurv._engine.pacing import Pace
from jaxsurv._engine.spans import Progress, Slot, Span, trace_columns
from jaxsurv._engine.tiled import TiledLoop
from jaxsurv._life import life as one
from jaxsurv._life.life import Life, Setting, Status
from jaxsurv._life.streams import life_key

_SAMPLE_BYTES = 16
# XLA would skip rounding to bfloat16 wherever it fuses, so results would depend on the batching.
_EXACT = {"xla_allow_excess_precision": False}
_log = logging.getLogger("jaxsurv")


class Options(NamedTuple):
    trace: bool = False
    tables: bool = False
    wide: bool = False  # step many blocks at once, as suits a GPU
    gpu_kernel: bool = False  # and give each life a thread of one kernel, if its step allows
    debugging: bool = False  # run the step as it is written, and hold ended lives still


class Program:
    """Serves every setting that has the same structure and shapes, at any horizon and size."""

    def __init__(self, setting: Setting, options: Options) -> None:
        self.options = options
        self._setting = setting
        self.slot = jax.eval_shape(self._newborn, setting, np.zeros(2, np.uint32), np.int32(0))
        self.report_shapes = jax.eval_shape(self._reports, setting, self.slot.life)
        shared = (setting, jax.ShapeDtypeStruct((), np.int32))
        step = jax.jit(self._step)  # to be traced only once
        looped = largest_looped(step.trace(shared, self.slot).jaxpr.jaxpr)
        tiles: Tiles = ArrayTiles(self._step)
        if not options.debugging:
            tiles = tiles_for(step, shared, self.slot, one_kernel=not options.wide)
        self.scalar = isinstance(tiles, ScalarTiles)
        self.life_bytes = size_in_bytes(self.slot)
        self.layout = layout_for(self.life_bytes, looped, self.scalar, options.wide, options.trace)
        self.paces: dict[int, Pace] = defaultdict(Pace)  # by the number of blocks stepped at once
        self._tiled = TiledLoop(
            tiles,
            self.layout,
            one_kernel=self.scalar and not options.wide,
            gathers=not (options.wide or options.trace),
        )
        self._threaded = self._gpu_kernel(tiles) if options.gpu_kernel else None
        self.empty = jax.jit(self._empty, static_argnums=0)
        self.begin = self._compile(self._begin, in_axes=(0, 0, None, 0, None), donate_argnums=0)
        if options.wide:
            self.advance = jax.jit(self._advance_blocks, donate_argnums=0, compiler_options=_EXACT)
        else:
            tuning = codegen.compiler_options(self._tiled.one_kernel) | _EXACT
            self.advance = jax.jit(self._tiled.advance, donate_argnums=0, compiler_options=tuning)
        self.report = self._compile(jax.vmap(self._reports, (None, 0)), in_axes=0)

    @property
    def block_bytes(self) -> int:
        """What a block takes on a GPU, which samples each life at each point."""
        records = self.layout.points * (_SAMPLE_BYTES + size_in_bytes(self.slot.last))
        return self.layout.capacity * (self.life_bytes + records) + size_in_bytes(self._setting)

    @property
    def pads_cheaply(self) -> bool:
        """Whether blocks that hold no lives cost next to nothing."""
        return self._threaded is not None and not self.options.trace

    @property
    def shapes_recorded(self) -> dict[str, tuple[int, ...]]:
        """The shapes of what the world and the agent add to the results of one life."""
        recorded = self.report_shapes | trace_columns(self.slot.last)
        return {name: record.shape for name, record in recorded.items()}

    @functools.cached_property
    def digest(self) -> str:
        """A hash of what the program computes, users' functions included."""
        code = _traced_first_step(self._setting, self.options.tables).lower()
        return hashlib.sha256(code.as_text().encode()).hexdigest()

    def _compile(self, function: Callable[..., Any], in_axes: Any, **options: Any) -> Any:
        if self.options.wide:
            return jax.jit(jax.vmap(function, in_axes), compiler_options=_EXACT, **options)
        tuning = codegen.compiler_options(False) | _EXACT
        return jax.jit(function, compiler_options=tuning, **options)

    def _newborn(self, setting: Setting, seed: Array, number: Array) -> Slot:
        life = one.begin(setting, life_key(seed, number))
        status = jnp.where(number < 0, jnp.int32(Status.ABSENT.value), life.ledger.status)
        life = life._replace(ledger=life.ledger._replace(status=status))
        if not self.options.trace:
            return Slot(life, None)
        row = jax.eval_shape(lambda: one.advance(setting, life, jnp.int32(0)))[1]
        return Slot(life, jax.tree.map(lambda column: jnp.zeros(column.shape, column.dtype), row))

    def _step(self, shared: tuple[Setting, Array], slot: Slot) -> Slot:
        freeze = bool(self.report_shapes) or self.options.debugging
        life, row = one.advance(shared[0], slot.life, shared[1], freeze)
        return Slot(life, row if self.options.trace else None)

    def _reports(self, setting: Setting, life: Life) -> dict[str, Array]:
        return one.reports(setting, life, self.options.tables)

    def _empty(self, leading: tuple[int, ...]) -> Slot:
        return jax.tree.map(lambda leaf: jnp.zeros(leading + leaf.shape, leaf.dtype), self.slot)

    def _begin(
        self, pool: Slot, setting: Setting, seed: Array, numbers: Array, tiles: tuple[Any, Any]
    ) -> tuple[Slot, Array]:
        """Fill a range of tiles with the lives of these numbers; -1 stands for none."""
        lanes = self.layout.lanes

        def fill(tile: Array, pool: Slot) -> Slot:
            own = lax.dynamic_slice_in_dim(numbers, tile * lanes, lanes)
            born = jax.vmap(self._newborn, (None, None, 0))(setting, seed, own)
            put = functools.partial(
                lax.dynamic_update_slice_in_dim, start_index=tile * lanes, axis=0
            )
            return jax.tree.map(put, pool, born)

        pool = lax.fori_loop(*tiles, fill, pool)
        return pool, pool.life.ledger.status

    def _gpu_kernel(self, tiles: Tiles) -> Callable[..., tuple[Slot, Progress]] | None:
        """Return the loop with a GPU thread for each life, if the step allows one."""
        if not isinstance(tiles, ScalarTiles):
            return None
        from jaxsurv._engine.threaded import ThreadedLoop  # slow to import

        advance = ThreadedLoop(tiles.form, self.layout).advance
        pools = _repeated((1, self.layout.capacity), self.slot)
        settings = _repeated((1,), self._setting)
        try:
            jax.eval_shape(advance, pools, settings, Span(*np.arange(3, dtype=np.int32)))
        except UnsupportedError as reason:
            _log.info("this step runs as several kernels, because of: %s", reason)
            return None
        return advance

    def _advance_blocks(
        self, pools: Slot, settings: Setting, used: Array, span: Span
    ) -> tuple[Slot, Progress]:
        if self._threaded:
            return self._threaded(pools, settings, span)
        return jax.vmap(self._tiled.advance, (0, 0, None, None))(pools, settings, used, span)


def _repeated(leading: tuple[int, ...], tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leading + leaf.shape, leaf.dtype), tree)


def programs_for(settings: Sequence[Setting], options: Options) -> list[Program]:
    """Return each setting's program. One is built anew only if it would compute something else."""

    @functools.cache
    def program(form: _Form) -> Program:
        with jax.disable_jit(False):
            traced = _traced_first_step(form.setting, options.tables)
            # The names of measures and tables are in the structure of the result.
            code = fingerprint(traced.jaxpr), jax.tree.structure(traced.out_info)
            return _cached_program(form, options, code, JaxOptions.current())

    return [program(_Form.of(setting)) for setting in settings]


class _Form(NamedTuple):
    """A setting without its numbers."""

    structure: Any
    shapes: tuple[Any, ...]

    @classmethod
    def of(cls, setting: Setting) -> "_Form":
        leaves, structure = jax.tree.flatten(setting)
        return cls(structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))

    @property
    def setting(self) -> Setting:
        return self.structure.unflatten(jax.ShapeDtypeStruct(*leaf) for leaf in self.shapes)


@functools.lru_cache(maxsize=64)
@standard_promotion()
def _cached_program(form: _Form, options: Options, *rest_of_key: Hashable) -> Program:
    return Program(form.setting, options)


def _traced_first_step(setting: Setting, tables: bool) -> jax.stages.Traced:
    """Trace all the code that a life runs, as that code is now."""
    function = jit_for(setting, _first_step, static_argnums=3)
    return function.trace(setting, np.zeros(2, np.uint32), np.int32(0), tables)  # type: ignore[attr-defined]


def _first_step(setting: Setting, words: Array, time: Array, tables: bool) -> Any:
    key = jax.random.wrap_key_data(words, impl=GENERATOR)
    life, row = one.advance(setting, one.begin(setting, key), time)
    return jax.tree.leaves((life, row)), one.reports(setting, life, tables)
