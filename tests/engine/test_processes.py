"""Real processes: killed, forked, started twice, and working together on loopback."""

import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from unittest import mock

import jax
import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv._engine import cluster
from jaxsurv._study.execution import run
from jaxsurv.cli.experiment import read_experiment
from tests.cli.test_experiment import LONG, write, write_own
from tests.helpers import ROOT, Fixed, Steady, command, python

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs signals")]

SHORT = 'budget = 9\nlives = 4\nhorizon = 20\nagent.type = "Random"\n'
PATIENCE = 90  # seconds; less than any of JAX's own timeouts, which must not be what ends a test


@pytest.fixture
def start(monkeypatch):
    """Start Python with some arguments. What still runs at the end of the test is killed."""
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    started = []

    def start(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def run_file(path, out):
    return "-m", "jaxsurv", "run", path, "--out", out, "--no-progress"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def pair_of_commands(start, paths, out, *options):
    address = free_address()
    options += "--coordinator", address, "--processes", 2, "--process"
    with mock.patch.dict(os.environ, JAX_COORDINATOR_BIND_ADDRESS=address):
        return [start(*run_file(path, out), *options, i) for i, path in enumerate(paths)]


def pair_of_scripts(start, body):
    """Both run `body`, with their number as `me`, under a barrier at exit of a few seconds."""
    head = f"""
        import sys, time, jax, jaxsurv as js
        from tests.helpers import Fixed, Steady
        me, address = int(sys.argv[1]), "{free_address()}"
        jax.distributed.initialize(
            address, 2, me, coordinator_bind_address=address, shutdown_timeout_seconds=5
        )
    """
    return [start("-c", textwrap.dedent(head) + textwrap.dedent(body), me) for me in range(2)]


def wait_until_under_way(process, out):
    while len(list(out.glob("checkpoint/block-*"))) < 3:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def ended(process):
    output, errors = process.communicate(timeout=PATIENCE)
    return process.returncode, output + errors


def test_a_killed_run_resumes_to_the_same_result(start, tmp_path):
    path, out = write(tmp_path, LONG), tmp_path / "out"
    wait_until_under_way(first := start(*run_file(path, out)), out)
    first.kill()
    first.wait()
    kept = len(list(out.glob("checkpoint/block-*")))
    done = command("run", path, "--out", out)
    assert done.returncode == 0, done.stderr
    assert 0 < kept < 16
    assert " 0%|" not in done.stderr  # the bar starts where the first run stopped
    xr.testing.assert_identical(js.load(out / "runs.nc"), run(read_experiment(path)))
    assert not (out / "checkpoint").exists()


@pytest.mark.parametrize(("seed", "codes"), [(0, [0, 0]), (1, [0, 2])])
def test_two_runs_into_one_folder_take_turns(start, tmp_path, seed, codes):
    paths, out = [tmp_path / "a.toml", tmp_path / "b.toml"], tmp_path / "out"
    paths[0].write_text(SHORT)
    paths[1].write_text(f"seed = {seed}\n{SHORT}")
    results = [ended(process) for process in [start(*run_file(path, out)) for path in paths]]
    assert sorted(code for code, _ in results) == codes
    assert js.load(out / "runs.nc").seed == (seed if results[0][0] else 0)
    assert all("different experiment" in printed for code, printed in results if code)


def test_a_damaged_compiled_program_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    arguments = "run", write(tmp_path, SHORT + 'backend = "jax"'), "--out", tmp_path / "out"
    assert command(*arguments).returncode == 0
    entries = [path for path in (tmp_path / "cache").rglob("*-cache") if path.is_file()]
    for path in entries:
        path.write_bytes(path.read_bytes()[:20])
    done = command(*arguments)
    assert (done.returncode, "warning" in done.stderr) == (0, False)
    assert min(path.stat().st_size for path in entries) > 20


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_two_processes_stop_together_and_resume_together(start, tmp_path, how):
    path, out = write(tmp_path, LONG), tmp_path / "out"
    first, second = pair_of_commands(start, [path] * 2, out)
    wait_until_under_way(second, out)
    second.send_signal(how)
    assert ended(second)[0] == -how
    code, _ = ended(first)
    assert code == -how or (how == signal.SIGKILL and code != 0)
    assert not (out / "runs.nc").exists()
    for code, printed in map(ended, pair_of_commands(start, [path] * 2, out)):
        assert code == 0, printed
    with jax.default_device(jax.devices("cpu")[0]):
        xr.testing.assert_identical(js.load(out / "runs.nc"), run(read_experiment(path)))


def test_two_processes_import_a_users_code(start, tmp_path):
    study, code = write_own(tmp_path, "d")
    for process in pair_of_commands(start, [study] * 2, tmp_path, "--import", code):
        assert process.wait(PATIENCE) == 0
    assert js.load(tmp_path / "runs.nc").total_reward.values.tolist() == [[30, 30], [60, 60]]


def test_a_bad_file_in_one_process_ends_both(start, tmp_path):
    (tmp_path / "bad.toml").write_text("live = 3")
    paths = [write(tmp_path, LONG), tmp_path / "bad.toml"]
    for code, printed in map(ended, pair_of_commands(start, paths, tmp_path / "out")):
        assert (code, "unknown key 'live'" in printed) == (2, True)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("assert me == 0; js.simulate(Steady(), Fixed())", "it has exited"),
        (
            """
            scheduler.run_blocks = scheduler.run_blocks if me == 0 else None
            js.simulate(Steady(), Fixed(), lives=10**4, horizon=10**9)
            """,
            "TypeError",
        ),
    ],
)
def test_an_error_in_one_script_ends_the_other(start, body, message):
    body = "from jaxsurv._engine import scheduler\n" + textwrap.dedent(body)
    (first, printed), (second, _) = map(ended, pair_of_scripts(start, body))
    assert first != 0 != second
    assert f"process 1 has stopped: {message}" in printed


