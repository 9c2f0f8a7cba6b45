"""Agents and worlds that keep to the contracts in ways that the built-in ones never do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsurv as js
from jaxsurv._engine.backends import backends_for
from jaxsurv._study.study import Study
from jaxsurv.agents import Random, Safest, Shield, TwoModes
from tests.helpers import Fixed, Steady, compilations, corridor


@js.pytree
class Counting:
    """Shows the number of steps taken, in each of `size` cells."""

    size: int
    n_states: int = 0
    n_actions: int = 2

    def reset(self, key):
        return jnp.float32(0), js.Start(jnp.zeros(self.size))

    def step(self, key, steps, action):
        return steps + 1, js.Outcome(jnp.full(self.size, steps + 1), -1.0)


@js.pytree
class Recording(Fixed):
    name: str = "own"
    axes: int = 1

    def measures(self, state):
        return {self.name: state}

    def tables(self, state):
        return {"count": jnp.full((2,) * self.axes, state)}


@js.pytree
class Keyed(Fixed):
    key: jax.Array = None

    def act(self, key, state, now):
        return state, jax.random.randint(self.key, (), 0, 4)


@pytest.mark.parametrize(
    ("size", "backend"), [(0, "kernel"), (6, "kernel"), (99, "kernel"), (6, "jax")]
)
def test_a_trace_holds_whole_observations(size, backend):
    runs = js.simulate(Counting(size), Fixed(), 3, lives=2, horizon=4, trace=True, backend=backend)
    expected = np.broadcast_to([[0], [1], [2], [np.nan]], (2, 4, size))
    np.testing.assert_array_equal(runs.trace_state, expected)


def test_a_trace_of_large_observations_is_refused_at_once():
    with pytest.raises(ValueError, match="trace is too large.* 4,000"):
        js.simulate(Counting(10**6), Fixed(), lives=100, horizon=10**4, trace=True)


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (Recording(name="mean_total_reward"), "may not be named 'mean_total_reward'"),
        ({"a": Recording(), "b": Recording(axes=2)}, "table_count must have the same number of"),
    ],
)
def test_records_that_clash_are_refused_before_the_run(agent, message):
    with compilations() as seen, pytest.raises(ValueError, match=message):
        js.simulate(Steady(), agent, tables=True)
    assert not seen


@pytest.mark.parametrize("kind", ["measure", "table"])
def test_a_world_and_an_agent_may_not_record_under_one_name(kind):
    name = {"measure": "own", "table": "count"}[kind]
    world = js.pytree(type("World", (Steady,), {f"{kind}s": lambda self, state: {name: state}}))
    with pytest.raises(ValueError, match=f"both have a {kind} '{name}'"):
        js.simulate(world(), Recording(), tables=True)


def test_a_measure_that_counts_stays_exact():
    agent = js.pytree(type("Agent", (Fixed,), {"measures": lambda self, x: {"big": x + 2**30}}))
    assert js.simulate(Steady(), agent(), lives=1, horizon=1).big.item() == 2**30 + 1


def test_no_measure_can_replace_a_result():
    options = {"lives": 2, "horizon": 2, "trace": True, "tables": True, "over": {"env.noise": [0]}}
    runs = js.simulate(Steady(), {"only": Fixed()}, [9], **options)
    for name in runs.variables:
        with pytest.raises(ValueError, match=f"may not be named '{name}'"):
            js.simulate(Steady(), Recording(name=name), **options)


def test_a_measure_may_take_a_name_that_the_study_does_not_use():
    bandit, agent = js.envs.Tabular.bandit([0, 1]), Recording(name="regret")
    assert js.simulate(bandit, agent, lives=1, horizon=3).regret == 3
    with pytest.raises(ValueError, match="may not be named 'regret'"):
        js.simulate(bandit, agent, regret=True)


def test_a_key_may_be_a_setting(tmp_path):
    key = jax.random.key(5)
    options = {"lives": 2, "horizon": 2, "trace": True, "checkpoint": tmp_path}
    runs = js.simulate(Steady(), Keyed(key=key), **options)
    assert (runs.trace_action == int(jax.random.randint(key, (), 0, 4))).all()


def test_two_modes_prepares_its_learners():
    coin = js.envs.Tabular.bernoulli_bandit([0.0, 1.0])
    agent = TwoModes(Safest(coin, 10, 20, levels=64), Random(), 100, 100)
    assert (js.simulate(coin, agent, 1, lives=4, horizon=20).final_budget == 21).all()


def test_two_modes_passes_on_its_learners_warnings():
    agent = TwoModes(Shield(), Random())
    measures = {"contradicted": [0], "stuck_at_birth": [1], "first_bound": [-3], "threshold": [5]}
    complaint = agent.review({f"cautious_{name}": np.array(x) for name, x in measures.items()})
    assert complaint.startswith("Shield had no admissible first action in 1 of 1 lives")
    shapes = jax.eval_shape(lambda key: measures_at_birth(agent, key), jax.random.key(0))
    assert "cautious_stuck_at_birth" in shapes


def measures_at_birth(agent, key):
    start = corridor().reset(key)[1]
    return agent.measures(agent.init(key, js.Briefing(6, 2, 10, *start)))


@js.pytree
class Searching(Fixed):
    """Counts, in each of `size` cells, up to a number drawn for the life."""

    size: int = 1

    def init(self, key, briefing):
        return jax.random.randint(key, (), 1, 9), jnp.float32(0)

    def learn(self, key, state, step):
        def add_one(carry):
            return carry[0] + 1, carry[1] + 1

        start = 0, jnp.zeros(self.size)
        _, cells = jax.lax.while_loop(lambda carry: carry[0] < state[0], add_one, start)
        return state[0], state[1] + cells.mean()

    def measures(self, state):
        return {"goal": state[0], "counted": state[1]}


@pytest.mark.parametrize(("size", "lanes"), [(4, 256), (2**12, 4), (2**15, 1)])
def test_only_heavy_loops_narrow_a_batch(size, lanes):
    agent = Searching(size=size)
    assert backends_for(Study(Steady(), agent).work(), "jax", False, "cpu")[0].lanes == lanes
    for backend in ("jax", "kernel"):
        runs = js.simulate(Steady(), agent, lives=23, horizon=3, backend=backend)
        assert len(np.unique(runs.goal)) > 3
        np.testing.assert_array_equal(runs.counted, 3 * runs.goal)
