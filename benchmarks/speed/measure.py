"""Timing, and the form that each finding takes."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple


class Finding(NamedTuple):
    what: str
    #: Rescind's figure, and the one that it is held against.
    ours: float
    against: str
    theirs: float
    unit: str
    #: The target for `ours / theirs`. None for a figure that is only reported.
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return self.ratio >= self.at_least
        return None if self.at_most is None else self.ratio <= self.at_most


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(rivals: Mapping[str, Callable[[], object]], rounds: int, calls: int) -> dict[str, float]:
    """Seconds a call: the median of each rival's rounds, taken in turn so that noise hits all.

    A round's mean, not its median, so that periodic costs such as checkpoints are counted.
    """
    means: dict[str, list[float]] = {name: [] for name in rivals}
    for work in rivals.values():
        work()
    for _ in range(rounds):
        for name, work in rivals.items():
            means[name].append(sum(timed(work) for _ in range(calls)) / calls)
    return {name: statistics.median(times) for name, times in means.items()}


def percentile(samples: list[float], share: float) -> float:
    return sorted(samples)[min(int(len(samples) * share), len(samples) - 1)]
