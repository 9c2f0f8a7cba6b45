import jax
import numpy as np
import optax
import pytest
from scipy.special import expit

import jaxsurv as js
from experiments.benchmarks.scipy_lobisarl import Model
from jaxsurv.safety import LogisticGLM, Observations
from jaxsurv.safety.experience import observations
from jaxsurv.safety.newton import whitener
from tests.helpers import SEEDS

GLM = LogisticGLM(weight_bound=16, offset=60)


def hazard(samples, seed):
    _, start = jax.jit(type(WORLD).reset)(WORLDS[samples], jax.random.key(seed))
    data = observations(start.knowledge)
    oracle = Model(*data, offset=60, bound=16)
    oracle.fit()
    return data, oracle


WORLD = js.envs.HazardGrid().prepare()
WORLDS = {n: js.envs.HazardGrid(initial_samples=n).prepare() for n in (0, 10, 100, 2000)}


@pytest.mark.parametrize("samples", WORLDS)
def test_the_fit_agrees_with_scipy(samples):
    for seed in SEEDS:
        data, oracle = hazard(samples, seed)
        np.testing.assert_allclose(GLM.fit(data), oracle.v, atol=2e-3)


@pytest.mark.parametrize("optimizer", [optax.lbfgs(), optax.adam(0.05)])
def test_the_optimizer_can_be_replaced(optimizer):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 3))
    data = Observations.of(features, rng.random(300) < expit(features @ [1, -2, 0]))
    oracle = Model(*data, offset=0, bound=4)
    oracle.fit()
    weights = LogisticGLM(4, optimizer=optimizer, iterations=1000).fit(data)
    np.testing.assert_allclose(weights, oracle.v, atol=5e-3)


@jax.jit
def all_bounds(data):
    weights = GLM.fit(data)
    ellipsoid = GLM.narrow(data, weights, GLM.prior_interval(data.features))
    everywhere = GLM.profile(data, weights, ellipsoid.lower, lambda lower: lower)
    return ellipsoid, everywhere, GLM.profile(data, weights, ellipsoid.lower, lambda x: x >= 7)


@pytest.mark.parametrize("samples", [10, 100, 2000])
def test_the_bounds_agree_with_a_constrained_solver(samples):
    data, oracle = hazard(samples, seed=samples)
    ellipsoid, everywhere, where_it_matters = all_bounds(data)
    oracle.narrow(10)
    np.testing.assert_allclose(ellipsoid, (oracle.lower, oracle.upper), rtol=3e-4, atol=0.05)
    rows = np.arange(3, 400, 9)
    exact = np.array([oracle.least_score(oracle.x[row], oracle.level()) for row in rows])
    gaps = (np.maximum(exact, oracle.lower[rows]) - everywhere[rows])[np.isfinite(exact)]
    assert len(gaps) > 30
    assert gaps.min() > -0.01
    # Where many labels pin the weights down, the search uses the ball only in part.
    loose = [oracle.least_score(oracle.x[row], oracle.level(), in_ball=False) for row in rows]
    assert np.median(np.maximum(loose, oracle.lower[rows]) - everywhere[rows]) < 0.01
    assert samples > 10 or np.median(gaps) < 0.01
    assert ((where_it_matters >= 7) != (everywhere >= 7)).sum() <= 1


def family(name, rng):
    """Return 100 problems: features, true weights on the edge of the bound, and the offset."""
    weights = rng.normal(size=(100, 5))
    weights *= 6 / np.linalg.norm(weights, axis=1, keepdims=True)
    features = rng.normal(size=(100, 60, 5))
    if name == "one-hot":
        features = np.eye(5)[rng.integers(5, size=(100, 60))]
    if name == "collinear":
        features = 100 * (features[..., :1] + 1e-4 * features)
    return features, weights, 40.0 if name == "all safe" else 0.0


@pytest.mark.slow
@pytest.mark.optimized
@pytest.mark.parametrize("name", ["gaussian", "one-hot", "collinear", "all safe"])
@pytest.mark.parametrize("labelled", [10, 60])
def test_bounds_cover_the_truth_at_their_stated_rate(name, labelled):
    def interval(glm, features, trials, safe):
        return glm.interval(Observations(features, trials, safe), at=features[-8:])

    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        features, weights, offset = family(name, rng)
        scores = offset + np.einsum("lnd,ld->ln", features, weights)
        trials = np.broadcast_to(np.arange(60) < labelled, scores.shape)
        safe = trials & (rng.random(scores.shape) < expit(scores))
        data = map(np.float32, (features, trials, safe))
        lower, upper = jax.vmap(interval, (None, 0, 0, 0))(LogisticGLM(6, offset), *data)
        assert np.isfinite(lower).all()
        missed = ((scores[:, -8:] < lower) | (scores[:, -8:] > upper)).any(axis=1)
        assert missed.mean() <= 0.05


@pytest.mark.parametrize("at", [[1, 0], [0, 1]])
def test_data_that_contradict_the_weight_bound_are_refused(at):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 2))
    data = Observations.of(features, rng.random(2000) < expit(features @ [5, 0]))
    with pytest.raises(ValueError, match="contradict weight_bound"):
        LogisticGLM(weight_bound=1).interval(data, [at])
    assert np.isnan(jax.jit(LogisticGLM.interval)(LogisticGLM(1), data, np.array([at]))).all()
    lower, upper = LogisticGLM(weight_bound=5).interval(data, [at])
    assert lower < 5 * at[0] < upper


def test_bounds_hold_at_a_poor_fit():
    data, oracle = hazard(2000, 0)
    hidden, _ = jax.jit(type(WORLD).reset)(WORLD, jax.random.key(0))
    lower, upper = GLM.narrow(data, np.float32(oracle.v * 0.7), GLM.prior_interval(data.features))
    assert ((lower <= hidden.scores) & (hidden.scores <= upper)).all()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Observations.of([[1.0], [2.0]], [1, -1]), r"labels\[1\] must be 0 or 1"),
        (lambda: Observations.of([[np.nan]], [1]), "features.* must be finite"),
        (lambda: Observations.of([1.0], [1]), r"shape \[N, d\]"),
        (lambda: GLM.interval(Observations.of([[1.0]], [1]), [[1, 2]]), "at must have the shape"),
        (lambda: LogisticGLM(0), "weight_bound must be in"),
        (lambda: LogisticGLM(1, optimizer="adam"), "must be an optax optimizer"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()


@pytest.mark.parametrize("d", [3, 5, 40])
def test_the_whitener_is_the_inverse_of_choleskys_factor(d):
    rows = np.random.default_rng(d).normal(size=(3 * d, d))
    expected = np.linalg.inv(np.linalg.cholesky(rows.T @ rows))
    np.testing.assert_allclose(whitener(np.float32(rows.T @ rows)), expected, atol=1e-5)
