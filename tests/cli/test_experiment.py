import re
from dataclasses import replace

import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv._engine import scheduler
from jaxsurv.cli.experiment import read_experiment
from jaxsurv.cli.report import run_into
from tests.helpers import ROOT, Fixed, Steady

LONG = """
budget = 100
lives = 128
horizon = 600_000
[agent]
type = "STQ"
[over]
agent.initial_value = [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160]
"""


def write(folder, text, encoding="utf-8"):
    (folder / "study.toml").write_bytes(text.encode(encoding))
    return folder / "study.toml"


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    clean = ROOT / "experiments/maze.toml"
    saved = write(tmp_path, clean.read_text().replace("\n", "\r\n"), "utf-8-sig")
    assert read_experiment(saved).to_json() == read_experiment(clean).to_json()
    with pytest.raises(ValueError, match="study.toml: the file must be saved as UTF-8"):
        read_experiment(write(tmp_path, LONG, "utf-16"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lives", "live", "unknown key 'live'. Did you mean 'lives'"),
        ("128", '"many"', "lives must be a whole number, got 'many'"),
        ('"STQ"', '"stq"', r"\[agent\]: unknown type 'stq'. Did you mean 'STQ'"),
        (
            '"STQ"',
            '"STQ"\nepsilom = 0',
            r"\[agent\]: unknown key 'epsilom'. Did you mean 'epsilon'",
        ),
        ('"STQ"', '"STQ"\nepsilon = "0.1"', r"\[agent\]: epsilon must be a number"),
        ('"STQ"', '"STQ"\nseed = 1', "'seed' belongs at the top"),
        ('"STQ"', '"TwoModes"', "the key 'cautious' is missing"),
        ("[agent]", "[agents]", "agents.type must be a table"),
        ("budget = 100", 'trace = "no"', "trace must be true or false"),
        ("budget = 100", "budget 100", "line 2"),
        ("agent.initial_value", "agent.initial", "Did you mean 'agent.initial_value'"),
        ("[over]", '[env]\ntype = "Gymnasium"\nid = "os:Any-v0"\n[over]', "unknown id 'os:Any-v0'"),
    ],
)
def test_mistakes_name_the_file_and_the_key(tmp_path, old, new, message):
    path = write(tmp_path, LONG.replace(old, new))
    with pytest.raises(ValueError, match=f"^{re.escape(str(path))}: .*{message}"):
        read_experiment(path)


def test_another_experiments_results_are_kept(tmp_path):
    study = replace(read_experiment(write(tmp_path, LONG)), horizon=20, over=None)
    assert "survival_rate" in run_into(tmp_path, study, progress=False)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert {"runs.nc", "summary.csv", "lives.csv", "survival_curves.pdf"} <= before.keys()
    with pytest.raises(ValueError, match=r"different experiment \(it differs in seed\)"):
        run_into(tmp_path, replace(study, seed=1), progress=False)
    assert before == {path.name: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_checkpoint_refuses_changes_and_damage(tmp_path, monkeypatch):
    def simulate(scale=1.0, **options):
        def budget(key):
            return scale_of[0]

        scale_of = [scale]  # which the stored settings cannot see
        return js.simulate(Steady(), Fixed(), budget, horizon=9, checkpoint=tmp_path, **options)

    first = simulate()
    with pytest.raises(ValueError, match="different settings"):
        simulate(seed=1)
    with pytest.raises(ValueError, match="different code"):
        simulate(scale=2.0)
    block = next(tmp_path.glob("block-*"))
    block.write_bytes(block.read_bytes()[:-40])
    with pytest.raises(ValueError, match=f"{block.name} is cut short"):
        simulate()
    block.unlink()
    monkeypatch.setattr(scheduler, "workers_on", lambda devices: devices[:1] * 7)
    xr.testing.assert_identical(simulate(), first)


@pytest.mark.parametrize("desc", ['"""\n  SFH\n  FFG\n"""', '["SFH", "FFG"]'])
def test_a_lake_may_be_drawn_as_text(tmp_path, desc):
    env = f'[env]\ntype = "Gymnasium"\nid = "FrozenLake-v1"\noptions.desc = {desc}\n'
    terminal = read_experiment(write(tmp_path, LONG + env)).env.terminal
    assert terminal.tolist() == [False, False, True, False, False, True]
