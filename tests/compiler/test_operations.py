"""The scalar form of a step has to compute what JAX computes from the step as written."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random

from jaxsurv._compiler import ArrayTiles, ScalarStep, ScalarTiles, codegen, mosaic, tiles_for
from jaxsurv._compiler.values import read_at
from jaxsurv._engine import scheduler
from tests.helpers import one_thread_after_another

CONSTANT = np.arange(600.0, dtype=np.float32).reshape(200, 3)


def indexing(table, row, i, j, key):
    small = row.reshape(2, 3)
    reads = table[i], table[i, j], table[i, 1:], table[jnp.array([i, 3]), j], row[j], small[:, j]
    fills = jnp.take(row, j), table.at[i, j].get(mode="fill", fill_value=7.0)
    slices = lax.dynamic_slice(table, (i, j), (2, 2)), jnp.asarray(CONSTANT)[i, j]
    reads += (table.reshape(10, 20)[j], table[i, :2])
    return table, (*reads, *fills, *slices, table.reshape(-1)[i], row[::-2], small.T, row[j, None])


def writing(table, row, i, j, key):
    table = table.at[i, j].set(1.0).at[i].add(row[:4]).at[j, 1:3].multiply(2.0)
    between = table[i, 2]
    table = table.at[jnp.array([i, i, j]), 0].add(row[:3]).at[j, j].max(0.5).at[i, 0].min(0.0)
    table = lax.dynamic_update_slice(table, row.reshape(2, 3), (i, j))
    return table, (between, table[j], row.at[j].set(9.0), row.at[jnp.array([j, 0])].add(1.0))


def branching(table, row, i, j, key):
    table = table.at[0, 0].add(1.0)
    table = jnp.where(row[0] > 0, table.at[i, 0].set(5.0), table.at[j].add(1.0))
    table = lax.cond(row[1] > 0, lambda: table.at[i, j].add(2.0), lambda: table)
    return table, (lax.switch(j, [jnp.sin, jnp.cos, jnp.abs], row), table[i])


def reducing(table, row, i, j, key):
    small, ties = row.reshape(2, 3), jnp.round(row).at[j].set(jnp.nan)
    folds = small.sum(0), small.max(1), small.min(), row.prod(), (row > 0).any(), (row > 0).all()
    ranks = ties.argmax(), ties.argmin(), jnp.round(small).argmax(0), (row > 0).argmax()
    running = small.cumsum(1), lax.cummax(row), row @ row, jax.nn.softmax(row), row.mean()
    joined = jnp.concatenate([row, row[:2]]), jnp.stack(jnp.split(row, 3), 1), jnp.arange(3) == j
    return table, (*folds, *ranks, *running, *joined)


def arithmetic(table, row, i, j, key):
    x, y = jnp.abs(row[0]) + 0.1, row[1]
    of_x = lax.log, lax.log1p, lax.sqrt, lax.rsqrt, lax.cbrt, lax.exp2, lax.expm1, jnp.square
    of_y = lax.erf, lax.erfc, lax.tanh, lax.logistic, lax.floor, lax.ceil, lax.sign, lax.tan
    mixed = x**y, y**3, jnp.arctan2(x, y), i // 3, i % 5, lax.clz(i)
    bits = lax.population_count(i), ~i ^ (j << 2), jax.nn.softplus(y), jax.nn.relu(y)
    return table, (*(f(x) for f in of_x), *(f(y) for f in of_y), *mixed, *bits)


def drawing(table, row, i, j, key):
    a, b, c = random.split(key, 3)
    plain = random.uniform(a, (2,)), random.normal(b), random.bernoulli(c, 0.3)
    whole = random.randint(a, (), 0, 7), random.categorical(b, row), random.bits(c, (2,), "uint8")
    return table, (*plain, *whole, random.exponential(random.fold_in(key, i)))


def picking_keys(table, row, i, j, key):
    keys = random.split(key, 3)
    return table, (random.uniform(keys[j]), random.uniform(jnp.where(i > 0, key, keys[0])))


def indexing_a_large_result(table, row, i, j, key):
    return table, (jnp.zeros(200).at[i].set(1.0)[i], jnp.concatenate([row] * 30)[i])


def remaining(table, row, i, j, key):
    return table, (row[0] % row[1], lax.nextafter(row[0], row[1]))


def converting(table, row, i, j, key):
    kinds = [bool, "int8", "uint8", "int32", "uint32", "float16", "float32"]
    casts = [jnp.abs(j).astype(old).astype(new) for old in kinds for new in kinds]
    word, odd = i.astype("uint32"), row[0] / jnp.round(row[1]) * jnp.round(row[2])
    shifts = lax.shift_left(j, i), lax.shift_right_arithmetic(j, i), word >> j.astype("uint32")
    parts = lax.div(i, j), lax.rem(i, j), lax.div(word, word & 3), word < 7, jnp.maximum(word, 9)
    edges = jnp.isfinite(odd), jnp.maximum(odd, 0), odd != odd, odd < 1, jnp.sign(odd), -i, ~(i > j)
    rounded = lax.round(row[0]), jnp.round(j / 2), row[0].astype("int32"), row[0] ** -2
    casts += [x.astype(kind) for x in (odd, row[0] * 300, row[1] * 3e9) for kind in kinds[1:5]]
    return table, (
        *casts,
        (jnp.abs(row[0]) + 0.5) ** j,
        *shifts,
        *parts,
        *edges,
        *rounded,
        jnp.sign(j),
        j.astype("float32"),
    )


def choosing_constants(table, row, i, j, key):
    return table, (jnp.where(i > 0, CONSTANT.T, -CONSTANT.T)[j, i],)


def sorting(table, row, i, j, key):
    return table, (jnp.sort(row),)


def sweeping(table, row, i, j, key):
    return table * 2, ()


def lives(seed, count):
    rng = np.random.default_rng(seed)
    return {
        "table": rng.normal(size=(count, 50, 4)).astype(np.float32),
        "row": rng.normal(size=(count, 6)).astype(np.float32),
        "i": rng.integers(-60, 60, count, np.int32),  # some out of bounds, on both sides
        "j": rng.integers(-8, 8, count, np.int32),
        "words": rng.integers(0, 2**32, (count, 2), np.uint32),
    }


class Trial:
    """Steps every second life of a pool, and holds the result against `vmap`'s."""

    def __init__(self, function, lanes):
        def step(scale, life):
            key = random.wrap_key_data(life["words"], impl="threefry2x32")
            table, results = function(life["table"], life["row"] * scale, life["i"], life["j"], key)
            return life | {"table": table, "results": results}

        self.step, self.reference = step, jax.jit(jax.vmap(step, (None, 0)))
        self.scale, self.slots = np.float32(2), np.arange(1, 2 * lanes, 2, dtype=np.uint32)
        self.pool = jax.eval_shape(self.reference, self.scale, lives(0, 2 * lanes))
        self.life = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), self.pool)

    def check(self, run):
        blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), self.pool)
        for seed in range(10):
            pool = blank | lives(seed, 2 * len(self.slots))
            trees = pool, run(pool, self.scale, self.slots), self.reference(self.scale, pool)
            for before, got, expected in zip(*map(jax.tree.leaves, trees), strict=True):
                np.testing.assert_allclose(got[1::2], expected[1::2], rtol=2e-5, atol=1e-6)
                np.testing.assert_array_equal(got[::2], before[::2])


