"""Small worlds and agents whose behaviour can be worked out by hand."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

import jaxsurv as js
from jaxsurv._compiler.cpu import CpuKernel

SEEDS = range(5)
ROOT = Path(__file__).parents[1]


@js.pytree
class Steady:
    """One state. Pays `reward` plus noise, and is terminal after `length` steps."""

    reward: float = -1.0
    noise: float = 0.0
    length: float = float("inf")
    shown: float = 0.0
    n_states: int = 1
    n_actions: int = 4

    def reset(self, key):
        return jnp.int32(0), js.Start(0)

    def step(self, key, steps, action):
        reward = self.reward + self.noise * jax.random.normal(key, dtype=jnp.float32)
        return steps + 1, js.Outcome(jnp.int32(self.shown), reward, steps + 1 >= self.length)


@js.pytree
class Fixed:
    """Always takes one action, and counts its steps."""

    action: float = 0.0

    def init(self, key, briefing):
        return jnp.int32(0)

    def act(self, key, state, now):
        return state, jnp.int32(self.action)

    def learn(self, key, state, step):
        return state + 1

    def tables(self, state):
        return {"count": state}


def transition(state, action, reward, after, terminal=False):
    values = (state, action, float(reward), after, terminal, False)
    return js.Transition(*map(jnp.asarray, values), None, jnp.int32(0))


def briefing(n_states=3, n_actions=2):
    return js.Briefing(n_states, n_actions, jnp.int32(100), jnp.int32(0))


def taught(agent, steps, n_states=3, n_actions=2):
    """Return an agent's state after some steps, each given as for `transition`."""
    key = jax.random.key(0)
    state, learn = agent.init(key, briefing(n_states, n_actions)), jax.jit(agent.learn)
    for step in steps:
        state = learn(key, state, transition(*step))
    return state


def python(code, **environment):
    """Run code in a fresh interpreter, and return what it prints."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def command(*arguments, **options):
    line = [sys.executable, "-m", "jaxsurv", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, **options)


@contextlib.contextmanager
def compilations():
    """Collect the names of the programs that are compiled meanwhile, in any thread."""
    seen = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details.get("fun_name"))

    def optimized(kernel, original=CpuKernel.optimized):
        seen.append("kernel")
        return original(kernel)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        with mock.patch.object(CpuKernel, "optimized", optimized):
            yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def corridor(**changes):
    """Six cells, each less safe and better paid. Action 1 goes on by one cell, or by two."""
    transitions = np.zeros((6, 2, 6))
    for cell in range(6):
        transitions[cell, 0, cell] = 1
        np.add.at(transitions[cell, 1], np.minimum([cell + 1, cell + 2], 5), [0.9, 0.1])
    settings = {
        "rewards": np.arange(6.0) - 1,
        "features": np.arange(6.0)[:, None, None].repeat(2, axis=1),
        "weights": [-8.0],
        "weight_bound": 8.5,
        "conservative_policy": 0,
        "offset": 36.0,
        "episode_length": 10,
    }
    return js.envs.SafetyWorld(transitions, **settings | changes)
