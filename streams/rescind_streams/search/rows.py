"""What the index knows of each record besides its content: whose it is, and what is next to it."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

NO_ROW = -1
_REMOVED = 0


class Pool(NamedTuple):
    """The rows that one search may rank.

    Term statistics come from the pool alone, so a score says nothing of another owner's records.
    """

    groups: Collection[int]
    size: int
    mean_length: float


class Rows:
    """Columns by row number. A group is one owner's memories, or one owner's turns."""

    def __init__(self) -> None:
        self.ids = array("q")
        self.groups = array("i")
        self.before = array("i")
        self.after = array("i")
        #: The same number for rows that are copies of each other.
        self.wordings = array("q")
        self.group_count = _REMOVED + 1
        self._group_of: dict[tuple[str | None, bool], int] = {}
        self._sizes: Counter[int] = Counter()
        self._lengths: Counter[int] = Counter()
        self._latest: dict[tuple[int, int], int] = {}

    def append(
        self, id: int, length: int, wording: int, session: int, owner: str | None, turn: bool
    ) -> None:
        row = len(self.ids)
        group = self._group_of.setdefault((owner, turn), self.group_count)
        self.group_count = max(self.group_count, group + 1)
        self._sizes[group] += 1
        self._lengths[group] += length
        before = NO_ROW
        if session:
            before = self._latest.get((session, group), NO_ROW)
            self._latest[session, group] = row
        if before != NO_ROW:
            self.after[before] = row
        self.ids.append(id)
        self.groups.append(group)
        self.wordings.append(wording)
        self.before.append(before)
        self.after.append(NO_ROW)

    def find(self, id: int) -> int:
        row = bisect_left(self.ids, id)
        found = row < len(self.ids) and self.ids[row] == id and self.groups[row] != _REMOVED
        return row if found else NO_ROW

    def remove(self, lengths: dict[int, int]) -> None:
        """Forget these rows, given with their lengths, and the name of an owner left with none."""
        for row, length in lengths.items():
            group, self.groups[row] = self.groups[row], _REMOVED
            self.wordings[row] = 0
            self._sizes[group] -= 1
            self._lengths[group] -= length
        self._group_of = {key: group for key, group in self._group_of.items() if self._sizes[group]}

    def pool(self, owner: str | None, everyone: bool, turns: bool) -> Pool:
        keys = (
            self._group_of
            if everyone
            else [(name, turn) for name in (None, owner) for turn in (False, True)]
        )
        groups = {
            self._group_of[key] for key in keys if key in self._group_of and (turns or not key[1])
        }
        size = sum(self._sizes[group] for group in groups)
        length = sum(self._lengths[group] for group in groups)
        return Pool(groups, size, length / size if length else 1.0)
