"""Worlds whose step is a random JAX program, to hold every fast path against plain JAX.

Floats are kept to small multiples of a quarter, so that no order of adding can change a result.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random

import jaxsurv as js

DTYPES = ["bool", "int8", "uint8", "int16", "int32", "uint32", "float32", "float32"]
NARROW = ["bfloat16", "float16"]
SMALL = [(), (), (1,), (2,), (3,), (4,), (5,), (2, 2), (2, 3), (8,), (9,)]
# On both sides of each size at which the compiler changes its method.
LARGE = [
    (5,),
    (8,),
    (9,),
    (13,),
    (64,),
    (65,),
    (16, 4),
    (22, 3),
    (21, 8),
    (19, 9),
    (27, 3, 2),
    (700,),
]
OPERATIONS = 10


@js.pytree
class RandomWorld:
    """Its state is some small arrays, two tables, and every value that its last step worked out."""

    shared: jax.Array
    seed: int
    n_states: int = 1
    n_actions: int = 3

    @classmethod
    def of(cls, seed):
        rng = np.random.default_rng(seed)
        return cls(rng.integers(-9, 9, LARGE[rng.integers(len(LARGE))], np.int32), seed)

    def reset(self, key):
        rng, keys = Choices(self.seed), iter(random.split(key, 8))
        state = {
            "small": [filled(next(keys), rng.among(SMALL), rng.dtype()) for _ in range(4)],
            "tables": [filled(next(keys), rng.among(LARGE), rng.dtype()) for _ in range(2)],
        }
        shapes = jax.eval_shape(lambda: self.step(key, state, jnp.int32(0))[0]["results"])
        return state | {"results": [jnp.zeros(x.shape, x.dtype) for x in shapes]}, js.Start(0)

    def step(self, key, state, action):
        program = Program(self.seed, key, [*state["small"], action], state["tables"], self.shared)
        results = [program.extend() for _ in range(OPERATIONS)]
        small = [program.like(x) for x in state["small"]]
        return {"small": small, "tables": program.tables, "results": results}, js.Outcome(0, 0)

    def tables(self, state):
        return {f"{kind}_{i}": x for kind in state for i, x in enumerate(state[kind])}


def filled(key, shape, dtype):
    whole = random.randint(key, shape, -12, 13, jnp.int32)
    return cast(whole / 4 if is_float(dtype) else whole, dtype)


def is_float(dtype):
    return jnp.issubdtype(dtype, jnp.floating)


def cast(x, dtype):
    """Convert, through a range in which floats of any width are exact."""
    if is_float(dtype):
        x = jnp.round(jnp.clip(x.astype("float32"), -6, 6) * 4) / 4
    return x.astype(dtype)


class Choices:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        wide = ["int64", "uint64", "float64"] * jax.config.jax_enable_x64
        self.dtypes = DTYPES + wide + NARROW * (seed % 8 == 3)

    def among(self, options):
        return options[self.rng.integers(len(options))]

    def dtype(self, kinds="biufV"):
        return self.among([x for x in self.dtypes if jnp.dtype(x).kind in kinds])


class Program(Choices):
    """Makes the same choices each time that it is traced."""

    def __init__(self, seed, key, values, tables, shared):
        super().__init__(seed)
        self.key, self.values, self.tables, self.shared = key, values, list(tables), shared

    def extend(self):
        kinds = [self.arithmetic, self.convert, self.read, self.read, self.write, self.write_table]
        kinds += [self.loop, self.sweep]
        result = self.among([*kinds, self.reduce, self.dot, self.branch, self.draw, self.move])()
        self.values.append(cast(result, result.dtype))
        return result

    def value(self):
        return self.among(self.values)

    def shaped(self, shape, dtype):
        cells = self.value().ravel()
        size = int(np.prod(shape))
        return cast(jnp.concatenate([cells] * -(-size // cells.size))[:size].reshape(shape), dtype)

    def like(self, x):
        return self.shaped(x.shape, x.dtype)

    def vector(self):
        return self.shaped((self.among([1, 2, 3, 7]),), self.dtype())

    def index(self, length, shape=()):
        """An index of any type: near either end of an axis, on both sides of it, or far off."""
        near = self.shaped(shape, "int32") % 7 - 3 + self.among([0, 3, length, -length])
        dtypes = [x for x in self.dtypes if x[0] in "iu" and np.iinfo(x).max > length]
        dtype = self.among(dtypes)
        far = 2**32 if dtype.endswith("64") and self.among([True, False]) else 0
        return self.among([near, near, near, near * 2**29]).astype(dtype) + far

    def indices(self, x, repeated):
        first = self.index(x.shape[0], (self.among([2, 3]),) if repeated else ())
        rest = [
            self.among([self.index(n), self.index(n), slice(0, 2), slice(None)])
            for n in x.shape[1:]
        ]
        return first, *rest[: self.rng.integers(len(rest) * repeated, len(rest) + 1)]

    def arithmetic(self):
        x = self.value()
        y = self.shaped(self.among([x.shape, ()]), x.dtype)
        options = [jnp.add, jnp.multiply, jnp.maximum, jnp.minimum, jnp.less, jnp.equal]
        if x.dtype != bool:
            options += [jnp.subtract, lambda x, y: jnp.sign(x) * jnp.abs(-y), jnp.greater_equal]
        if jnp.issubdtype(x.dtype, jnp.integer):
            options += [
                jnp.floor_divide,
                jnp.remainder,
                jnp.left_shift,
                jnp.right_shift,
                jnp.bitwise_xor,
            ]
        return self.among(options)(x, y)

    def convert(self):
        x = self.value()
        if x.dtype == "float32":  # beyond the range of any integer, infinite, and NaN
            return self.among([x * 300, x * 2.0**31, x / jnp.round(x)]).astype(self.dtype("biu"))
        return cast(x, self.dtype())

    def read(self):
        constant = jnp.asarray(np.arange(self.among([6, 161])))
        x = self.among([*self.tables, self.shared, constant, jnp.atleast_1d(self.value())])
        if self.among([True, False, False]):
            dtype = self.index(max(x.shape)).dtype
            corner = [self.index(n).astype(dtype) for n in x.shape]
            return lax.dynamic_slice(x, corner, [min(n, self.among([1, 2, 3])) for n in x.shape])
        at = x.at[self.indices(x, self.among([True, False]))]
        return self.among(
            [at.get, lambda: at.get(mode="clip"), lambda: at.get(mode="fill", fill_value=1)]
        )()

    def written(self, x):
        if self.among([True, False, False, False]):
            dtype = self.index(max(x.shape)).dtype
            block = self.shaped([min(n, self.among([1, 2])) for n in x.shape], x.dtype)
            return lax.dynamic_update_slice(
                x, block, [self.index(n).astype(dtype) for n in x.shape]
            )
        how = self.among(["set", "set", "max", "min", *["add"] * (x.dtype not in (bool, *NARROW))])
        at = self.indices(
            x, how != "set" and self.among([True, False])
        )  # a `set` twice is undefined
        new = self.like(jax.eval_shape(lambda: x[at]))
        return getattr(x.at[at], how)(new, mode=self.among([None, "drop", "clip"]))

    def write(self):
        return self.written(jnp.atleast_1d(self.value()))

    def write_table(self):
        which = self.among([0, 1])
        table = self.tables[which] = self.written(self.tables[which])
        return table[self.indices(table, False)]

    def reduce(self):
        x = self.among([jnp.atleast_1d(self.value()), self.vector()])
        options = [jnp.sum, jnp.max, jnp.min, jnp.any, jnp.all, jnp.argmax, jnp.argmin, jnp.cumsum]
        return self.among(options)(x, axis=self.among([0, -1]))

    def dot(self):
        x = self.vector()
        return x @ self.shaped(x.shape, self.among([x.dtype, x.dtype, self.dtype("bi")]))

    def branch(self):
        which, x, holds = self.among([0, 1]), self.value(), self.shaped((), bool)
        table = self.tables[which]
        branches = [lambda: (self.written(table), self.like(x)), lambda: (table, x)]
        self.tables[which], result = self.among(
            [
                lambda: lax.cond(holds, *branches),
                lambda: lax.switch(
                    self.index(3).astype("int32"), [*branches, lambda: branches[0]()]
                ),
                lambda: (jnp.where(holds, self.written(table), self.written(table)), x),
            ]
        )()
        return result

    def loop(self):
        which, first, turns = self.among([0, 1]), self.value(), self.shaped((), "int32") % 4
        seed = int(self.rng.integers(2**30))

        def turn(i, carry):
            inner = Program(seed, self.key, [*self.values, i, carry[1]], self.tables, self.shared)
            inner.dtypes = self.dtypes
            inner.tables[which] = carry[0]
            inner.extend()
            return inner.written(inner.tables[which]), inner.like(first)

        bound = self.among([turns, np.int32(2)])
        self.tables[which], result = lax.fori_loop(
            np.int32(0), bound, turn, (self.tables[which], first)
        )
        return result

    def sweep(self):
        """Use all of a table."""
        which = self.among([0, 1])
        table, x = self.tables[which], self.shaped((), self.tables[which].dtype)
        options = [
            lambda: jnp.maximum(table, x),
            lambda: jnp.where(table > x, table[::-1], x),
            lambda: jnp.roll(table, self.index(3).astype("int32"), 0),
            lambda: table.at[jnp.arange(70) * self.shaped((), "int32")].max(x),
            lambda: jnp.where(self.shaped((), bool), table, jnp.minimum(table, x)),
        ]
        self.tables[which] = self.among(options)()
        options = [jnp.max, jnp.argmin, lambda x, axis: jnp.cumsum(x > 0, axis)[-1]]
        return self.among(options)(self.among([table, self.tables[which]]), axis=0).ravel()[:9]

    def draw(self):
        key = random.split(random.fold_in(self.key, self.shaped((), "uint32")), 3)[self.index(3)]
        shape = self.among([(), (2,)])
        options = [
            lambda: random.bits(key, shape, self.dtype("u")),
            lambda: random.uniform(key, shape, "float32"),
            lambda: random.randint(key, shape, -3, 90, "int32"),
            lambda: random.bernoulli(key, np.float32(0.3), shape),
            lambda: js.sampling.bits(key, shape),
        ]
        return self.among(options)()

    def move(self):
        x = jnp.atleast_1d(self.value())[:4]
        options = [
            lambda: x.T,
            lambda: x[::-1],
            lambda: jnp.stack([x, self.like(x)], -1)[0],
            x.ravel,
        ]
        return self.among(options)()
