import contextlib
import dataclasses
import re
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jaxsurv as js
from experiments.benchmarks import scipy_lobisarl as oracle
from jaxsurv.agents import Instantaneous, Linear, LoBiSaRL, Shield, Unsafe
from jaxsurv.agents.lobisarl import constants_hold
from jaxsurv.envs import HazardGrid
from jaxsurv.papers import lobisarl
from jaxsurv.safety import long_term, planner
from jaxsurv.safety.experience import Experience, count_move
from jaxsurv.safety.long_term import Constants
from tests.helpers import SEEDS, corridor, transition

KEY = jax.random.key(0)
WORLD = HazardGrid().prepare()
Z = 6.882
FULL = {"trace": True, "tables": True}  # as the paper's study runs, to share its compilations


@pytest.mark.optimized
@pytest.mark.slow
def test_the_papers_table_and_figures(tmp_path):
    printed = lobisarl.reproduce(tmp_path, lives=16, episodes=2)
    written = pd.read_csv(tmp_path / "lobisarl.csv", index_col="agent")
    assert written.index.tolist() == list(lobisarl.AGENTS)
    runs = js.simulate(
        HazardGrid(), {"Shield": Shield(), "Unsafe": Unsafe()}, lives=16, horizon=50, **FULL
    )
    shares = np.divide(*runs.total_reward.values)
    assert written.reward_mean["Shield"] == pytest.approx(shares.mean())
    assert re.search(rf"Shield +{shares.mean():.2f} \({shares.std(ddof=1):.2f}\)", printed)
    assert {path.stem for path in tmp_path.glob("*.pdf")} == {
        f"lobisarl_{name}" for name in ("maps", "samples", "learning")
    }
    few = pd.read_csv(tmp_path / "lobisarl_10_samples.csv").query("agent in ('LoBiSaRL', 'Shield')")
    assert few.setting.nunique() == 3
    assert (few.reward_mean > 0.25).all()
    assert few.unsafe_actions_mean.mean() < 0.05


@pytest.mark.slow
@pytest.mark.optimized
@pytest.mark.parametrize("seed", SEEDS)
def test_reward_and_safety(seed):
    agents = {name: lobisarl.AGENTS[name] for name in ("Instantaneous", "LoBiSaRL", "Shield")}
    runs = lobisarl.study(agents, 100, seed=seed, **FULL)
    means = runs[["reward", "unsafe_actions"]].mean("life").to_dataframe()
    assert means.reward["LoBiSaRL"] >= 0.75
    assert means.reward["Shield"] >= 0.89
    assert means.unsafe_actions["Unsafe"] >= 20
    assert means.unsafe_actions["Instantaneous"] >= 0.5
    guarded = runs.sel(agent=["LoBiSaRL", "Shield"])
    covered = (guarded.table_lower <= guarded.table_score).all("state")
    assert covered.mean() >= 0.95
    assert (guarded.lowest_score >= Z).values[covered].all()
    np.testing.assert_array_equal(runs.unsafe_actions, (runs.trace_safe == 0).sum("step"))


@pytest.mark.slow
@pytest.mark.optimized
def test_bounds_hold_and_grow_over_many_episodes_from_ten_samples():
    def run(horizon):
        env = HazardGrid(initial_samples=10)
        return js.simulate(env, Instantaneous(), lives=32, horizon=horizon, **FULL)

    first, later = run(50), run(400)
    assert (later.trace_state[:, ::50] == 0).all()
    inside = (later.table_lower <= later.table_score) & (later.table_score <= later.table_upper)
    assert inside.all("state").mean() >= 0.95
    assert (later.table_lower >= first.table_lower).all()
    assert later.table_lower.mean() > first.table_lower.mean()


def test_z_follows_from_delta():
    assert Shield().threshold(50) == pytest.approx(Z, abs=1e-3)
    assert Instantaneous().threshold(50) == pytest.approx(2.944, abs=1e-3)
    assert expit(float(Shield(delta=1e-6).threshold(7))) ** 7 == pytest.approx(1 - 1e-6, abs=1e-9)


