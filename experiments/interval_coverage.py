"""How often the stated 95% intervals hold the truth, in every cell of the STQ study.

python experiments/interval_coverage.py [SEED [SETTING]]

The truth is the mean of 200,000 lives. Each of 400 samples of 500 of them gives one interval.
"""

import sys

import numpy as np
import pandas as pd
import xarray as xr

import jaxsurv as js
from jaxsurv.papers import stq

LIVES, SAMPLES = 500, 400
MEASURES = {
    "survived": "survival_rate",
    "survival_time": "survival_time",
    "final_budget": "final_budget",
    "exploration": "exploration",
}


def coverage(low: np.ndarray, high: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Score intervals of the shape [cells, samples]. One that is withheld claims nothing."""
    missed = (truth[:, None] < low) | (truth[:, None] > high)
    covered, withheld = 1 - missed.mean(axis=1), np.isnan(low + high).mean(axis=1)
    return {
        "least": covered.min(),
        "median": np.median(covered),
        "cells under 0.92": (covered < 0.92).sum(),
        "cells ever withheld": (withheld > 0).sum(),
    }


def in_samples(runs: xr.Dataset) -> xr.Dataset:
    """Cut each setting's lives into samples, along a new last dimension of settings."""
    lives = runs[[*MEASURES, "terminated"]].drop_vars("life")
    samples = lives.coarsen(life=LIVES).construct(life=("sample", "life"))
    return samples.assign_coords(sample=range(SAMPLES), life=range(LIVES)).assign_attrs(runs.attrs)


def main(seed: int = 2028, setting: str = "authors") -> None:
    runs = stq.study(setting, lives=LIVES * SAMPLES, seed=seed, progress=True)
    samples, rows = in_samples(runs), {}
    table = js.summarize(samples)
    for name, column in MEASURES.items():
        ends = (table[f"{column}_{end}"].values.reshape(-1, SAMPLES) for end in ("low", "high"))
        rows[f"summarize: {name}"] = coverage(*ends, runs[name].mean("life").values.ravel())

    first, *others = runs["agent"].values
    gaps = pd.concat([js.compare(samples, other, first) for other in others])
    for name in MEASURES:
        means, own = runs[name].mean("life"), gaps[gaps["measure"] == name]
        truth = (means.sel(agent=others) - means.sel(agent=first)).values.ravel()
        ends = (own[end].values.reshape(-1, SAMPLES) for end in ("low", "high"))
        rows[f"compare: {name}"] = coverage(*ends, truth)
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]), *sys.argv[2:])
