"""What each part of DeepSTQ adds, on the default field and on the first ten test fields.

python experiments/deep_stq.py [STEM]
"""

import functools
import sys

import jaxsurv as js
from jaxsurv.plots.style import new_figure

FIELD, SEED = js.envs.SurvivalField(), 2027
# No far spot repays the search here, and the shift is far above every true value.
POOR_FIELD = js.envs.SurvivalField(spots=[(6, 1, 2.5)])
BUDGETS = {50: "tight", 100: "tight", 300: "easy"}  # with the budget that DQN was tuned for


def contest(worlds: list[js.Environment], budget: int, lives: int) -> None:
    unshifted = js.networks.FourierNetwork(value_scale=10)  # as it is with the shift
    agents = js.suite.baselines("fields", BUDGETS[budget]) | {
        "thermostat": js.agents.DeepSTQ(initial_value=0, network=unshifted),
        "shift": js.agents.DQN(initial_value=100),
        "both": js.agents.DeepSTQ(),
    }
    runs = js.simulate(worlds, agents, budget, lives=lives, seed=SEED)
    runs, across = (runs, "env") if len(worlds) > 1 else (runs.isel(env=0), None)
    print(f"{len(worlds)} field(s), from {budget}")
    for table in (
        js.summarize(runs, ["final_budget"], across=across),
        js.compare(runs, "both", "shift", ["survived", "final_budget"], across=across),
    ):
        print(js.format_table(table, "markdown"), end="\n\n", flush=True)


def draw(stem: str) -> None:
    agent = js.agents.DeepSTQ()
    life = js.simulate(FIELD, agent, 300, lives=1, seed=SEED, trace=True, tables=True).isel(life=0)
    figure = new_figure(7.2, 3.6)
    upper, lower = figure.subplots(2)
    js.plots.path(FIELD, life.isel(step=slice(300)), ax=js.plots.field_map(FIELD, ax=upper))
    upper.lines[0].set_color("white")
    values = functools.partial(agent.action_values, FIELD, life.table_q_parameters)
    js.plots.field_map(FIELD, values, "Learned Q", ax=lower)
    js.plots.save_figure(figure, stem)


def main(stem: str = "results/field") -> None:
    draw(stem)
    fields = list(js.suite.OPTIONAL_FAMILIES["fields"].test_worlds(10).values())
    for budget in BUDGETS:
        contest([FIELD], budget, 500)
        contest(fields, budget, 50)
        contest([POOR_FIELD], budget, 500)


if __name__ == "__main__":
    main(*sys.argv[1:])
