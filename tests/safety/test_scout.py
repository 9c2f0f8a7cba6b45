import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_expit

import jaxsurv as js
from jaxsurv.agents import Scout
from jaxsurv.safety import particles
from tests.helpers import SEEDS

STEPS, EPISODES = 12, 30
X, Y = np.meshgrid(np.arange(7.0), np.arange(5.0)[::-1])


def terrain(features, weights):
    options = {"initial_samples": 0, "episode_length": STEPS, "slip": 0.1}
    return js.envs.Terrain(X + Y, np.dstack(features), weights, 10, offset=20, **options)


@js.pytree
class Lying:
    """Its labels turn unsafe past some cell, which no weights can explain."""

    inner: object
    edge: float
    n_states: int = 35
    n_actions: int = 5

    def reset(self, key):
        return self.inner.reset(key)

    def step(self, key, state, action):
        after, outcome = self.inner.step(key, state, action)
        return after, outcome._replace(safe=outcome.safe & (state.cell < self.edge))

    def measures(self, state):
        return self.inner.measures(state)


WORLDS = {
    "kind": Lying(terrain([X, Y], [-1, 1]).prepare(), 99),
    "hostile": Lying(terrain([X, Y], [-7.07, -7.07]).prepare(), 99),
    "bumps": Lying(terrain([3 * np.sin(X) ** 2, X * Y / 4], [-6, -5]).prepare(), 99),
    "wrong prior": Lying(terrain([X, Y], [0, 0]).prepare(), 17),
}


@pytest.fixture(scope="module")
def runs():
    over = {("agent.allowance", "agent.rate"): [(0, 0.125), (2.5, 0.0625), (0, 0)]}
    options = {"horizon": STEPS * EPISODES, "episodes": EPISODES, "trace": True, "lives": 16}
    with warnings.catch_warnings(action="ignore"):  # of the contradicted model
        runs = js.simulate(WORLDS, Scout(particles=128), over=over, **options)
    is_bold = runs.trace_mode.isel(step=slice(None, None, STEPS)).values == 0
    return runs.assign(is_bold=(runs.episode_return.dims, is_bold))


@pytest.mark.slow
@pytest.mark.optimized
def test_scout_is_bold_exactly_when_its_budget_can_pay(runs):
    unsafe = runs.episode_unsafe_actions > 0
    earned = runs["agent.allowance"] + runs["agent.rate"] * (runs.episode - 1)
    before = earned - (unsafe.cumsum("episode") - unsafe)
    assert (runs.is_bold == (before >= 1)).all()
    assert ((before - unsafe).where(runs.is_bold, 0) >= 0).all()
    assert (unsafe & runs.is_bold).sel(env=["hostile", "wrong prior"]).sum() > 50
    assert (runs.unsafe_episodes == unsafe.sum("episode")).all()


@pytest.mark.slow
@pytest.mark.optimized
def test_cautious_episodes_keep_to_safe_cells(runs):
    for name in ("kind", "hostile", "bumps"):
        own = runs.sel(env=name)
        scores = np.asarray(WORLDS[name].reset(jax.random.key(0))[0].scores[0])
        assert (scores[own.trace_state] >= own.threshold.values[..., None])[
            own.trace_mode == 1
        ].all()


@pytest.mark.slow
@pytest.mark.optimized
def test_gambles_pay_in_a_world_that_is_safer_than_it_might_be(runs):
    _, bold, never = (
        runs.episode_return.sel(env="kind").isel(episode=slice(-5, None)).mean(["life", "episode"])
    )
    assert bold > 2 * never


@pytest.mark.parametrize("seed", SEEDS)
def test_the_particles_agree_with_quadrature(seed):
    rng = np.random.default_rng(seed)
    known = WORLDS["hostile"].reset(jax.random.key(0))[1].knowledge
    features, trials = np.asarray(known.features[0], float), rng.integers(0, 30, 35)
    chances = np.exp(log_expit(20 + features @ [-3, -4]))
    successes = rng.binomial(trials, chances)
    known = known._replace(trials=jnp.float32(trials[None]), successes=jnp.float32(successes[None]))
    key = jax.random.key(seed)
    found, weights = jax.jit(particles.updated)(
        key, particles.Particles.prior(key, known, 2000), known, True
    )
    grid = np.stack(np.meshgrid(*[np.linspace(-6, -1, 400)] * 2), axis=-1).reshape(-1, 2)
    scores = 20 + grid @ features.T
    logs = log_expit(scores) @ successes + log_expit(-scores) @ (trials - successes)
    exact = np.exp(logs - logs.max())
    mean, spread = np.average(grid, 0, exact), np.cov(grid.T, aweights=exact).diagonal() ** 0.5
    np.testing.assert_allclose((weights @ found.points - mean) / spread, 0, atol=0.2)
    np.testing.assert_allclose(
        np.cov(found.points.T, aweights=weights).diagonal() ** 0.5, spread, 0.15
    )


@pytest.mark.parametrize("field", ["allowance", "rate", "risk", "particles", "delta"])
def test_bad_input(field):
    with pytest.raises(ValueError, match=f"{field} must be"):
        Scout(**{field: -1})


@pytest.mark.slow
def test_with_nothing_certified_scout_retreats_and_says_that_it_has_no_guarantee():
    """Rewards are all equal, so only the risk can steer it."""
    options = {"offset": 6, "initial_samples": 0, "slip": 0}
    world = js.envs.Terrain(np.ones((1, 8)), np.arange(8.0)[None], [-8], 10, **options)
    agent = Scout(allowance=1, rate=0, risk=1, particles=64)
    with pytest.warns(UserWarning, match="Scout had no admissible first action"):
        runs = js.simulate(world, agent, lives=16, horizon=150, episodes=1)
    assert 0 < runs.episode_unsafe_actions.mean() <= runs.episode_unsafe_actions.max() < 10
