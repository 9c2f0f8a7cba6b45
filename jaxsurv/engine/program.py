"""The compiled functions that start, advance and read a block of lives."""

import functools
import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsurv.engine import life as one
from jaxsurv.engine.lanes import ScalarTiles, Tiles, codegen, tiles_for
from jaxsurv.engine.lanes.values import UnsupportedError
from jaxsurv.engine.layout import largest_looped, layout_for, size_in_bytes
from jaxsurv.engine.life import Life, Setting, Status
from jaxsurv.engine.pacing import Pace
from jaxsurv.engine.spans import Progress, Slot, Span, trace_columns
from jaxsurv.engine.streams import life_key
from jaxsurv.engine.tiled import TiledLoop

_SAMPLE_BYTES = 8
_log = logging.getLogger("jaxsurv")


class Options(NamedTuple):
    trace: bool = False
    tables: bool = False
    wide: bool = False  # step many blocks at once, as suits a GPU
    gpu_kernel: bool = False  # and give each life a thread of one kernel, if its step allows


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
            self.advance = jax.jit(self._advance_blocks, donate_argnums=0)
        else:
            tuning = codegen.compiler_options(self._tiled.one_kernel)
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

        def first_step(setting: Setting, seed: Array, number: Array) -> Any:
            slot = self._step((setting, number), self._newborn(setting, seed, number))
            return slot, self._reports(setting, slot.life)

        code = jax.jit(first_step).lower(self._setting, np.zeros(2, np.uint32), np.int32(0))
        return hashlib.sha256(code.as_text().encode()).hexdigest()

    def _compile(self, function: Callable[..., Any], in_axes: Any, **options: Any) -> Any:
        if self.options.wide:
            return jax.jit(jax.vmap(function, in_axes), **options)
        return jax.jit(function, compiler_options=codegen.compiler_options(False), **options)

    def _newborn(self, setting: Setting, seed: Array, number: Array) -> Slot:
        life = one.begin(setting, life_key(seed, number))
        status = jnp.where(number < 0, jnp.int32(Status.ABSENT.value), life.ledger.status)
        life = life._replace(ledger=life.ledger._replace(status=status))
        if not self.options.trace:
            return Slot(life, None)
        row = jax.eval_shape(one.advance, setting, life, np.int32(0))[1]
        return Slot(life, jax.tree.map(lambda column: jnp.zeros(column.shape, column.dtype), row))

    def _step(self, shared: tuple[Setting, Array], slot: Slot) -> Slot:
        life, row = one.advance(shared[0], slot.life, shared[1], freeze=bool(self.report_shapes))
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
        from jaxsurv.engine.threaded import ThreadedLoop  # slow to import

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


def program_for(setting: Setting, options: Options) -> Program:
    """Return the program for a setting, built once."""
    leaves, structure = jax.tree.flatten(setting)
    shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    return _cached_program(structure, shapes, options, jax.enable_x64.value)


@functools.lru_cache(maxsize=64)
def _cached_program(structure: Any, shapes: Any, options: Options, x64: bool) -> Program:
    return Program(structure.unflatten(jax.ShapeDtypeStruct(*leaf) for leaf in shapes), options)
