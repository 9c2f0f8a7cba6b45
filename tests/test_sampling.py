import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import ndtri

from jaxsurv import sampling
from jaxsurv.agents import epsilon_greedy
from tests.helpers import SEEDS

EXTREMES = np.array([0, 1, 255, 2**31 - 1, 2**31, 2**32 - 256, 2**32 - 2, 2**32 - 1], np.uint32)
SWEEP = np.r_[EXTREMES, np.arange(0, 2**32, 4099)].astype(np.uint32)


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_bits_are_jaxs_own(impl):
    key = jax.random.key(7, impl=impl)
    for shape in [(), (3,), (2, 5)]:
        np.testing.assert_array_equal(
            sampling.bits(key, shape), jax.random.bits(key, shape, "uint32")
        )


def test_normal_is_the_gaussian_quantile_to_float32_accuracy():
    bits = np.r_[np.arange(5000), np.arange(0, 2**31, 4099), 2**31 - 1].astype(np.uint32)
    upper = np.asarray(sampling.normal(bits))
    np.testing.assert_allclose(upper, -ndtri((bits + 0.5) / 2**32), atol=1.5e-6)
    np.testing.assert_array_equal(sampling.normal(~bits), -upper)
    assert 6 < upper.max() < 7


@pytest.mark.parametrize("chance", [0.0, 1e-9, 0.1, 0.5, 1 - 1e-7, 1.0])
def test_extreme_bits_stay_in_range(chance):
    draws = sampling.uniform(EXTREMES)
    heads, rest = sampling.coin(draws, jnp.float32(chance))
    assert np.isfinite(sampling.normal(EXTREMES)).all()
    assert ((draws >= 0) & (draws < 1) & (rest >= 0) & (rest < 1)).all()
    assert chance not in (0, 1) or (heads == bool(chance)).all()
    for count in (1, 2, 3, 4, 7, 20, 1000, 2**20):
        assert sampling.below(rest, count).max() < count


def test_a_coin_leaves_an_independent_uniform():
    heads, rest = map(np.asarray, sampling.coin(sampling.uniform(SWEEP), 0.3))
    assert heads.mean() == pytest.approx(0.3, abs=1e-5)
    for side in (rest[heads], rest[~heads]):
        np.testing.assert_allclose(np.quantile(side, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=1e-4)


@pytest.mark.parametrize("first", [0, 2**31, 2**32 - 2**12])
def test_a_companion_is_uniform_even_given_an_extreme_word(first):
    words = (first + np.arange(2**12)).astype(np.uint32)  # one part in a million
    counts = np.histogram(sampling.uniform(sampling.companion(words)), 8, (0, 1))[0]
    assert np.abs(counts - 2**9).max() <= 4


@given(st.lists(st.sampled_from([0.0, 0.0, 0.1, 1.0, 3.0]), min_size=6, max_size=6).filter(any))
def test_outcomes_follow_their_probabilities_and_never_an_impossible_one(weights):
    chances = np.sort(weights) / sum(weights)
    draw = jax.vmap(sampling.outcome, (0, None))
    drawn = draw(sampling.uniform(SWEEP), jnp.cumsum(jnp.array(chances)))
    shares = np.bincount(drawn, minlength=6) / len(drawn)
    np.testing.assert_allclose(shares, chances, atol=1e-4)
    assert not shares[chances == 0].any()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("values", "epsilon", "expected"),
    [
        ([1, 0, 1, 1], 0.0, [1 / 3, 0, 1 / 3, 1 / 3]),
        ([1, 0, 1, 1], 0.2, [0.8 / 3 + 0.05, 0.05, 0.8 / 3 + 0.05, 0.8 / 3 + 0.05]),
        ([0, 0, 5, 0], 1.0, [0.25] * 4),
        ([-np.inf] * 4, 0.0, [0.25] * 4),
    ],
)
def test_ties_and_random_actions_are_uniform(values, epsilon, expected, seed):
    keys = jax.random.split(jax.random.key(seed), 60_000)
    actions = jax.vmap(epsilon_greedy, (0, None, None))(keys, jnp.array(values, float), epsilon)
    shares, expected = np.bincount(actions, minlength=4) / len(keys), np.array(expected)
    assert (abs(shares - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / len(keys))).all()


@pytest.mark.parametrize(("a", "b"), [(1, 1), (0.05, 0.3), (0.9, 7), (2.5, 400), (1e6, 3e6)])
def test_gamma_and_beta_follow_their_distributions(a, b):
    keys = jax.random.split(jax.random.key(0), 20_000)
    gammas = jax.vmap(lambda key: sampling.gamma(key, jnp.array([a, a])))(keys)
    betas = jax.vmap(lambda key: sampling.beta(key, a, b))(keys)
    levels = np.linspace(0.05, 0.95, 19)
    for draws, exact in ((gammas[:, 1], stats.gamma(a)), (betas, stats.beta(a, b))):
        shares = (np.asarray(draws)[:, None] <= exact.ppf(levels)).mean(axis=0)
        np.testing.assert_allclose(shares, levels, atol=0.015)  # four standard errors
    assert abs(stats.spearmanr(*gammas.T).statistic) < 0.03


def test_an_invalid_shape_gives_nan_and_does_not_loop():
    draws = sampling.gamma(jax.random.key(0), jnp.array([0, -1, np.nan, np.inf, 1e-30, 3e38]))
    np.testing.assert_array_equal(np.isnan(draws), [1, 1, 1, 1, 0, 0])


@pytest.mark.parametrize("shape", [1.0, 1e9])
def test_many_gamma_variates_from_one_key(shape):
    draws = np.asarray(sampling.gamma(jax.random.key(1), jnp.full(20_000, shape)), float)
    assert abs(draws.mean() - shape) < 4 * np.sqrt(shape / 20_000) + 1e-6 * shape
    assert draws.std() == pytest.approx(np.sqrt(shape), rel=0.05)
