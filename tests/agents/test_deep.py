import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxsurv as js
from jaxsurv.agents import DQN, DeepSTQ
from jaxsurv.envs import SurvivalField, Tabular
from jaxsurv.networks import FourierNetwork, Network, ReplayBuffer
from tests.helpers import briefing, taught, transition
from tests.life.test_observations import Clock

KEY, FIELD = jax.random.key(0), SurvivalField()
TABLE = Network(lambda key, state: jnp.zeros((3, 2)), lambda table, state: table[state])
LINEAR = Network(lambda key, x: jnp.zeros((2, 4)), lambda weights, x: x @ weights)
# A step on the squared error at a rate of 0.25 is Q-learning at a rate of 0.5.
AS_TABLE = {"network": TABLE, "optimizer": optax.sgd, "learning_rate": 0.25, "target_rate": 1}
AS_TABLE |= {"batch": 1, "capacity": 1}
STEPS = [(0, 1, 2, 1), (1, 0, -4, 2, True), (2, 1, 1, 0), (0, 1, 3, 1), (1, 1, 0, 0)]


def values(learner):
    return learner.head.parameters.trained + learner.head.shift


def test_with_a_table_for_a_network_it_is_stq():
    q, k = taught(DeepSTQ(**AS_TABLE), STEPS).memory.learners
    tables = js.agents.STQ().tables(taught(js.agents.STQ(), STEPS))
    np.testing.assert_allclose(values(q), tables["q"], atol=1e-5)
    np.testing.assert_allclose(values(k), tables["k"], atol=1e-4)


def test_the_target_network_lags():
    agent = DQN(**AS_TABLE | {"target_rate": 0.5, "discount": 1})
    (learner,) = taught(agent, [(0, 0, 4, 1), (1, 1, 0, 0)]).learners
    # Q(0, 0) is 2 and its target 1, so the second error is 1.
    assert (values(learner)[:2].tolist(), learner.loss) == ([[2, 0], [0, 0.5]], 1)


def test_updates_come_in_bursts():
    agent = DQN(**AS_TABLE, updates=3, update_every=2, discount=0)
    state, step = agent.init(KEY, briefing()), transition(0, 0, 8, 1)
    found = [values(agent.learn(KEY, state, step._replace(time=t)).learners[0]) for t in (0, 1)]
    assert [x[0, 0] for x in found] == [0, 7]


def test_a_truncated_step_is_not_learned_from():
    agent, cut = DQN(**AS_TABLE), transition(0, 0, 8, 1)._replace(restarted=jnp.array(True))
    state = agent.learn(KEY, agent.init(KEY, briefing()), cut)
    assert state.buffer.added == 0
    assert agent.learn(KEY, state, cut._replace(terminal=jnp.array(True))).buffer.added == 1


@given(st.lists(st.booleans(), min_size=1, max_size=12).filter(any))
def test_the_buffer_draws_evenly_from_its_latest_items(kept):
    buffer = ReplayBuffer.empty({"n": 0}, 4)
    for number, applies in enumerate(kept):
        buffer = jax.jit(ReplayBuffer.plus)(buffer, {"n": number}, applies)
    latest, drawn = np.flatnonzero(kept)[-4:], buffer.sample(KEY, 4000, with_latest=True)["n"]
    assert drawn[0] == latest[-1]
    numbers, counts = np.unique(drawn, return_counts=True)
    assert numbers.tolist() == latest.tolist()
    np.testing.assert_allclose(counts / 4000, 1 / len(latest), atol=0.04)


def test_it_learns_the_true_values_among_available_actions():
    available = np.array([[True, True, False], [False, True, True]])
    moves = np.eye(2)[[[0, 1, 0], [1, 0, 1]]]
    env = Tabular(moves, [[-1, -1, 9], [9, 3, 0]], 0, available_actions=available)
    agent = DQN(epsilon=1, discount=0.5, learning_rate=optax.linear_schedule(3e-3, 0, 1500))
    runs = js.simulate(env, agent, lives=2, horizon=1500, tables=True)
    found = agent.action_values(env, runs.table_q_parameters[0], jnp.arange(2))
    np.testing.assert_allclose(
        found[available], js.solvers.q_values(env, 0.5)[available], atol=0.02
    )
    assert runs.mean_loss[-1] < runs.mean_loss[1] / 100


@pytest.fixture(scope="module")
def trained():
    return js.simulate(FIELD, DeepSTQ(), 300, lives=16, horizon=2500, tables=True)


@pytest.mark.slow
def test_the_shift_finds_the_far_spot(trained):
    # Living at the middle spot would earn under 1.3 a step.
    assert trained.total_reward.median() > 1.3 * 2500


