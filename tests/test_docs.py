"""The examples in the docs and under experiments/ have to run."""

import importlib.util
import re
import tomllib
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest

from experiments.benchmarks import user_agent
from jaxsurv._study.execution import run
from jaxsurv.cli.experiment import read_experiment
from tests.helpers import ROOT

PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.stem)
def test_python_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    if not importlib.util.find_spec("gymnax"):  # it does not support the newest JAX
        blocks = [block for block in blocks if "import gymnax" not in block]
    exec(compile("\n".join(blocks), page.name, "exec"), {"__name__": page.stem})
    plt.close("all")
    assert capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/*.toml")), ids=lambda x: x.stem)
def test_experiment_files(path):
    asked = tomllib.loads(path.read_text("utf-8"))
    runs = run(replace(read_experiment(path, [user_agent]), lives=4, horizon=20))
    if "agents" in asked:
        assert runs.agent.values.tolist() == list(asked["agents"])
    if "budget" in asked:
        assert np.unique(runs.initial_budget).tolist() == sorted(np.ravel(asked["budget"]))
    ended = ~runs.survived | runs.terminated
    assert (ended | (runs.survival_time == 20)).all()
    assert runs.total_reward.std() > 0


def test_a_whole_study_on_many_worlds_takes_under_forty_lines():
    page = (ROOT / "docs/many_worlds.md").read_text("utf-8")
    assert page.split("```")[1].count("\n") < 40
