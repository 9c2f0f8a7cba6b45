"""A benchmark for survival RL: families of seeded worlds, and baselines tuned for each."""

from jaxsurv.suite.families import FAMILIES, OPTIONAL_FAMILIES, Family
from jaxsurv.suite.report import figure
from jaxsurv.suite.rivals import baselines
from jaxsurv.suite.running import limits, run
from jaxsurv.suite.scores import against_best, leaderboard, score
from jaxsurv.suite.tuning import tune

__all__ = [
    "FAMILIES",
    "OPTIONAL_FAMILIES",
    "Family",
    "against_best",
    "baselines",
    "figure",
    "leaderboard",
    "limits",
    "run",
    "score",
    "tune",
]
