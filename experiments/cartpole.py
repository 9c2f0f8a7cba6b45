"""DQN learns gymnax's CartPole, which counts as solved at a mean of 475 steps an episode.

python experiments/cartpole.py [LIVES [SEED]]
"""

import sys
from dataclasses import replace

import gymnax
import optax
from flax import linen

import jaxsurv as js

STEPS, SOLVED = 150_000, 475
AGENT = js.agents.DQN(
    network=linen.Sequential(
        [linen.Dense(32), linen.relu, linen.Dense(32), linen.relu, linen.Dense(2), lambda x: 10 * x]
    ),
    epsilon=optax.linear_schedule(0.5, 0.1, 40_000),
    learning_rate=optax.linear_schedule(3e-3, 0, STEPS),
    discount=0.99,
    target_rate=0.01,
    batch=32,
    update_every=2,
    capacity=STEPS,
)


def main(lives: str = "32", seed: str = "2027") -> None:
    pole = js.envs.from_gymnax(*gymnax.make("CartPole-v1"))
    runs = js.simulate(pole, AGENT, lives=int(lives), horizon=STEPS, seed=int(seed), tables=True)
    greedy = replace(AGENT, epsilon=0, learning_rate=0, update_every=STEPS, capacity=1)
    trained = {
        f"life {i}": replace(greedy, initial_value=x) for i, x in enumerate(runs.table_q_parameters)
    }
    episodes = js.simulate(replace(pole, end="ruin"), trained, lives=100, horizon=500)
    steps = episodes.survival_time.mean("life")
    print(
        f"{int((steps >= SOLVED).sum())} of {lives} lives solve it. Mean {steps.mean():.0f} steps"
    )
    print(steps.values.round())


if __name__ == "__main__":
    main(*sys.argv[1:])