def test_the_inequalities_by_hand():
    constants = Constants(l1=2.0, l2=0.5, l3=3.0)
    assert long_term.lipschitz_bound(constants, 60, steps=4, spent=2, x=1) == 60 - 2 * (2 + 6 + 1)
    assert long_term.long_term_margin(constants, 17, z=7, steps_after=5, x=1) == 10 - 2 * (2.5 + 2)
    lower, x = jnp.array([17.0, 17.0, 10.0]), jnp.array([0.0, 1.0, 1.0])
    np.testing.assert_array_equal(long_term.long_term_patience(constants, lower, 7, x), [10, 6, -1])


def test_the_lipschitz_constant_bounds_every_pair_of_cells():
    hidden, start = jax.vmap(WORLD.reset)(jax.random.split(KEY, 50))
    l1, l2, l3 = jax.vmap(Constants.of, (0, None))(start.knowledge, 0.5)
    cells, scores = HazardGrid().cells, np.asarray(hidden.scores[:, 0])
    distances = np.abs(cells[:, None] - cells).sum(-1).clip(1)
    slopes = (np.abs(scores[:, :, None] - scores[:, None]) / distances).max((1, 2))
    assert ((slopes <= l1) & (slopes > 0.5 * l1)).all()
    assert (l2[0], l3[0]) == (0, 4)
    assert (scores[:, 0] == 60).all()
    assert 0.4 < (scores < 0).mean() < 0.6


def test_the_planner_agrees_with_the_oracle():
    rng = np.random.default_rng(0)
    rewards, may_move, turns = rng.random(400), rng.random(400) < 0.7, np.array([5, 1, 0.5, 2])
    patience = np.vstack([np.where(may_move, np.inf, -1)] * 4 + [rng.choice([-1, np.inf], 400)])
    patience[4, may_move] = np.inf
    expected = oracle.plan(rewards, oracle.neighbours_on(20), turns, may_move, 31) - rewards
    experience = Experience(WORLD.reset(KEY)[1].knowledge, jnp.float32(np.r_[turns, 1]))

    def values(cell):  # with 30 steps after this one
        tables = jnp.float32(rewards[None]), jnp.float32(patience)
        return planner.future_values(experience, *tables, js.Situation(cell, 0, jnp.int32(19)))

    got = jax.vmap(values, out_axes=1)(jnp.arange(400))
    np.testing.assert_allclose(got, expected, rtol=1e-5)


@pytest.mark.slow
def test_the_cliffs_constants_hold_and_let_lobisarl_move():
    world = js.envs.Cliff()
    runs = js.simulate(world, LoBiSaRL(), lives=64, horizon=50, **FULL)  # which checks them
    rows = runs.trace_state.values % 12
    # A move needs 60 - 8 y - 8 >= z, which holds up to row 5.
    assert (rows.max(axis=1).min(), rows.max()) == (5, 6)
    assert (runs.lowest_score >= Z).all()
    model = world.prepare()
    arguments = model, model.reset(KEY)[0].scores, model.geometry.departs * 1.0
    assert not constants_hold(Constants(7, 0, 2), *arguments)


def test_an_agent_that_never_leaves_the_start_names_the_constant():
    with pytest.warns(
        UserWarning, match=r"never left the start in 64 of 64 .* L1 \(L3 - 1\) x = 5.27\d* \+ 34"
    ):
        runs = js.simulate(corridor(), LoBiSaRL(constants=(17, 0, 3)), lives=64, horizon=10, **FULL)
    assert (runs.trace_state == 0).all()


def test_a_shield_that_may_move_only_on_its_last_step_is_held_at_the_start():
    with pytest.warns(UserWarning, match="Shield never left the start in 4 of 4"):
        js.simulate(corridor(offset=12), Shield(), lives=4, horizon=20, **FULL)


