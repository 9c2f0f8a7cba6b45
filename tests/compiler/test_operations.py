"""The scalar form of a function has to compute what JAX computes from it as written."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random

from jaxsurv._compiler.gpu import GpuKernel
from jaxsurv._compiler.instructions import UnsupportedError
from jaxsurv._compiler.listing import listing
from jaxsurv._compiler.program import Region
from tests.compiler import harness, interpreter
from tests.helpers import ROOT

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
    masked = jnp.where(row > 0, row, -jnp.inf)
    running += tuple(lax.cumlogsumexp(x) for x in (row * 100, ties, masked, -masked))
    running += (lax.cumlogsumexp(small, 1, reverse=True), lax.cumlogsumexp(table))
    joined = jnp.concatenate([row, row[:2]]), jnp.stack(jnp.split(row, 3), 1), jnp.arange(3) == j
    return table, (*folds, *ranks, *running, *joined)


def arithmetic(table, row, i, j, key):
    x, y = jnp.abs(row[0]) + 0.1, row[1]
    of_x = lax.log, lax.log1p, lax.sqrt, lax.rsqrt, lax.cbrt, lax.exp2, lax.expm1, jnp.square
    of_y = lax.erf, lax.erfc, lax.tanh, lax.logistic, lax.floor, lax.ceil, lax.sign, lax.tan
    mixed = x**y, y**3, jnp.arctan2(x, y), i // 3, i % 5, lax.clz(i)
    bits = lax.population_count(i), ~i ^ (j << 2), jax.nn.softplus(y), jax.nn.relu(y)
    mixed += (lax.asinh(y), lax.asinh(y * 1e30), lax.asinh(y * 1e-20))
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
    a, b = jnp.abs(row[:2]) + 0.5
    counts = (
        random.poisson(key, jnp.array([15.0, 30])),
        jax.vmap(random.poisson)(key[None], a[None]),
    )
    special = jax.scipy.special.beta(a, b), jnp.sinc(row), jnp.log2(a + 1), jnp.polyval(row, a)
    return table, (row[0] % row[1], lax.nextafter(row[0], row[1]), *counts, *special)


def converting(table, row, i, j, key):
    kinds = [bool, "int8", "uint8", "int32", "uint32", "float32"]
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


def sweeping(table, row, i, j, key):
    table = 0.5 * table.at[i, j].set(1.0) + row[:4]
    folds = (
        table.sum(0),
        table.max(1),
        table.argmax(),
        table.cumsum(0),
        table.T @ table,
        table @ row[:4],
    )
    moved = jnp.pad(table, 1), jnp.roll(table, i, 0), jnp.tile(row, 20), table.T.reshape(8, 25)
    large = table.at[jnp.arange(70) * j].add(1.0), table[jnp.arange(90) + i, j]
    return table.at[::-1].add(table), (*folds, *moved, *large, random.normal(key, (9, 9)))


def looping(table, row, i, j, key):
    def halve(carry):
        x, table, turns = carry
        return x / 2, table.at[turns, j].add(table[i, 0]), turns + 1

    def step(carry, x):
        inner = lax.cond(
            x > 0, lambda: lax.fori_loop(0, j, lambda k, y: y + k, carry), lambda: -carry
        )
        return inner + table[0, 0], jnp.stack([inner, x])

    _, changed, turns = lax.while_loop(lambda c: c[0] > 1, halve, (jnp.abs(row[0]) * 20, table, 0))
    swapped = lax.fori_loop(0, j, lambda _, xy: (xy[1] + 1, xy[0]), (changed, table))
    repeated = lax.scan(lambda x, _: (x + table.at[i].add(x)[i, 0], None), 1.0, length=3)[0]
    scans = *lax.scan(step, 0.0, row), *lax.scan(step, 0.0, table[:, 1], reverse=True)
    return swapped[0], (turns, swapped[1], repeated, *scans, random.gamma(key, 0.5 + row[1] ** 2))


def sorting(table, row, i, j, key):
    ties = jnp.round(row).at[j].set(jnp.nan)
    orders = jnp.sort(ties), jnp.argsort(ties), jnp.lexsort((row, row > 0)), jnp.sort(table[:9], 0)
    places = jnp.searchsorted(orders[0], ties), jnp.searchsorted(orders[0], ties, side="right")
    best = lax.top_k(jnp.round(table[:3]) + 0.5, 2)
    return table, (*orders, *places, *best, random.permutation(key, 7))


def idioms(table, row, i, j, key):
    masked = (row > 0) * jnp.log(row), jax.nn.one_hot(row.argmax(), 6) * (1 / jax.nn.relu(row))
    empty = row[:0].max(initial=-3.0), jnp.int32(row[:0]).min(initial=7), row[:0].prod()
    slope = jax.grad(lambda x: lax.cond(i > 0, jnp.sum, jnp.max, jnp.sin(x)))(row)
    counts = jax.vmap(lambda x: lax.while_loop(lambda n: n < x, lambda n: n + 1, 0.0))(row)
    of_small = lax.acos, lax.asin, lax.atan, lax.atanh, lax.cosh, lax.sinh
    return table, (*masked, *empty, slope, counts, *(f(jnp.sin(row[0]) * 0.9) for f in of_small))


def arguments(count):
    rng = np.random.default_rng(0)
    return (
        rng.normal(size=(count, 50, 4)).astype(np.float32),
        rng.normal(size=(count, 6)).astype(np.float32) * 2,
        rng.integers(-60, 60, count, np.int32),  # some out of bounds, on both sides
        rng.integers(-8, 8, count, np.int32),
        rng.integers(0, 2**32, (count, 2), np.uint32),
    )


def on_words(function):
    def wrapped(*given):
        key = random.wrap_key_data(given[-1], impl="threefry2x32")
        return jax.tree.leaves(function(*given[:-1], key))

    return wrapped


def assert_agrees(found, expected):
    for position, pair in enumerate(zip(found, expected, strict=True)):
        scale = np.abs(np.nan_to_num(pair[1], posinf=0, neginf=0)).mean()
        loose = np.asarray(pair[1]).dtype.kind == "f"
        np.testing.assert_allclose(*pair, 2e-5 * loose, 1e-6 * scale * loose, err_msg=position)


ON_ANY_DEVICE = [indexing, writing, branching, reducing, arithmetic, converting, drawing, looping]
ON_ANY_DEVICE += [picking_keys, indexing_a_large_result, choosing_constants, sorting, idioms]


@pytest.mark.parametrize("function", [*ON_ANY_DEVICE, sweeping, remaining])
def test_a_cpu_kernel_agrees_with_vmap(function):
    function, given = on_words(function), arguments(96)
    expected = jax.jit(jax.vmap(function))(*given)
    for found in harness.on_cpu(function, *given, targets=harness.RUNNABLE):
        assert_agrees(found, expected)


@pytest.mark.parametrize("function", ON_ANY_DEVICE)
def test_a_gpu_kernel_agrees_with_vmap(function, monkeypatch):
    threads = 128
    if jax.default_backend() != "gpu":
        interpreter.stand_in_for_the_gpu(monkeypatch)
        threads = 3
    function, given = on_words(function), arguments(threads)
    program, shapes = harness.program_of(function, *given)
    found = harness.run(GpuKernel(program), shapes, given, threads)
    assert_agrees(found, jax.jit(jax.vmap(function))(*given))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: jnp.linalg.cholesky(x[:, None] * x), "the operation cholesky"),
        (lambda x: x.astype("float16") * 2, "numbers of type float16"),
        (lambda x: jax.debug.print("{}", x) or x, "a side effect"),
        (lambda x: random.bits(random.key(x[0].astype(int), impl="rbg")), "type key<rbg>"),
    ],
)
def test_what_has_no_scalar_form_is_named(function, reason):
    with pytest.raises(UnsupportedError, match=reason):
        harness.program_of(function, np.ones((1, 3), np.float32))


@pytest.mark.parametrize("function", [writing, branching])
def test_a_table_is_not_copied_for_a_few_reads_and_writes(function):
    def small_results(*given):
        table, *results = on_words(function)(*given)
        return table[given[2]], results

    program, _ = harness.program_of(small_results, *arguments(1))
    (step,) = (x for x in program.kernel.body if isinstance(x, Region) and x.kind == "all_lanes")
    assert sum(isinstance(x, Region) and x.kind == "loop" for x, _ in step.walk()) == 1


def test_the_example_in_the_docs_is_what_the_compiler_builds():
    def learn(q, state, reward):
        return q.at[state].add(0.5 * (reward - q[state]), mode="clip")[state]

    def operations(text):
        return re.findall(r"^ *v\d+ = ([a-z]+) [^[\n]+$", text, re.MULTILINE)

    program, _ = harness.program_of(learn, np.ones((1, 100), "f4"), np.int32([0]), np.float32([0]))
    step = listing(program.kernel).partition("all_lanes")[2].partition("loop")[2]
    shown = operations((ROOT / "docs/architecture.md").read_text("utf-8"))
    assert operations(step.partition("each_lane")[0]) == shown != []


def test_the_size_of_a_program_does_not_grow_with_its_arrays():
    def size(count):
        rows = np.ones((1, count, 4), np.float32)
        return harness.program_of(lambda x: (jnp.exp(x).cumsum(0), x.argmax()), rows)[0].size

    assert size(10**6) <= size(1000) < 1000


def test_log2_is_exact_at_powers_of_two():
    powers = np.float32(2.0 ** np.arange(32))
    for (found,) in harness.on_cpu(lambda x: [jnp.log2(x)], powers, targets=harness.RUNNABLE):
        np.testing.assert_array_equal(found, np.arange(32))
