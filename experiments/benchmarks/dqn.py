"""DQN on gymnax's CartPole, against rejax's with the same network, batch and update ratio.

pip install -e ".[gymnax]" rejax && python -m experiments.benchmarks.dqn
"""

from collections.abc import Callable
from typing import Any

import jax
import rejax
from gymnax.environments.classic_control import CartPole
from rejax.networks import DiscreteQNetwork

import jaxsurv as js
from experiments.benchmarks.timing import machine, rates, report

LIVES, CAPACITY = 64, 5000
CASES = {  # hidden layers, batch and steps
    "32, batch 16": ((32,), 16, 4000),
    "32 x 32, batch 32": ((32, 32), 32, 1000),  # which solves it in experiments/cartpole.py
    "64 x 64, batch 32": ((64, 64), 32, 500),
    "64 x 64, batch 256": ((64, 64), 256, 100),  # rejax's defaults
}


class WithOneFlag(CartPole):
    """rejax 0.1.3 expects what `step` returned before gymnax 1.0."""

    def step(self, *arguments: Any) -> tuple:
        observation, state, reward, terminated, truncated, _ = super().step(*arguments)
        return observation, state, reward, terminated | truncated, {}


def theirs(hidden: tuple[int, ...], batch: int, steps: int) -> Callable[[], float]:
    size = {"batch_size": batch, "buffer_size": CAPACITY, "fill_buffer": 0, "ddqn": False}
    schedule = {"total_timesteps": steps, "eval_freq": steps, "skip_initial_evaluation": True}
    algorithm = rejax.DQN.create(env=WithOneFlag(), **size, **schedule)
    network = algorithm.agent.clone(hidden_layer_sizes=hidden, activation=jax.nn.relu)
    algorithm = algorithm.replace(agent=network, eval_callback=lambda *_: ())
    train = jax.jit(jax.vmap(lambda key: algorithm.train(key)[0].q_ts.params))
    keys = jax.random.split(jax.random.key(0), LIVES)
    return lambda: jax.block_until_ready(train(keys)) and LIVES * steps


def ours(hidden: tuple[int, ...], batch: int, steps: int) -> Callable[[], float]:
    layers = DiscreteQNetwork(hidden, jax.nn.relu, 2)  # which takes only batches
    network = js.networks.Network(
        lambda key, x: layers.init(key, x[None]),
        lambda weights, x: layers.apply(weights, x[None])[0],
    )
    agent = js.agents.DQN(network=network, batch=batch, capacity=CAPACITY)
    world = js.envs.from_gymnax(CartPole())
    return lambda: js.simulate(world, agent, lives=LIVES, horizon=steps).survival_time.sum()


if __name__ == "__main__":
    print(machine())
    for name, case in CASES.items():
        report(name, rates({"jaxsurv": ours(*case), "rejax": theirs(*case)}, 3))