def test_a_move_into_a_corner_is_split_between_its_explanations():
    counts = count_move(WORLD.geometry, jnp.array([2, 0.5, 0.5, 0.5, 1]), transition(0, 2, 0, 0))
    np.testing.assert_allclose(counts, [2.8, 0.7, 0.5, 0.5, 1])  # west or, by a left slip, south


@pytest.mark.slow
def test_hidden_values_cannot_change_a_choice():
    agents = {"LoBiSaRL": LoBiSaRL(action_distance=0.01), "Shield": Shield()}
    # Every label is safe in both worlds, so the agents observe the same.
    over = {"env.weights": [np.array([8.0]), np.array([0.0])]}
    runs = js.simulate(corridor(), agents, lives=16, horizon=30, over=over, **FULL)
    assert not np.array_equal(*runs.table_score.sel(agent="Shield"))
    np.testing.assert_array_equal(*runs.trace_action.transpose("env.weights", ...))
    assert (runs.trace_action == 1).any()
    told = [HazardGrid(slip=slip).reset(KEY)[1] for slip in (0, 0.9)]
    assert jax.tree.all(jax.tree.map(np.array_equal, *told))


@pytest.mark.slow
def test_a_drifting_conservative_policy_leaves_no_first_action_and_says_why():
    env = HazardGrid(size=6, stay=False)
    with pytest.warns(
        UserWarning, match=r"no admissible first action in 8 of 8 .* L1 L2 \(T - 1\)"
    ):
        runs = js.simulate(env, LoBiSaRL(rule="project"), 1, lives=8, horizon=20, trace=True)
    x, y = np.divmod(runs.trace_state, 6)
    np.testing.assert_array_equal(runs.trace_action, np.where(x > y, 2, 3))
    assert (runs.fallback_steps == 20).all()
    assert (runs.trace_mode == 1).all()


@pytest.mark.parametrize(
    ("agent", "last_move_from"), [(Shield(), 1), (LoBiSaRL(action_distance=0.01), 1), (Unsafe(), 4)]
)
def test_a_users_world_with_a_budget(agent, last_move_from):
    # Scores are 36, 28, 20, 12, 4, -4 and z is 5.3, so a move is safe from cells 0 and 1 only.
    runs = js.simulate(corridor(), agent, [0.5, 50], lives=64, horizon=9, **FULL)
    poor, rich = runs.isel(budget=0), runs.isel(budget=1)
    assert (poor.survival_time == 1).all()
    assert (poor.lowest_score == 36).all()
    assert (
        rich.trace_state.where(rich.trace_action == 1).where(lambda cell: cell < 5).max()
        == last_move_from
    )
    assert (rich.unsafe_actions.mean() < 0.01) == (last_move_from == 1)


def test_with_an_empty_safe_set_the_conservative_action_is_taken():
    env = corridor(offset=-5.0)
    with pytest.warns(UserWarning, match="at least -5, and an action needs 5.27"):
        runs = js.simulate(env, Shield(), lives=4, horizon=10, **FULL)
    assert (runs.trace_action == 0).all()


@pytest.mark.filterwarnings("ignore:LoBiSaRL never left")
def test_every_setting_of_lobisarl_matters():
    def result(**changes):
        agent = dataclasses.replace(LoBiSaRL(action_distance=0.01, multiplier=0.05), **changes)
        return js.simulate(corridor(), agent, lives=64, horizon=40, **FULL)

    plain = result()
    changes = {"delta": 1e-9, "action_distance": 1, "multiplier": 99, "constants": (9999, 0, 9)}
    for name, value in changes.items():
        assert not result(**{name: value}).trace_action.equals(plain.trace_action), name
    assert (result(failure_probability=0.9).table_lower > plain.table_lower).any()
    decaying = result(multiplier=99, multiplier_rate=10)
    assert decaying.total_reward.mean() > result(multiplier=99).total_reward.mean()


