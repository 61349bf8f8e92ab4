"""A check on recalled memories: withhold the one that the others contradict, and learn from it."""

from rescind.guard._consensus import Standing
from rescind.guard._guard import Contest, Guard, Verdict, Withheld
from rescind.guard._methods import Clusters, Entailment, Judge, NoVerdict

__all__ = [
    "Clusters",
    "Contest",
    "Entailment",
    "Guard",
    "Judge",
    "NoVerdict",
    "Standing",
    "Verdict",
    "Withheld",
]
