import csv
import json
import sys
from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxsurv as js
from tests.helpers import Fixed, Steady, python

LABELS = ["=1+1", 'a, "b"/c', "$ε$"]


@pytest.fixture(scope="module")
def runs():
    agents = {label: js.agents.STQ(epsilon=i / 4) for i, label in enumerate(LABELS)}
    options = {"over": {"env.start": [(0, 0), (1, 1)]}, "trace": True, "tables": True}
    return js.simulate(
        js.envs.SurvivalGrid(), agents, 9, lives=3, horizon=20, seed=2**64 - 1, **options
    )


def test_a_result_comes_back_whole(runs, tmp_path):
    path = tmp_path / "new folder" / "runs.nc"
    js.save(runs, path)
    loaded = js.load(path)
    xr.testing.assert_identical(loaded, runs)
    assert loaded.survived.dtype == bool
    xr.testing.assert_equal(js.rerun(loaded), runs)
    js.save(loaded.isel(agent=0), path)
    with xr.open_dataset(path) as plain:
        assert plain.jaxsurv_format == json.loads(plain.settings)["format"] == 2


def test_a_version_1_file_opens_and_runs_again():
    old = js.load(Path(__file__).with_name("format_1.nc"))
    assert dict(old.survived.sizes) == {"agent": 2, "budget": 2, "env.slip": 2, "life": 3}
    assert old.survival_time.sel(budget=2).max() == 2  # at a cost of 1 a step
    xr.testing.assert_allclose(js.rerun(old)[list(old)], old)


def test_a_version_1_file_with_a_large_table_opens_and_is_saved_anew(tmp_path):
    old = js.load(Path(__file__).with_name("format_1_large.nc"))
    js.save(old, tmp_path / "runs.nc")
    xr.testing.assert_allclose(js.rerun(js.load(tmp_path / "runs.nc")), old, atol=1e-5)


def test_a_version_2_file_opens_and_runs_again():
    """It is combined from two studies of two worlds, one with a table of over 1,000 numbers."""
    old = js.load(Path(__file__).with_name("format_2.nc"))
    assert dict(old.survived.sizes) == {"agent": 2, "env": 2, "life": 3}
    assert (old.total_reward.sel(env="ring") == 10).all()  # 0 + 1 + 2 + 3 + 4
    xr.testing.assert_allclose(js.rerun(old), old)


def test_a_large_table_is_stored_once_and_compressed(tmp_path):
    ring = np.roll(np.eye(900), 1, axis=1)[:, None].repeat(5, axis=1)
    world = js.envs.SafetyWorld(ring, np.ones(900), np.ones((900, 1)), [1], 2, 0, initial_samples=1)
    runs = js.simulate([world, replace(world, offset=1)], js.agents.Random(), lives=8, horizon=5)
    js.save(runs, tmp_path / "runs.nc")
    assert (tmp_path / "runs.nc").stat().st_size < 300_000 < ring.nbytes / 100
    assert len(runs.settings) < 50_000
    loaded = js.load(tmp_path / "runs.nc")
    xr.testing.assert_identical(loaded, runs)
    assert js.replay(loaded.sel(env=1), 3).total_reward == 5


def test_a_failed_save_keeps_the_earlier_file(runs, tmp_path):
    js.save(runs, tmp_path / "runs.nc")
    with pytest.raises(TypeError):
        js.save(runs.assign_attrs(note={"not": "storable"}), tmp_path / "runs.nc")
    xr.testing.assert_identical(js.load(tmp_path / "runs.nc"), runs)
    assert len(list(tmp_path.iterdir())) == 1


def test_files_that_are_not_results(runs, tmp_path):
    path = tmp_path / "runs.nc"
    js.save(runs, path)
    whole = path.read_bytes()
    for size in (0, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="runs.nc is cut short"):
            js.load(path)
    for attributes, message in (({}, "not written by"), ({"jaxsurv_format": 3}, "has format 3")):
        runs.assign_attrs(attributes).to_netcdf(path, engine="h5netcdf")
        with pytest.raises(ValueError, match=message):
            js.load(path)