@pytest.mark.parametrize(
    ("function", "kind", "one_kernel"),
    [
        *[(f, ScalarTiles, True) for f in (indexing, writing, branching, reducing, arithmetic)],
        *[(f, ScalarTiles, True) for f in (drawing, remaining)],
        (writing, ScalarTiles, False),
        (branching, ScalarTiles, False),
        (picking_keys, ScalarTiles, True),
        (indexing_a_large_result, ArrayTiles, False),
        (choosing_constants, ArrayTiles, False),
        (sorting, ArrayTiles, False),
        (sweeping, ArrayTiles, False),
    ],
)
def test_tiles_agree_with_vmap(function, kind, one_kernel):
    trial = Trial(function, lanes=16)
    tiles = tiles_for(trial.step, trial.scale, trial.life, one_kernel)
    assert isinstance(tiles, kind)

    def run(pool, scale, slots):
        return tiles.store(pool, tiles.step(scale, tiles.load(pool, slots), slots), slots)

    run = codegen.as_one_kernel(run) if one_kernel else run
    with jax.default_device(jax.devices("cpu")[0]):
        trial.check(jax.jit(run, compiler_options=codegen.compiler_options(one_kernel)))


@pytest.mark.parametrize(
    "function",
    [indexing, writing, branching, reducing, arithmetic, converting, drawing, picking_keys],
)
def test_gpu_threads_agree_with_vmap(function):
    trial = Trial(function, lanes=mosaic.GROUP)
    step = ScalarStep(trial.step, trial.scale, trial.life)

    def one(thread, given, pool):
        scale, slot = given[0], read_at(given[1], thread[None])
        life = [step.load(i, buffer, slot) for i, buffer in enumerate(pool)]
        life = step.in_place(life, [[scale]], slot)
        return [step.store(i, buffer, slot, life[i]) for i, buffer in enumerate(pool)]

    def run(for_each_thread, pool, scale, slots):
        leaves = jax.tree.leaves(pool)
        flat = for_each_thread(one, len(slots), (scale, slots), [x.ravel() for x in leaves])
        return [new.reshape(old.shape) for old, new in zip(leaves, flat, strict=True)]

    kernel = jax.jit(functools.partial(run, mosaic.for_each_thread))
    if scheduler.has_gpu_kernel(jax.devices()[0]):
        trial.check(kernel)
    else:  # run what each thread does, and see that it can be lowered
        trial.check(jax.jit(functools.partial(run, one_thread_after_another)))
        code = kernel.trace(trial.pool, trial.scale, trial.slots).lower(
            lowering_platforms=("cuda",)
        )
        assert "mosaic_gpu" in code.as_text()