def test_sigterm_stops_scripts_that_started_jax_themselves(start):
    body = """
        js.simulate(Steady(), Fixed(), lives=1, horizon=1)
        print(flush=True)
        js.simulate(Steady(), Fixed(), lives=10**4, horizon=10**9)
    """
    pair = pair_of_scripts(start, body)
    for process in pair:
        process.stdout.readline()
    for process in pair:
        process.terminate()
    assert all(ended(process)[0] != 0 for process in pair)


def test_processes_wait_for_one_that_is_late_or_slow(start):
    body = """
        time.sleep(3 * me)
        runs = js.simulate(Steady(noise=1), Fixed(), 50, lives=300, horizon=60)
        if me == 0:
            time.sleep(8)  # as if writing results, for longer than the barrier allows
            assert js.replay(runs, 299).total_reward == runs.total_reward[299]
        print(runs.total_reward.sum().item())
    """
    expected = js.simulate(Steady(noise=1), Fixed(), 50, lives=300, horizon=60).total_reward.sum()
    for process in pair_of_scripts(start, body):
        output, errors = process.communicate(timeout=PATIENCE)
        assert process.returncode == 0, errors
        assert float(output.split()[-1]) == pytest.approx(expected.item())


@pytest.mark.parametrize(("shown", "chosen"), [("3", [0]), ("0,1", None), ("", None)])
def test_a_task_that_is_shown_one_gpu_takes_that_one(monkeypatch, shown, chosen):
    calls = []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", shown)
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: calls.append(options))
    cluster.join(None, None, None)
    assert calls[0]["local_device_ids"] == chosen


def test_a_fork_works_before_jax_has_started_and_is_refused_after():
    printed = python("""
        import multiprocessing, gymnasium, jaxsurv as js

        def make(render_mode=None):
            return js.envs.to_gymnasium(js.envs.SurvivalGrid(), 9, render_mode=render_mode)

        def simulate():
            return js.simulate(js.envs.SurvivalGrid(), js.agents.Random(), lives=1).survived.item()

        gymnasium.register("Desert-v0", make)
        envs = gymnasium.vector.AsyncVectorEnv(
            [lambda: gymnasium.make("Desert-v0", render_mode=None)] * 2, context="fork"
        )
        envs.reset(seed=0)
        print(envs.step([0, 1])[0].tolist())
        envs.close()
        js.envs.SurvivalGrid().prepare()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            try:
                pool.apply_async(simulate).get(90)
            except RuntimeError as error:
                print(error)
    """)
    assert printed.startswith("[7, 3]\nthis process was forked after JAX had started")
