"""Users' agents through `simulate`, against the user's own `jit` of `vmap` of `scan`.

python -m experiments.benchmarks.own_agents [--backend=NAME] [WORD ...]
"""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random

import jaxsurv as js
from experiments.benchmarks import user_agents as own
from experiments.benchmarks.timing import machine, rates

GRID, ARMS = js.envs.SurvivalGrid(), js.envs.Tabular.bernoulli_bandit(np.linspace(0.3, 0.7, 10))
CASES = {  # with the number of lives, and the horizon
    "Q(lambda)": (GRID, own.Traces(), 256, 10_000),
    "Dyna": (GRID, own.Dyna(), 256, 10_000),
    "a cond on the time": (GRID, own.Forgetting(), 256, 20_000),
    "DQN": (GRID, own.DQN(), 32, 2000),
    "DQN, 256 lives": (GRID, own.DQN(), 256, 200),
    "DQN, 4 lives": (GRID, own.DQN(), 4, 10_000),
    "DQN, every 8th step": (GRID, own.DQN(period=8), 64, 4000),
    "DQN, 256 units": (GRID, own.DQN(256, period=4), 16, 400),
    "UCB1": (ARMS, own.UCB1(), 512, 20_000),
    "Thompson": (ARMS, own.Thompson(), 512, 2000),
    "Thompson, jax.random.beta": (ARMS, own.Thompson(random.beta), 512, 500),
}


@functools.partial(jax.jit, static_argnums=(2, 3))
def by_hand(env: js.Environment, agent: js.Agent, lives: int, horizon: int) -> Array:
    def life(key: Array) -> Array:
        def step(carry: tuple, inputs: tuple) -> tuple:
            (world, state, seen, total), (key, time) = carry, inputs
            for_act, for_world, for_learn = random.split(key, 3)
            state, action = agent.act(for_act, state, js.Situation(seen, total, time))
            world, (after, reward, terminal, restarted, *_) = env.step(for_world, world, action)
            done = js.Transition(seen, action, reward, after, terminal, restarted, None, time)
            return (world, agent.learn(for_learn, state, done), after, total + reward), None

        world, start = env.reset(key)
        state = agent.init(key, js.Briefing(env.n_states, env.n_actions, horizon, *start))
        times = random.split(key, horizon), jnp.arange(horizon)
        return lax.scan(step, (world, state, start.observation, 0.0), times)[0][-1]

    return jax.vmap(life)(random.split(random.key(0), lives))


def race(env: js.Environment, agent: js.Agent, lives: int, horizon: int, backend: str) -> str:
    model, recording, used = env.prepare(), own.recording(agent), set()

    def ours(agent: js.Agent, tables: bool) -> float:
        runs = js.simulate(env, agent, lives=lives, horizon=horizon, tables=tables, backend=backend)
        used.add(runs.attrs["backend"])
        return lives * horizon

    contenders = {
        "by hand": lambda: by_hand(model, agent, lives, horizon).block_until_ready().size * horizon,
        "plain": lambda: ours(agent, False),
        "recording": lambda: ours(recording, True),
    }
    theirs, plain, recorded = rates(contenders, 3).values()
    ratios = " | ".join(f"{np.median(x / theirs):.2f}" for x in (plain, recorded))
    return f"{', '.join(used)} | {np.median(plain) / 1e6:.3g} | {ratios}"


def main(arguments: list[str]) -> None:
    flags = [x.removeprefix("--backend=") for x in arguments if x.startswith("--")]
    words = [x for x in arguments if not x.startswith("--")]
    print(machine(), end="\n\n")
    print("| Agent | Back end | Million steps a second | Over the user's own | With records |")
    print("|---|---|--:|--:|--:|")
    for name, case in CASES.items():
        if not words or any(word in name for word in words):
            print(f"| {name} | {race(*case, *flags or ['auto'])} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
