import gc
import os

import jax
import matplotlib as mpl
import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # processes share a GPU
gc.set_threshold(100_000, 50, 100)  # JAX's caches make each full collection slow
mpl.use("Agg")
settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--long", type=int, default=1, help="Run so many times more random cases.")
    parser.addoption("--optimized", action="store_true", help="Let XLA compile as for users.")


def pytest_generate_tests(metafunc):
    """Give a test marked `seeds(n)` the seeds from 0: n of them, or more with `--long`."""
    if mark := metafunc.definition.get_closest_marker("seeds"):
        metafunc.parametrize("seed", range(mark.args[0] * metafunc.config.getoption("long")))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Most tests spend longer in XLA's optimizer than it could save them."""
    is_optimized = item.config.getoption("optimized") or item.get_closest_marker("optimized")
    jax.config.update("jax_disable_most_optimizations", not is_optimized)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(not is_optimized)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keep the command line's compiled programs out of the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