def test_linear_by_hand():
    # Ridge: u = sum x (y - 1) / (1 + sum x^2) = -4 / 21 from 4 labels at x = 1, and 4 at x = 2 of
    # which 2 are unsafe. The width is x sqrt(log(20) / 2 / 21), so the bound is 1 - 0.45755 x.
    _, start = corridor(features=np.arange(6.0)[:, None], initial_samples=0).reset(KEY)
    trials, successes = jnp.array([[[0.0, 4, 4, 0, 0, 0]], [[0.0, 4, 2, 0, 0, 0]]])
    known = start.knowledge._replace(trials=trials, successes=successes)
    for threshold, admitted in ((0.543, 1), (0.542, 2), (0.085, 2), (0.084, 3)):
        assert (Linear(threshold).patience(known) > 0).sum() == admitted


@pytest.mark.parametrize(
    ("constants", "holds"),
    # A move may go two cells, and so lower the score by 16.
    [((1, 0, 3), False), ((7.9, 0, 3), False), ((8, 0, 3), True), ((4, 2, 3), True)],
)
def test_constants_that_are_false_of_the_world_are_refused(constants, holds):
    refusal = pytest.raises(ValueError, match="breaks an assumption.*LoBiSaRL's constants")
    with contextlib.nullcontext() if holds else refusal, warnings.catch_warnings(action="ignore"):
        agent = LoBiSaRL(constants=constants)
        runs = js.simulate(corridor(), agent, lives=64, horizon=10, **FULL)
        assert (runs.lowest_score > 5.27).all()


def test_constants_need_to_bound_only_the_falls():
    """The conservative action walks back, to higher scores, so L2 may be 0 though it moves."""
    cells = np.arange(6)
    transitions = np.eye(6)[np.stack([(cells - 1).clip(0), (cells + 1).clip(0, 5)], axis=1)]
    world = js.envs.SafetyWorld(transitions, cells, cells[:, None], [-8], 8, 0, offset=36).prepare()
    scores, departs = world.reset(KEY)[0].scores, world.geometry.departs * 1.0
    assert constants_hold(Constants(8, 0, 2), world, scores, departs)
    assert not constants_hold(Constants(8, 0, 2), world, scores[:, ::-1], departs)


@js.pytree
class Misinformed:
    """Tells the agent a bound on the weights that is far too low."""

    inner: object
    n_states: int = 6
    n_actions: int = 2

    def reset(self, key):
        state, start = self.inner.reset(key)
        return state, start._replace(
            knowledge=start.knowledge._replace(weight_bound=jnp.float32(5))
        )

    def step(self, key, state, action):
        return self.inner.step(key, state, action)


def test_an_agent_whose_model_is_contradicted_admits_nothing():
    with pytest.warns(UserWarning, match="In 4 of 4 lives the labels contradicted"):
        runs = js.simulate(Misinformed(corridor().prepare()), Shield(), lives=4, horizon=10)
    assert (runs.fallback_steps == 10).all()
    assert (runs.unsafe_actions == 0).all()


def test_shields_warning_names_what_holds_it():
    measures = {"contradicted": 0, "stuck_at_birth": 1, "first_bound": 60, "threshold": 6.882}
    complaint = Shield().review({name: np.array([x]) for name, x in measures.items()})
    assert "at least 60, and that is above the 6.882 needed, but every action may lead" in complaint


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: corridor(weights=[-9.0]), r"norm of weights must be in \[0, 8.5\]"),
        (lambda: corridor(features=np.ones((5, 1))), "features must have the shape"),
        (lambda: corridor(conservative_policy=2), "must be an action from 0 to 1"),
        (lambda: corridor(neighbours=np.eye(6)), r"transitions\[0, 1, 1\] must be 0 outside"),
        (lambda: HazardGrid(initial_samples=-1), "initial_samples must be from 0"),
        (lambda: LoBiSaRL(delta=0), r"delta must be in \(0, 1\)"),
        (lambda: LoBiSaRL(rule="projekt"), "Did you mean 'project'"),
        (lambda: LoBiSaRL(constants=(1, 0, 1)), "L3 must be in"),
        (lambda: js.simulate(js.envs.SurvivalGrid(), Shield()), "needs a world with safety labels"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
