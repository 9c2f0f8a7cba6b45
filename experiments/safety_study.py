"""The safety agents on 1,000 worlds, with the variants that docs/lobisarl.md reports.

python experiments/safety_study.py [SEED]
"""

import sys

import jaxsurv as js
from jaxsurv.papers import lobisarl


def main(seed: int = 2027) -> None:
    agents = lobisarl.AGENTS | {"LoBiSaRL, project": js.agents.LoBiSaRL(rule="project")}
    runs = lobisarl.study(agents, 1000, seed=seed, tables=True, progress=True)
    missed = (runs.table_score < runs.table_lower) | (runs.table_score > runs.table_upper)
    table = lobisarl.table(runs).assign(bounds_failed=missed.any("state").sum("life").values)
    shown = "agent|^reward|unsafe_actions_(mean|sd)|lives_below_z|bounds_failed"
    print(table.filter(regex=shown).round(3).to_string(index=False))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
