"""Every public name has a full docstring, and the examples in all docstrings run."""

import doctest
import inspect
import re

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxsurv as js
from tests.helpers import ROOT

MODULES = js, js.agents, js.envs, js.plots, js.safety, js.sampling, js.solvers
MODULES += js.networks, js.suite, js.papers.stq, js.papers.lobisarl


def public():
    for module in MODULES:
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value):
                yield f"{module.__name__}.{name}", value
            if inspect.isclass(value) and name in ("Tabular", "Policy"):
                own = [x for x, member in vars(value).items() if isinstance(member, classmethod)]
                yield from ((f"{name}.{x}", getattr(value, x)) for x in own)


PUBLIC = dict(public())
each_public_name = pytest.mark.parametrize("name", PUBLIC)


@each_public_name
def test_arguments_and_results_are_described(name):
    value, text = PUBLIC[name], inspect.getdoc(PUBLIC[name])
    is_contract = value.__module__ == "jaxsurv.protocols" or value is js.Status
    described = re.findall(r"^    ([\w, ]+):", text, re.MULTILINE)
    if not getattr(value, "_is_protocol", False) and value is not js.Status:
        assert set(inspect.signature(value).parameters) <= set(", ".join(described).split(", "))
    if not inspect.isclass(value) and inspect.signature(value).return_annotation is not None:
        assert "Returns:" in text
    assert is_contract or ">>>" in text


@pytest.mark.slow
@each_public_name
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, names = doctest.DocTestRunner(), {"js": js, "jax": jax, "jnp": jnp, "np": np}
    for example in doctest.DocTestFinder().find(PUBLIC[name], name, False, names):
        runner.run(example)
    plt.close("all")
    assert not runner.failures


def test_the_reference_lists_every_public_name():
    pages = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.rst"))
    for name in PUBLIC:
        module, _, short = name.rpartition(".")
        assert re.search(rf"automodule:: {module}\n|(::|:members:.*) {short}\b", pages), name