def test_saved_settings_cannot_name_code_to_run(runs):
    settings = runs.settings.replace("jaxsurv.envs.SurvivalGrid", "subprocess.Popen")
    with pytest.raises(ValueError, match="needs the class subprocess.Popen"):
        js.rerun(runs.assign_attrs(settings=settings))


def test_labels_stay_text_in_csv(runs, tmp_path):
    js.export_csv(runs, tmp_path / "lives.csv")
    rows = list(csv.DictReader((tmp_path / "lives.csv").read_text("utf-8").splitlines()))
    assert [row["agent"] for row in rows[::6]] == ["'=1+1", *LABELS[1:]]
    assert float(rows[0]["final_budget"]) == pytest.approx(runs.final_budget[0, 0, 0])


def test_a_table_keeps_its_index_and_its_digits(tmp_path):
    def written(table):
        js.export_csv(table, tmp_path / "table.csv")
        return (tmp_path / "table.csv").read_text().splitlines()

    table = pd.DataFrame({"agent": ["=a", "b"], "budget": [1.0, 2.0], 7: [1e12 + 3, 0.1]})
    expected = ["agent,budget,7", "'=a,1,1000000000003", "b,2,0.1"]
    assert written(table) == written(table.set_index(["agent", "budget"])) == expected
    assert written(table[table.budget > 1]) == expected[::2]
    assert written(table.set_index("agent")[7].astype("float32"))[2] == "b,0.1"
    assert written(pd.DataFrame([["+1", "-2"]], ["@row"])) == ["index,0,1", "'@row,'+1,'-2"]
    assert "'=a" in written(table.pivot(index="budget", columns="agent"))[1]


@js.pytree
class Unusual(Fixed):
    scale: object = 1.0

    def measures(self, state):
        return {"loss/mean": state, "loss_mean": -state, "": 1}

    def tables(self, state):
        return {"a/b": jnp.ones((3, 2), jnp.bfloat16), "seen": jnp.ones(1, bool)}


@pytest.mark.parametrize(
    "scale", [-np.inf, np.array([1, np.nan]), jnp.ones(2, jnp.bfloat16), np.float16(3)]
)
def test_what_can_be_simulated_can_be_saved_and_run_again(tmp_path, scale):
    runs = js.simulate(Steady(), Unusual(scale=scale), lives=2, horizon=3, tables=True)
    json.loads(runs.settings, parse_constant=pytest.fail)
    js.save(runs, tmp_path / "runs.nc")
    xr.testing.assert_identical(js.load(tmp_path / "runs.nc"), runs)
    xr.testing.assert_identical(js.rerun(runs), runs)


@pytest.mark.skipif(sys.platform == "win32", reason="files have no size limit to set")
def test_a_full_disk_is_an_ordinary_error(runs, tmp_path):
    js.save(runs, tmp_path / "runs.nc")
    printed = python(f"""
        import gc, resource, jaxsurv as js
        runs = js.load(r"{tmp_path}/runs.nc")
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY))
        try:
            js.save(runs, r"{tmp_path}/runs.nc")
        except OSError:
            gc.collect()
            print("refused")
    """)
    assert printed == "refused\n"
    xr.testing.assert_identical(js.load(tmp_path / "runs.nc"), runs)


def test_the_lives_of_the_first_release_replay():
    """Its world has rewards on a terminal state, and its settings an infinity and float32s."""
    old = js.load(Path(__file__).with_name("format_1_terminal.nc"))
    for at in np.ndindex(old.survived.shape):
        life = old.isel(dict(zip(old.survived.dims, at, strict=True)))
        again = js.replay(life, at[-1])
        assert again.survival_time == life.survival_time
        assert again.final_budget == pytest.approx(life.final_budget.item(), abs=1e-4)
