"""Ranking by context: an answer often shares no word with the question that came just before it."""

import heapq
from collections.abc import Callable, Iterable, Iterator

from rescind_streams.search.rows import NO_ROW, Rows

# How much of the gap to a better record a neighbour closes, one and two places away in its
# session. Two places away is the same speaker's last or next remark. Each is under 1, so a
# neighbour never outranks the record that lifted it, and `lifted` can be lazy.
LIFTS = (0.5, 0.5)


def lifted(
    best_first: Iterable[int],
    own_score: Callable[[int], float | None],
    rows: Rows,
    admit: Callable[[int], bool],
) -> Iterator[tuple[int, float]]:
    """Admitted rows and their scores after lifting, best first.

    `best_first` is in the order of `own_score`, which is None for a row that does not match.
    """
    waiting: list[tuple[float, int, int]] = []
    given: set[int] = set()

    def release(bar: float) -> Iterator[tuple[int, float]]:
        while waiting and -waiting[0][0] > bar:
            score, _, row = heapq.heappop(waiting)
            if row not in given and admit(row):
                given.add(row)
                yield row, -score

    for row in best_first:
        score = own_score(row)
        assert score is not None
        yield from release(score)
        if not admit(row):
            continue
        if row not in given:
            given.add(row)
            yield row, score
        for links in (rows.before, rows.after):
            neighbour = row
            for lift in LIFTS:
                neighbour = links[neighbour]
                if neighbour == NO_ROW:
                    break
                own = own_score(neighbour)
                if own is not None and own < score:
                    raised = own + lift * (score - own)
                    heapq.heappush(waiting, (-raised, rows.ids[neighbour], neighbour))
