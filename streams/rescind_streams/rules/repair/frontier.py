"""The records that a walk has found and not yet visited, lowest id first.

It has to outlive the process, and may be too large to write out at each step. So each step stores
only what it added, as a sorted *run*, and the cascade's progress has the next id of each run. A run
is read when that id's turn comes.
"""

from bisect import bisect_right
from collections.abc import Sequence
from heapq import heapify, heappop, heappush

from rescind_schema.stored import rows
from rescind_streams.state.tables import Tables

#: Stands for the step that is being taken. Runs that are not stored have numbers below it.
_THIS_STEP = 0


class Frontier:
    def __init__(
        self, tables: Tables, waiting: Sequence[tuple[int, int]], *runs: Sequence[int], after: int
    ) -> None:
        """`runs` are sorted, and are worked out anew for each step."""
        self._tables, self._heap = tables, list(waiting)
        self._runs = {_THIS_STEP - place: run for place, run in enumerate(runs, 1)}
        self._added: set[int] = set()
        heapify(self._heap)
        for run in self._runs:
            self._go_on(run, after)

    def __bool__(self) -> bool:
        return bool(self._heap)

    def add(self, number: int) -> None:
        if number not in self._added:
            self._added.add(number)
            heappush(self._heap, (number, _THIS_STEP))

    def pop(self) -> int:
        number = self._heap[0][0]
        while self._heap and self._heap[0][0] == number:
            if (run := heappop(self._heap)[1]) != _THIS_STEP:
                self._go_on(run, number)
        self._added.discard(number)
        return number

    def save(self, step: int) -> tuple[list[int], tuple[tuple[int, int], ...]]:
        """What `step` has to store as its run, and what the progress has to store as `waiting`."""
        queued = sorted(self._added)
        waiting = [head for head in self._heap if head[1] > _THIS_STEP]
        return queued, tuple(sorted(waiting + [(first, step) for first in queued[:1]]))

    def _go_on(self, run: int, after: int) -> None:
        if run not in self._runs:
            self._runs[run] = self._tables.need(rows.Step, run).queued
        if (place := bisect_right(self._runs[run], after)) < len(self._runs[run]):
            heappush(self._heap, (self._runs[run][place], run))
