"""The port behind which a space's tables are kept, and the plainest way to keep them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import Protocol
from zlib import crc32

from rescind_schema.stored.codec import Head, Sealed
from rescind_schema.stored.rows import Row

Key = int | str

#: What CPython spends on a row, on a row's content besides its bytes, and on a list of links.
ROW_BYTES, _CONTENT_BYTES, _LINKS_BYTES = 560, 300, 240


class Index(IntEnum):
    """An index maps a key to a sorted set of row ids. The numbers are stored."""

    CHILDREN = 1  # record -> the records and reads that came from it
    SLOT = 2  # slot -> all its records
    HOLDERS = 3  # slot -> its live records and their challengers, but one for each group of repeats
    TIMELINE = 4  # session -> its turns and reads
    STAGED = 5  # transaction -> its records
    READS = 6  # transaction or action -> its reads
    STEPS = 7  # cascade or healing -> its steps
    WITHIN = 8  # cascade -> those that began in its course
    NOTES = 9  # record, session or grant -> the notes on it
    REBUILDS = 10  # session -> its rebuilds
    COPIES = 11  # record -> those that replay it, answer it or stand for it
    RECAPS = 12  # session -> its recaps
    REPEATS = 13  # the first of a group of repeats -> those of the group that are live
    GRANTS = 32  # from here on the only key is 0
    SESSIONS = 33
    ERASURES = 34
    PENDING = 35
    OPEN_TRANSACTIONS = 36
    OPEN_CASCADES = 37
    UNSPENT_GRANTS = 38
    TAINTED = 39  # the records that a healing could give back
    OPEN_HEALINGS = 40
    APPROVALS = 41  # requests that are neither used nor known to have lapsed
    OBJECTIONS = 42  # actions that only shadow mode let through
    DEEDS = 43  # the tag of an erased action that still waits for review -> that action
    PENDING_DEEDS = 44  # `tool_key` -> that tool's actions that wait for an operator
    SUSPENDED = 48  # memories that an operator paused
    WRITERS = 50  # `tool_key` of an agent, a source or a tool -> the blocks that have its records
    REPAIRS = 51  # the steps of the cascades that take something back
    DOCUMENTS = 56  # `tool_key` of a source, or 0 for all -> the latest version of each document
    VERSIONS = 57  # keyed hash of a document's name -> its versions
    WITHDRAWN = 58  # `tool_key` of a source -> its passages that are tainted
    LINKS = 59  # an included record's number in its own space, or a key below -> the links
    FOLLOWING = 60  # `tool_key` of an included space's repair -> the cascades that carry it on
    NAMED = 64  # keyed hash of a slot's name, a session's name or a tool call -> its rows
    OWNED = 65  # keyed hash of an owner -> their records, sessions and grants; 0 -> unowned records
    SUBJECTS = 66  # keyed hash of a stem -> the records whose subject begins with it


#: The keys in `LINKS` of every link, and of those whose originals are no passages.
ALL_LINKS, DEPENDENT_LINKS = 0, -1


@lru_cache(maxsize=1024)
def tool_key(tool: str) -> int:
    return crc32(tool.encode())


@dataclass(slots=True)
class Changes:
    """What some events did to the tables."""

    rows: dict[Key, Row] = field(default_factory=dict)
    #: For each index and key: the ids added (True) and removed (False).
    links: dict[tuple[Index, int], dict[int, bool]] = field(default_factory=dict)
    #: Content, not yet sealed, by row and part.
    parts: dict[int, dict[str, bytes]] = field(default_factory=dict)
    erased: set[int] = field(default_factory=set)
    #: By session, what `links` adds to its timeline, sorted as far as anybody has asked.
    timelines: dict[int, list[int]] = field(default_factory=dict, compare=False)


class Store(Protocol):
    head: Head

    def row(self, key: Key) -> Row | None: ...

    def members(self, index: Index, key: int, after: int, reverse: bool) -> Iterator[int]:
        """The ids above `after`, lazily."""

    def part(self, row: int, name: str) -> bytes | None:
        """One part of a row's content, unsealed."""

    def apply(self, changes: Changes, sealed: Sequence[Sealed], head: Head) -> None:
        """Take in one entry. `sealed` is `changes.parts` as the log has it."""


class MemoryStore:
    def __init__(self) -> None:
        self.head = Head()
        self.rows: dict[Key, Row] = {}
        self.links: dict[tuple[Index, int], list[int]] = {}
        self.parts: dict[int, dict[str, bytes]] = {}
        self._part_bytes = 0

    @property
    def weight(self) -> int:
        overhead = len(self.rows) * ROW_BYTES + len(self.parts) * _CONTENT_BYTES
        return overhead + len(self.links) * _LINKS_BYTES + self._part_bytes

    def row(self, key: Key) -> Row | None:
        return self.rows.get(key)

    def members(self, index: Index, key: int, after: int, reverse: bool) -> Iterator[int]:
        ids = self.links.get((index, key))
        if not ids:
            return iter(())
        places = range(bisect_right(ids, after), len(ids))
        return map(ids.__getitem__, reversed(places) if reverse else places)

    def part(self, row: int, name: str) -> bytes | None:
        parts = self.parts.get(row)
        return parts.get(name) if parts else None

    def apply(self, changes: Changes, sealed: Sequence[Sealed], head: Head) -> None:
        self.rows.update(changes.rows)
        for key, members in changes.links.items():
            ids = self.links.setdefault(key, [])
            for member, wanted in members.items():
                place = bisect_left(ids, member)
                present = place < len(ids) and ids[place] == member
                if wanted and not present:
                    ids.insert(place, member)
                elif present and not wanted:
                    del ids[place]
            if not ids:
                del self.links[key]
        for row, parts in changes.parts.items():
            held = self.parts.setdefault(row, {})
            for name, data in parts.items():
                self._part_bytes += len(data) - len(held.get(name, b""))
                # A copy, since msgspec leaves up to half as much again unused after its output.
                held[name] = bytes(memoryview(data))
        for row in changes.erased:
            self._part_bytes -= sum(map(len, self.parts.pop(row, {}).values()))
        self.head = head
