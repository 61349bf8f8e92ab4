"""Ranking copies last, so that twelve tellings of one fact do not crowd out another."""

from collections.abc import Callable, Iterable, Iterator

from rescind_streams.search.neighbours import lifted
from rescind_streams.search.rows import Rows


def distinct_first(
    best_first: Iterable[int],
    own_score: Callable[[int], float | None],
    rows: Rows,
    admit: Callable[[int], bool],
) -> Iterator[tuple[int, float]]:
    """As `lifted`, but a copy of a row that has been given waits until all others have been.

    `admit` is not asked about a copy before then, so a flood of them costs little.
    """
    first_of: dict[int, int] = {}
    copies: dict[int, float] = {}

    def admit_distinct(row: int) -> bool:
        if first_of.get(rows.wordings[row], row) == row:
            return admit(row)
        copies[row] = own_score(row) or 0.0
        return False

    for row, score in lifted(best_first, own_score, rows, admit_distinct):
        first_of[rows.wordings[row]] = row
        yield row, score
    for row in sorted(copies, key=lambda row: (copies[row], rows.ids[row]), reverse=True):
        if admit(row):
            yield row, copies[row]
