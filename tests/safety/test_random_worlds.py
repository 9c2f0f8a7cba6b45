"""Bounds hold over the whole range of the stated limits, against true scores in float64."""

import contextlib

import jax
import numpy as np
import pytest
from scipy.special import expit

import jaxsurv as js
from experiments.benchmarks.scipy_lobisarl import Model
from jaxsurv.safety import LogisticGLM, Observations

ROWS, FAILURE = 12, 1e-6


class Oracle(Model):
    def level(self):
        return super().level() + np.log(0.05 / FAILURE)


def problem(rng, d):
    """Return features, weights, a bound and an offset, often with scores near 0."""
    bound, offset = 10 ** rng.uniform(-2, 6), rng.choice([0, 1, -1]) * 10 ** rng.uniform(0, 6)
    weights = rng.normal(size=d)
    weights *= bound * rng.choice([1, 0.9, 0.01]) / np.linalg.norm(weights)
    features = rng.normal(size=(ROWS, d)) * 10 ** rng.uniform(-3, 3, rng.choice([1, d]))
    if rng.random() < 0.3:
        features = features[:, :1] + features * 10 ** rng.uniform(-6, -1)
    if rng.random() < 0.3:
        features = np.round(features)
    near = rng.random(ROWS) < rng.choice([0, 0.3, 1])
    wanted = rng.normal(size=ROWS) * rng.choice([1, 5, 30])
    steps = (wanted - offset - features @ weights) / (weights @ weights)
    return features + near[:, None] * steps[:, None] * weights, weights, bound, offset


@jax.jit
@jax.vmap
def intervals(bound, offset, features, trials, successes):
    data = Observations(features, trials, successes)
    return LogisticGLM(bound, offset, FAILURE).interval(data, features)


@pytest.mark.slow
@pytest.mark.optimized
@pytest.mark.seeds(2)
@pytest.mark.parametrize("d", [1, 2, 6])
def test_no_bound_of_the_model_passes_the_true_score(d, seed):
    """One in a million may fail by chance, so any failure here is one of rounding."""
    rng = np.random.default_rng([seed, d])
    problems = zip(*(problem(rng, d) for _ in range(1500)), strict=True)
    features, weights, bounds, offsets = map(np.array, problems)
    scores = offsets[:, None] + np.einsum("pnd,pd->pn", features, weights)
    shares = rng.dirichlet(np.full(ROWS, 0.5), len(scores))
    trials = rng.multinomial(
        (10 ** rng.uniform(0, 7.5, len(scores))).clip(0, 1e7).astype(int), shares
    )
    given = bounds, offsets, features, trials, rng.binomial(trials, expit(scores))
    lower, upper = np.array(intervals(*map(np.float32, given)), float)
    assert not np.flatnonzero(~((lower <= scores) & (scores <= upper)).all(axis=1)).tolist()
    widths = []  # over those of the same ellipsoid in float64, with no allowance for rounding
    sizes = np.abs(offsets) + bounds * np.linalg.norm(features, axis=-1).max(axis=1)
    for i in np.flatnonzero(sizes < 1e4)[:100]:  # larger scores are allowed wider bounds
        oracle = Oracle(features[i], trials[i], given[-1][i], offsets[i], bounds[i])
        with contextlib.suppress(ValueError), np.errstate(all="ignore"):
            oracle.fit()
            oracle.narrow(10)
            widths.append((upper - lower)[i].sum() / (oracle.upper - oracle.lower).sum())
    assert np.nanmedian(widths) < 1.02


def one_state(rows, weights, bound, offset, samples):
    """Each row is an action. The first is safe and pays nothing, and the less safe pay more."""
    rewards = -np.argsort(np.argsort(rows @ weights)) * (np.arange(len(rows)) > 0) % len(rows)
    fields = {"offset": offset, "episode_length": 2, "initial_samples": samples}
    transitions = np.ones((1, len(rows), 1))
    return js.envs.SafetyWorld(transitions, [rewards], [rows], weights, bound, 0, **fields)


def check_shield(world, seed=0):
    runs = js.simulate(world, js.agents.Shield(), lives=40, horizon=4, seed=seed, tables=True)
    scores = world.offset + world.features @ world.weights
    held = ((runs.table_lower <= scores) & (scores <= runs.table_upper)).all(["state", "action"])
    assert held.mean() >= 0.95
    assert (runs.unsafe_actions > 0).mean() <= 0.1


@pytest.mark.seeds(12)
def test_shield_is_safe_in_a_random_world(seed):
    rng = np.random.default_rng(seed)
    rows, weights, bound, offset = problem(rng, 2)
    rows[0], offset = 0, max(abs(offset), 20)
    check_shield(one_state(rows, weights, bound, offset, int(10 ** rng.uniform(0, 5))), seed)


@pytest.mark.parametrize(
    ("rows", "weights", "bound", "samples"),
    [
        ([[0, 0], [-1, -3], [1, -3], [-2, 2], [0, 1]], [1000, 20], 1101, 2000),
        ([[0, 0], [-3, -1], [-1, 2], [0, -3], [-1, 1]], [100, -30], 115, 100_000),
    ],
)
def test_shield_is_safe_in_a_steep_world(rows, weights, bound, samples):
    padded = np.vstack([rows, np.zeros((ROWS - len(rows), 2))])  # to share a compilation
    check_shield(one_state(padded, np.array(weights), bound, 20, samples))
