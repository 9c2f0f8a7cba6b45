import csv
import json
from pathlib import Path

import pytest
import xarray as xr

import jaxsurv as js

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
        assert plain.jaxsurv_format == json.loads(plain.settings)["format"] == 1


def test_a_version_1_file_opens_and_runs_again():
    old = js.load(Path(__file__).with_name("format_1.nc"))
    assert dict(old.survived.sizes) == {"agent": 2, "budget": 2, "env.slip": 2, "life": 3}
    assert old.survival_time.sel(budget=2).max() == 2  # at a cost of 1 a step
    xr.testing.assert_allclose(js.rerun(old), old)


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
    for attributes, message in (({}, "not written by"), ({"jaxsurv_format": 2}, "has format 2")):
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
