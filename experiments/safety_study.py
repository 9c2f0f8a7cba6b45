"""The figures of docs/lobisarl.md and docs/scout.md: 1,000 worlds for one episode, 200 for many.

python experiments/safety_study.py [SEED]
"""

import sys

import xarray as xr

import jaxsurv as js
from jaxsurv.papers import lobisarl


def show(title: str, runs: xr.Dataset) -> None:
    missed = (runs.table_score < runs.table_lower) | (runs.table_score > runs.table_upper)
    table = lobisarl.table(runs).assign(bounds_failed=missed.any("state").sum("life").values)
    shown = "agent|^reward_(mean|sd)|unsafe_actions_(mean|sd)|lives_below_z|bounds_failed"
    print(title, table.filter(regex=shown).round(3).to_string(index=False), sep="\n", flush=True)


def main(seed: int = 31415) -> None:
    agents = lobisarl.AGENTS | {"LoBiSaRL, project": js.agents.LoBiSaRL(rule="project")}
    show("2,000 samples", lobisarl.study(agents, 1000, seed=seed, tables=True))
    for title, (env, labels) in lobisarl.PAPERS_SETTING.items():
        chosen = {label: agents[label] for label in labels}
        show(title, lobisarl.study(chosen, 1000, env, seed=seed, tables=True))

    scouts = {label: x for label, x in lobisarl.LEARNERS.items() if x.rate}
    runs = lobisarl.learning(scouts, 200, seed=seed)
    columns = {
        f"episodes {first} to {last}": runs.episode_reward.sel(episode=slice(first, last)).mean(
            "episode"
        )
        for first, last in ((1, 1), (1, 20), (91, 100))
    }
    columns["unsafe episodes"] = runs.unsafe_episodes
    columns["certified states"] = runs.mean_certified_states.isel(time=-1, drop=True)
    print(xr.Dataset(columns).mean("life").to_dataframe().round(3).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
