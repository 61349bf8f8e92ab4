"""One space's search index. It lives in memory only, so no file holds a word or a vector of it."""

from collections.abc import Callable, Iterable, Iterator

from rescind_streams.state.search.keywords import Keywords, rarity, saturation
from rescind_streams.state.search.rows import NO_ROW, Rows


class SearchIndex:
    def __init__(self) -> None:
        self._rows = Rows()
        self._keywords = Keywords()

    def add(
        self,
        id: int,
        text: str,
        *,
        session: int,
        owner: str | None,
        turn: bool,
        vector: bytes | None = None,
    ) -> None:
        self._rows.append(id, self._keywords.append(text), session, owner, turn)

    def remove(self, ids: Iterable[int]) -> None:
        rows = {self._rows.find(id) for id in ids} - {NO_ROW}
        self._rows.remove({row: self._keywords.lengths[row] for row in rows})
        self._keywords.remove(rows)

    def rank(
        self,
        query: str,
        vector: bytes | None,
        *,
        owner: str | None,
        everyone: bool,
        turns: bool,
        admit: Callable[[int], bool],
    ) -> Iterator[tuple[int, float]]:
        pool = self._rows.pool(owner, everyone, turns)
        groups, lengths = self._rows.groups, self._keywords.lengths
        scores: dict[int, float] = {}
        for _, rows, counts in self._keywords.matching(query):
            held = [
                pair for pair in zip(rows, counts, strict=True) if groups[pair[0]] in pool.groups
            ]
            weight = rarity(len(held), pool.size)
            for row, count in held:
                gain = weight * saturation(count, lengths[row] / pool.mean_length)
                scores[row] = scores.get(row, 0.0) + gain
        ids = self._rows.ids
        best = sorted(scores, key=lambda row: (scores[row], row), reverse=True)
        return ((ids[row], scores[row]) for row in best if admit(ids[row]))
