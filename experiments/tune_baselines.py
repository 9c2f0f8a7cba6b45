"""Tunes every baseline for each family and budget of the suite, and writes `tuned.json`.

python experiments/tune_baselines.py [FAMILY ...]
"""

import json
import sys
from pathlib import Path

from jaxsurv.suite.families import chosen_families
from jaxsurv.suite.rivals import kinds_for
from jaxsurv.suite.tuning import tune

TUNED = Path(__file__).parents[1] / "jaxsurv" / "suite" / "tuned.json"
# These take 10 to 100 times as long a step as the others.
SMALLER = {
    "Dyna-Q": {"candidates": 128, "lives": 8},
    "R-max": {"candidates": 96, "lives": 8},
    "posterior sampling": {"candidates": 80, "lives": 8, "worlds": 6},
    "Bandit-Gambler": {"lives": 8, "worlds": 6},
    "DQN": {"candidates": 48, "lives": 4, "worlds": 4},
}


def main(*names: str) -> None:
    tuned = json.loads(TUNED.read_text("utf-8")) if TUNED.exists() else {}
    for family in chosen_families(names or None):
        for budget in family.budgets:
            found = {
                name: tune(*baseline, family, budget, **SMALLER.get(name, {}))
                for name, baseline in kinds_for(family.name).items()
            }
            tuned.setdefault(family.name, {})[budget] = found
            print(family.name, budget, found, flush=True)
            TUNED.write_text(json.dumps(tuned, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