def test_saved_parameters_give_a_warm_start(trained, tmp_path):
    js.save(trained, tmp_path / "runs.nc")
    best = js.load(tmp_path / "runs.nc").isel(life=int(trained.total_reward.argmax("life")))
    agent = DeepSTQ(initial_value=best.table_k_parameters, initial_q=best.table_q_parameters)
    warm = js.simulate(FIELD, agent, 300, lives=16, horizon=200)
    assert warm.total_reward.median() > 400 > trained.mean_budget.sel(time=200) - 300
    assert js.rerun(warm).total_reward.equals(warm.total_reward)


def test_the_units_of_observations_do_not_matter():
    def parameters(units):
        world = Clock(lambda time: {"a": units * time + 64 * units, "b": (time % 3, time > 4)})
        return js.simulate(world, DQN(), lives=2, horizon=20, backend="jax").mean_loss

    np.testing.assert_array_equal(parameters(1.0), parameters(2.0**-12))


def test_the_kernel_agrees_with_plain_jax():
    size = {"lives": 8, "horizon": 10, "tables": True}
    ours, plain = (js.simulate(FIELD, DQN(), backend=x, **size) for x in ("kernel", "jax"))
    np.testing.assert_allclose(ours.total_reward, plain.total_reward, rtol=1e-5)
    np.testing.assert_allclose(ours.mean_loss, plain.mean_loss, rtol=1e-2)


def test_divergence_is_marked_and_warned_of():
    agent, rates = DQN(**AS_TABLE | {"network": LINEAR}), {"agent.learning_rate": [1e-5, 1]}
    with pytest.warns(UserWarning, match="diverged in 2 lives"):
        runs = js.simulate(SurvivalField(99, start=(50, 2)), agent, lives=2, horizon=99, over=rates)
    assert runs.diverged.values.tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    "optimizer", [optax.MultiSteps(optax.sgd(0.1), 2), optax.lbfgs(), optax.polyak_sgd()]
)
def test_unusual_optimizers_fit(optimizer):
    agent = DQN(network=TABLE, optimizer=optimizer)
    state = jax.eval_shape(lambda: agent.init(KEY, briefing()))
    after = jax.eval_shape(agent.learn, KEY, state, transition(0, 0, 1, 1))
    assert jax.tree.structure(after) == jax.tree.structure(state)


def test_a_changed_module_takes_effect():
    eqx, width = pytest.importorskip("equinox"), 1
    agent, sizes = DQN(network=lambda key: eqx.nn.MLP(2, 4, width, 1, key=key)), []
    for width in (1, 2):  # noqa: B007
        runs = js.simulate(FIELD, agent, lives=1, horizon=1, tables=True)
        sizes.append(runs.table_q_parameters.size)
    assert sizes == [3 + 8 + 1, 6 + 12 + 1]


def test_one_observation_is_not_taken_for_two():
    with pytest.raises(ValueError, match=r"observations must be \[N, 2\]"):
        DQN(network=LINEAR).action_values(FIELD, np.zeros(9), np.ones(2))


def own_network(kind):
    if kind.startswith("equinox"):
        eqx = pytest.importorskip("equinox")

        def make(key):
            return eqx.nn.MLP(2, 4, 8, 1, key=key)

        return make(KEY) if kind == "equinox" else make
    if kind == "linen":
        return pytest.importorskip("flax.linen").Dense(4)
    nnx = pytest.importorskip("flax.nnx")
    return nnx.Linear(2, 4, rngs=nnx.Rngs(0))


@pytest.mark.parametrize("kind", ["equinox", "equinox by key", "linen", "nnx"])
def test_a_users_module_is_trained(kind):
    flat = SurvivalField(3, 3, (1, 1), [], cost=(2, 2), reward_variance=0)
    agent = DQN(network=own_network(kind), discount=0, epsilon=1, optimizer=optax.adam(0.05))
    runs = js.simulate(flat, agent, lives=2, horizon=600, tables=True)
    found = agent.action_values(flat, runs.table_q_parameters[0], jnp.ones((1, 2)))
    np.testing.assert_allclose(found, 2, atol=0.2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DQN(network="mlp"), "network must be"),
        (lambda: DQN(network=FourierNetwork), "must be an instance"),
        (lambda: DQN(network=FourierNetwork(hidden=32)), "list of widths"),
        (lambda: DQN(optimizer=optax.sgd(0.1), learning_rate=0.5), "has no effect"),
        (lambda: DQN(optimizer="adam"), "like optax.adam"),
        (lambda: DQN(batch=0), "batch"),
        (lambda: DQN(np.zeros((2, 9))), "one life"),
        (lambda: DQN(np.zeros(9)), "has 9 parameters, and this network"),
        (lambda: DQN(network=Network(lambda key, x: 0.0, lambda w, x: w * x)), "return 4 values"),
        (lambda: DeepSTQ(300, 200), "at most exploration_threshold"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        js.simulate(FIELD, make(), lives=1, horizon=1)
