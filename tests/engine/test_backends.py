"""Every back end gives the lives of plain `vmap` and `lax.scan`."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxsurv as js
from experiments.benchmarks import user_agents as own
from jaxsurv._compiler import gpu
from jaxsurv._engine import backends, gpu_kernel_backend, scheduler
from jaxsurv._study.study import Study
from tests.compiler import interpreter
from tests.helpers import Fixed, Steady
from tests.study.test_records import Tally

GRID = js.envs.SurvivalGrid(7, 3, (0, 1), ((5, 1, 3.0),), slip=0.1)
ARMS = js.envs.Tabular.bernoulli_bandit(np.linspace(0.2, 0.7, 10))


def both(*arguments, **options):
    return [js.simulate(*arguments, backend=name, **options) for name in ("kernel", "jax")]


@pytest.mark.parametrize(
    ("horizon", "points"), [(1, 500), (333, 500), (334, 9), (700, 1), (900, 41)]
)
def test_sweeps_and_curves_at_any_stride(horizon, points):
    over = {"env.slip": [0, 0.3], "env.spread": [0.1, 0.5], "agent.epsilon": [0, 0.2]}
    options = {"lives": 37, "horizon": horizon, "curve_points": points, "over": over}
    kernel, reference = both(GRID, js.agents.STQ(5, 30, 20), [4, 15], **options)
    assert (kernel.backend, reference.backend) == ("kernel", "jax")
    assert horizon == 1 or 0.1 < reference.survived.mean() < 0.9
    xr.testing.assert_allclose(kernel, reference, atol=1e-4)


@pytest.mark.parametrize(
    ("env", "agent"),
    [
        (GRID, own.Traces()),
        (GRID, own.Dyna()),
        (GRID, own.Forgetting()),
        (GRID, own.DQN(hidden=6, period=3)),
        (ARMS, own.UCB1()),
        (ARMS, own.Thompson()),
    ],
    ids=lambda x: type(x).__name__,
)
def test_users_agents_with_all_that_they_record(env, agent):
    options = {"lives": 40, "horizon": 120, "trace": True, "tables": True}
    kernel, reference = both(env, own.recording(agent), 9, **options)
    assert len(np.unique(reference.survival_time)) > 3
    same = (kernel.trace_action == reference.trace_action).all("step")  # rounding may tip a tie
    assert same.mean() >= 0.9
    kernel, reference = (x.drop_dims("time").sel(life=same) for x in (kernel, reference))
    xr.testing.assert_allclose(kernel, reference, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("on_time", "lockstep"), [(True, True), (False, False)])
def test_lanes_keep_in_step_only_for_a_cond_on_the_time(on_time, lockstep):
    @js.pytree
    class Branching(Fixed):
        def learn(self, key, state, step):
            holds = (step.time if on_time else step.time + state) % 8 == 0
            return jax.lax.cond(holds, lambda: state + 5, lambda: state)

    (backend,) = backends.backends_for(Study(Steady(), Branching()).work(), "kernel", False, "cpu")
    assert backend._loop.branches_on_time == lockstep


def test_the_jax_back_end_runs_one_branch_of_a_cond_on_the_time():
    calls = []

    @js.pytree
    class Calling(Fixed):
        def learn(self, key, state, step):
            note = lambda: jax.debug.callback(lambda time: calls.append(int(time)), step.time)  # noqa: E731
            jax.lax.cond(step.time % 4 == 0, note, lambda: None)
            return state

    assert js.simulate(Steady(), own.recording(Calling()), lives=3, horizon=10).backend == "jax"
    assert calls == [0, 4, 8]


@js.pytree
class Halving(Fixed):
    def init(self, key, briefing):
        return {"weights": jnp.ones(3, jnp.float16)}

    def learn(self, key, state, step):
        return state


def test_a_step_with_no_scalar_form_says_why(caplog):
    reason = r"because of numbers of type float16 in life.agent\['weights'\]"
    with pytest.raises(ValueError, match=f"Halving cannot run as a kernel here, {reason}"):
        js.simulate(Steady(), Halving(), backend="kernel")
    with caplog.at_level("INFO", "jaxsurv"):
        runs = js.simulate(Steady(), {"a": Halving(), "b": Fixed()}, lives=1, horizon=1)
    assert runs.backend == "jax, kernel"
    assert "Halving runs on the jax back end, because of numbers of type float16" in caplog.text
    with pytest.raises(ValueError, match="backend.*'Kernel'. Did you mean 'kernel'"):
        js.simulate(Steady(), Fixed(), backend="Kernel")


def test_large_matrix_products_are_left_to_xla():
    work = Study(GRID, {"large": own.DQN(256), "small": own.DQN(4)}).work()
    assert [x.name for x in backends.backends_for(work, "auto", False, "cpu")] == ["jax", "kernel"]


@js.pytree
class Wild:
    """Follows a table of states, and reads another at the state, whatever either holds."""

    successors: jax.Array
    start: jax.Array
    n_states: int = 20
    n_actions: int = 4

    def reset(self, key):
        return self.start, js.Start(0)

    def step(self, key, state, action):
        reward = jnp.arange(20.0).at[state].get(mode="fill", fill_value=-1)
        return self.successors[state], js.Outcome(0, reward)


@pytest.mark.parametrize("start", [0, -(2**31), 2**31 - 1])
@pytest.mark.parametrize("far", [19, 20, 2**31 - 1, -(10**9)])
def test_numbers_that_are_no_states_are_not_trusted(start, far):
    world = Wild(np.int32([*range(1, 20), far]), np.int32(start))
    kernel, reference = both(world, Fixed(), lives=2, horizon=30)
    xr.testing.assert_equal(kernel, reference)


@pytest.fixture
def gpu_or_stand_in(monkeypatch):
    """Without a GPU, plan as for one, and interpret its kernels."""
    if jax.default_backend() != "gpu":
        monkeypatch.setattr(scheduler, "platform_of", lambda devices: "gpu")
        monkeypatch.setattr(gpu_kernel_backend, "_FEWEST_THREADS", 1)
        monkeypatch.setattr(gpu_kernel_backend, "_TRIAL_LIVES", 2)
        interpreter.stand_in_for_the_gpu(monkeypatch)
    yield
    backends._kernel.cache_clear()


@pytest.mark.parametrize(("backend", "trace"), [("jax", True), ("kernel", False), ("kernel", True)])
def test_the_gpus_plans_give_the_cpus_lives(request, backend, trace):
    def sweep(backend):
        options = {"over": {"env.slip": [0, 0.4]}, "trace": trace, "tables": trace}
        return js.simulate(
            GRID,
            Tally() if trace else js.agents.STQ(),
            [1.5, 9],
            lives=2,
            horizon=7,
            curve_points=3,
            episodes=int(trace),
            backend=backend,
            **options,
        )

    with jax.default_device(jax.devices("cpu")[0]):
        expected = sweep("kernel")
    assert 0.1 < expected.survived.mean() < 0.9
    request.getfixturevalue("gpu_or_stand_in")
    xr.testing.assert_allclose(sweep(backend), expected, atol=1e-4)


@pytest.mark.parametrize("fault", ["wrong", "error", "missing", "operation"])
def test_a_gpu_kernel_that_fails_gives_way(gpu_or_stand_in, monkeypatch, caplog, fault):
    @js.pytree
    class Cycling(Fixed):
        def act(self, key, state, now):
            return state, (now.budget % 4 if fault == "operation" else 0 * now.time).astype(int)

    def spoiled(value, dtype, constant=gpu._constant):
        return constant(value * 1.1 if 1 < value < 2 else value, dtype)

    if fault == "wrong":
        monkeypatch.setattr(gpu, "_constant", spoiled)
    if fault == "error":
        monkeypatch.setattr(gpu, "on_each_thread", None)
    if fault == "missing":
        monkeypatch.setitem(sys.modules, gpu_kernel_backend.__name__, None)
    with caplog.at_level("INFO", "jaxsurv"):
        runs = js.simulate(Steady(noise=1), Cycling(), 60, lives=2, horizon=3)
    reasons = {
        "wrong": "a trial",
        "error": "an error",
        "missing": "this JAX",
        "operation": "the op",
    }
    assert f"because of {reasons[fault]}" in caplog.text
    assert runs.backend == "jax"


@pytest.mark.parametrize("agent", [js.agents.STQ(), own.Dyna(), own.Thompson(jax.random.beta)])
def test_kernels_lower_for_cuda(agent):
    work = Study(GRID, agent, 9, trace=True).work()
    (backend,) = backends.backends_for(work, "kernel", False, "cpu")
    kernel = gpu.GpuKernel(backend.program)
    inputs, changed = (
        [jax.ShapeDtypeStruct((128 * x.size,), x.dtype) for x in buffers.values()]
        for buffers in (kernel._inputs, kernel._changed)
    )
    with jax.enable_x64():
        code = kernel.launch.trace(128, inputs, changed).lower(lowering_platforms=("cuda",))
    assert "mosaic_gpu" in code.as_text()
