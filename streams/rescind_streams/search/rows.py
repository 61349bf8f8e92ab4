"""What the index knows of each record besides its content: whose it is, and what is next to it."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

from rescind_streams.search.entries import Entry
from rescind_streams.search.segments import Segment

NO_ROW = -1
_REMOVED = 0
#: Whose records a search ranks. Among them None stands for nobody's, and in their place for all.
Owners = Collection[str | None] | None


class Pool(NamedTuple):
    """The rows that one search may rank.

    Term statistics come from the pool alone, so a score says nothing of another owner's records.
    """

    groups: Collection[int]
    size: int
    mean_length: float


class Rows:
    """Columns by row number. A group is one owner's memories, or one owner's turns.

    A long record's row is followed by one for each of its passages. Those are scored like any
    other, and then count towards the record's own.
    """

    def __init__(self) -> None:
        self.ids = array("q")
        self.groups = array("i")
        self.before = array("i")
        self.after = array("i")
        #: The same number for rows that are copies of each other.
        self.wordings = array("q")
        #: The row of the record that a row is, or is a passage of.
        self.wholes = array("i")
        #: For a long record, how much of its score is its best passage's.
        self.shares = array("f")
        #: The rows that are passages.
        self.passages = array("i")
        self.group_count = _REMOVED + 1
        self._group_of: dict[tuple[str | None, bool], int] = {}
        self._sizes: Counter[int] = Counter()
        self._lengths: dict[int, int] = defaultdict(int)
        #: For the first `_mapped` rows. It would be a third of an index that has only keywords.
        self._row_of: dict[int, int] = {}
        self._mapped = 0
        self._latest: dict[tuple[int, int], int] = {}
        self._members: dict[int, array[int]] = defaultdict(partial(array, "i"))

    def append(self, entry: Entry, length: int, wording: int) -> None:
        row, group = len(self.ids), self._group((entry.owner, entry.turn))
        self.ids.append(entry.id)
        self.groups.append(group)
        self.wordings.append(wording)
        self.before.append(NO_ROW)
        self.after.append(NO_ROW)
        self._count(row, group, length, entry.session, entry.share)

    def extend(self, segment: Segment) -> None:
        """As `append` for each record, a column at a time."""
        rows = range(len(self.ids), len(self.ids) + len(segment.ids))
        keys = list(zip(segment.owners, segment.turns, strict=True))
        group_of = {key: self._group(key) for key in dict.fromkeys(keys)}
        groups = list(map(group_of.__getitem__, keys))
        self.ids.fromlist(segment.ids)
        self.groups.fromlist(groups)
        self.wordings.fromlist(segment.wordings)
        self.before.fromlist([NO_ROW] * len(rows))
        self.after.fromlist([NO_ROW] * len(rows))
        shares = map(segment.shares.get, segment.ids)
        for columns in zip(rows, groups, segment.lengths, segment.sessions, shares, strict=True):
            self._count(*columns)

    def find(self, id: int) -> int:
        if self._mapped < len(self.ids):
            new = slice(self._mapped, None)
            self._row_of.update(zip(self.ids[new], self.wholes[new], strict=True))
            self._mapped = len(self.ids)
        return self._row_of.get(id, NO_ROW)

    def passages_of(self, row: int) -> range:
        """Empty for a record that is not long."""
        end = row + 1
        while end < len(self.wholes) and self.wholes[end] == row:
            end += 1
        return range(row + 1, end)

    def owners_of(self, rows: Iterable[int]) -> set[str | None]:
        groups = {self.groups[row] for row in rows}
        return {owner for (owner, _), group in self._group_of.items() if group in groups}

    def has_owner(self, owner: str) -> bool:
        return (owner, False) in self._group_of or (owner, True) in self._group_of

    def remove(self, lengths: dict[int, int]) -> None:
        """Forget rows that `find` gave, with their lengths, and any owner left with none."""
        for row, length in lengths.items():
            group, self.groups[row] = self.groups[row], _REMOVED
            self.wordings[row] = 0
            for passage in self.passages_of(row):
                self.groups[passage], self.wordings[passage] = _REMOVED, 0
            del self._row_of[self.ids[row]]
            self._sizes[group] -= 1
            self._lengths[group] -= length
        self._group_of = {key: group for key, group in self._group_of.items() if self._sizes[group]}

    def newest(self, owner: str | None) -> Iterator[int]:
        """The rows of an owner's memories, from the latest back."""
        group = self._group_of.get((owner, False))
        rows = reversed(self._members[group]) if group else ()
        return (row for row in rows if self.groups[row] != _REMOVED)

    def pool(self, owners: Owners, turns: bool) -> Pool:
        keys = self._group_of if owners is None else product(owners, (False, True))
        groups = {
            self._group_of[key] for key in keys if key in self._group_of and (turns or not key[1])
        }
        size = sum(self._sizes[group] for group in groups)
        length = sum(self._lengths[group] for group in groups)
        return Pool(groups, size, length / size if length else 1.0)

    def _group(self, key: tuple[str | None, bool]) -> int:
        if key not in self._group_of:
            self._group_of[key] = self.group_count
            self.group_count += 1
        return self._group_of[key]

    def _count(self, row: int, group: int, length: int, session: int, share: float | None) -> None:
        self.shares.append(share or 1.0)
        if row and self.ids[row] == self.ids[row - 1] and self.groups[row - 1] != _REMOVED:
            self.wholes.append(self.wholes[row - 1])
            self.passages.append(row)
            return
        self.wholes.append(row)
        self._sizes[group] += 1
        self._lengths[group] += length
        self._members[group].append(row)
        if session:
            self._link(row, session)

    def _link(self, row: int, session: int) -> None:
        """Make a row the neighbour of the last one of its session and its group."""
        key = session, self.groups[row]
        if (before := self._latest.get(key, NO_ROW)) != NO_ROW:
            self.before[row], self.after[before] = before, row
        self._latest[key] = row
