import re
from dataclasses import replace

import pytest
import xarray as xr

import jaxsurv as js
from jaxsurv._engine import scheduler
from jaxsurv._study.attributes import described
from jaxsurv._study.study import Study
from jaxsurv.cli.experiment import read_experiment
from jaxsurv.cli.report import overview, run_into
from tests.helpers import ROOT, Fixed, Steady

LONG = """
budget = 100
lives = 128
horizon = 200_000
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
    assert described(read_experiment(saved)) == described(read_experiment(clean))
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
        ("agent.initial_value", "agent.initialvalue", "Did you mean 'agent.initial_value'"),
        ("[over]", '[env]\ntype = "RandomGrid"\nseed = [1, 1]\n[over]', "seed must .* none twice"),
        ("[over]", '[envs.a]\ntype = "Maze"\n[over]', r"\[envs.a\]: unknown type .*--import"),
        ("[over]", "[envs]\n[env]\n[over]", "either one table"),
        ("[over]", '[over]\n"agent.epsilon, agent.discount" = [0, 1]', "each entry of over"),
        ("[over]", '[env]\ntype = "Gymnasium"\nid = "os:Any-v0"\n[over]', "unknown id 'os:Any-v0'"),
    ],
)
def test_mistakes_name_the_file_and_the_key(tmp_path, old, new, message):
    path = write(tmp_path, LONG.replace(old, new))
    with pytest.raises(ValueError, match=f"^{re.escape(str(path))}: .*{message}"):
        read_experiment(path)


def test_another_experiments_results_are_kept(tmp_path):
    study = replace(read_experiment(write(tmp_path, LONG)), horizon=20, over=None)
    assert "survival_rate" in overview(run_into(tmp_path, study, progress=False))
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


WORLDS = """
budget = 20
lives = 6
horizon = 30
episodes = 2
[agents.STQ]
type = "STQ"
learning_rate = "1/n"
[agents.Q]
type = "QLearning"
[over]
"agent.safety_threshold, agent.exploration_threshold" = [[5, 30], [40, 90]]
"""


@pytest.mark.parametrize(
    ("tables", "labels"),
    [
        ('[env]\ntype = "RandomGrid"\nseed = [7, 3]', [7, 3]),
        (
            '[[envs]]\ntype = "RandomGrid"\nseed = 7\n[[envs]]\ntype = "RandomGrid"\nseed = 3',
            [0, 1],
        ),
        ('[envs]\na = {type = "RandomGrid", seed = 7}\nb = {type = "RandomGrid", seed = 3}', "ab"),
    ],
)
def test_several_worlds_and_chosen_combinations(tmp_path, tables, labels):
    study = read_experiment(write(tmp_path, WORLDS + tables))
    worlds = dict(zip(labels, map(js.envs.random_grid, (7, 3)), strict=True))
    agents = {"STQ": js.agents.STQ(learning_rate="1/n"), "Q": js.agents.QLearning()}
    over = {("agent.safety_threshold", "agent.exploration_threshold"): [(5, 30), (40, 90)]}
    assert described(study) == described(Study(worlds, agents, 20, 6, 30, over=over, episodes=2))


OWN = """
import jaxsurv as js
from neighbour_{name} import ACTION

@js.pytree
class Stubborn{name}(js.agents.Random):
    shift: int = 0

    def act(self, key, state, now):
        return state, ACTION + self.shift

def arms(seed, pay=1.0):
    return js.envs.Tabular.bandit([0, 0, pay * seed], 0)
"""
USES_OWN = """
lives = 2
horizon = 10
env = {{type = "arms", seed = [1, 2], pay = 3}}
agent = {{type = "Stubborn{name}", shift = 1}}
"""


def write_own(folder, name):
    (folder / f"neighbour_{name}.py").write_text("ACTION = 1")
    (folder / f"own_{name}.py").write_text(OWN.format(name=name))
    return write(folder, USES_OWN.format(name=name)), folder / f"own_{name}.py"


def test_a_users_code_runs_only_when_it_is_imported(tmp_path):
    study, code = write_own(tmp_path, "a")
    with pytest.raises(ValueError, match="unknown type 'arms'.*--import"):
        js.run_experiment(study, tmp_path / "out")
    runs = js.run_experiment(study, tmp_path / "out", imports=[code])
    assert runs.total_reward.values.tolist() == [[30, 30], [60, 60]]
    assert js.replay(js.load(tmp_path / "out/runs.nc").sel(env=2), 1).total_reward == 60
    assert (tmp_path / "out/summary_across_worlds.csv").exists()
    (tmp_path / "neighbour_a.py").write_text("ACTION = 0")
    with pytest.raises(ValueError, match="differs in the imported code"):
        js.run_experiment(study, tmp_path / "out", imports=[code])
    assert not js.run_experiment(study, tmp_path / "new", imports=code).total_reward.any()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("random.py", "", "the name 'random' is taken"),
        ("agents.txt", "", "a file named NAME.py"),
        ("own_b.py", "def Bandit(): pass", "may be jaxsurv.Bandit or own_b.Bandit"),
        ("own_c.py", "1 / 0", "importing .*own_c.py failed"),
    ],
)
def test_code_that_cannot_be_used(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    study = write(tmp_path, LONG + '[env]\ntype = "Bandit"')
    with pytest.raises((ValueError, ImportError), match=message):
        js.run_experiment(study, tmp_path, imports=[tmp_path / name])
