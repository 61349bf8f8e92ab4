"""A space as it stood at one checkpoint, read from `pages` as needed through a bounded cache."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, islice, takewhile
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from rescind_schema.errors import Corrupt
from rescind_schema.limits import MIB
from rescind_schema.stored import codec, rows
from rescind_schema.stored.codec import Sealed
from rescind_schema.stored.rows import Row
from rescind_schema.stored.sealing import unseal
from rescind_streams.cluster import links, pages
from rescind_streams.cluster.database import BUCKET, MissingTable
from rescind_streams.cluster.keys import Keys
from rescind_streams.cluster.pages import PAGE, PLACE
from rescind_streams.cluster.views import Checkpoint, Views
from rescind_streams.engine.loop import Stale
from rescind_streams.state.indexes import ALWAYS_ASKED, is_of_content
from rescind_streams.state.store import ROW_BYTES, Index

T = TypeVar("T")

CACHE_BYTES = 64 * MIB
#: What CPython spends on a cached read, on a row's key and sealed parts, and on a member.
_READ_BYTES, _SEALED_BYTES, _MEMBER_BYTES = 400, 400, 40
#: A scan reads twice as many pages each time, up to these, for as long as they are small.
_MOST_PAGES, _SMALL_BYTES = 8, 1 * MIB
#: Named rows are read by ranges of hashes that hold about so many. Most names that are asked for
#: do not exist, and one range answers for all of those that fall in it.
_NAMES_A_READ = 32
#: An index is read to the end of the block in which it passes either of these.
_CHANGES_A_READ, _MEMBERS_A_READ = 400, 4096
#: Walks ask about one row after another, so the links of this many are read together, unless
#: that takes more than so many changes. It divides a bucket.
_NEIGHBOURS, _CROWDED = 100, 499

_SELECT = f"SELECT block, seq, data FROM pages WHERE {PLACE}"
_PAGES = f"{_SELECT} AND key = ? AND block >= ? AND block <= ?"
_NAMES = f"{_SELECT} AND key >= ? AND key <= ?"
_OF_ROWS = f"SELECT key, seq, data FROM pages WHERE {PLACE} AND key >= ? AND key <= ?"
_DOWN = f"{_PAGES} ORDER BY kind DESC, key DESC, block DESC"


@dataclass(slots=True)
class _Page:
    rows: dict[int, Row | None] = field(default_factory=dict)
    sealed: dict[int, dict[str, Sealed]] = field(default_factory=dict)
    #: Fetched when content is first asked for.
    keys: dict[int, bytes] | None = None
    size: int = 0


class _Span(NamedTuple):
    members: list[int]
    #: The block at which the next read begins, unless this was the last.
    rest: int | None


class Snapshot:
    """For one thread at a time. Once it has raised `Stale` it is `broken`, and must be replaced."""

    def __init__(self, space: str, checkpoint: Checkpoint, views: Views, keys: Keys) -> None:
        self.checkpoint, self.last_id = checkpoint, checkpoint.head.last_id
        self._space, self._views, self._keys = space, views, keys
        self.broken = False
        #: It is broken, and the views that it read are still the current ones.
        self.damaged = False
        #: A key has been found missing, for a row that is not known to be erased.
        self.key_is_missing = False
        self.weight = 0
        #: Each read and its weight, the oldest first. A page's place is its number.
        self._cache: dict[object, tuple[Any, int]] = {}
        self.erased_since: set[int] = set()
        self._last_read = range(0)

    def row(self, number: int) -> Row | None:
        return self._page(number // PAGE).rows[number] if 0 <= number <= self.last_id else None

    def named(self, name: str) -> Row | None:
        kind, key = pages.place_of_name(name)
        if not (count := self.checkpoint.named.get(kind, 0)):
            return None
        fewest_bits = pages.SHARD_BITS if kind == pages.OUTCOMES else 0
        width = 2 ** (pages.HASH_BITS - max((count // _NAMES_A_READ).bit_length(), fewest_bits))
        first = key - key % width
        if cached := self._cache.get((kind, first)):
            return cast(Row | None, cached[0].get(name))
        found: dict[object, Row] = {}
        for era in range(self.last_id // pages.ERA + 1 if kind == pages.OUTCOMES else 1):
            changes = self._read(_NAMES, kind, key, era, first, first + width - 1)
            found |= {row.id: row for _, _, row in changes}
        return self._keep((kind, first), found, len(found) * ROW_BYTES).get(name)

    def members(self, index: Index, key: int, after: int, reverse: bool) -> Iterator[int]:
        if after >= self.last_id or (index < Index.GRANTS and key > self.last_id):
            return
        if index in ALWAYS_ASKED:
            span = _Span(self.checkpoint.open.get(index, []), None)
        elif index < Index.GRANTS and (near := self._neighbours(index, key)) is not None:
            span = _Span(near.get(key, []), None)
        else:
            # Most indexes fit the first read, which then serves every question about them.
            span = self._span(index, key, 0, reverse=False)
        lowest = pages.block_of(index, key, after + 1)
        if span.rest is not None and reverse:
            span = _Span([], pages.block_of(index, key, self.last_id))
        while True:
            wanted = range(bisect_right(span.members, after), len(span.members))
            yield from map(span.members.__getitem__, reversed(wanted) if reverse else wanted)
            if span.rest is None or (reverse and span.rest < lowest):
                return
            span = self._span(index, key, max(span.rest, lowest), reverse=reverse)

    def sealed(self, number: int, name: str) -> Sealed | None:
        if number > self.last_id:
            return None
        return self._page(number // PAGE).sealed.get(number, {}).get(name)

    def may_have_key(self, number: int) -> bool:
        return number <= self.last_id and number not in self.erased_since

    def key(self, number: int) -> bytes | None:
        if not self.may_have_key(number):
            return None
        page = self._page(number // PAGE)
        if number not in page.sealed:
            return None
        return (self._fetch_keys(number // PAGE) if page.keys is None else page.keys).get(number)

    def forget(self, number: int) -> None:
        """Drop the key of a row that was erased after the checkpoint."""
        self.erased_since.add(number)
        if (cached := self._cache.get(number // PAGE)) and cached[0].keys:
            cached[0].keys.pop(number, None)

    def _page(self, first: int) -> _Page:
        if cached := self._cache.get(first):
            return cast(_Page, cached[0])
        count = min(2 * len(self._last_read), _MOST_PAGES) if first == self._last_read.stop else 1
        bucket_ends = (first * PAGE // BUCKET + 1) * BUCKET // PAGE
        wanted = range(first, min(first + max(count, 1), bucket_ends, self.last_id // PAGE + 1))
        found = {number: _Page() for number in wanted}
        for number, size, change in self._read(_PAGES, pages.ROWS, 0, first, 0, first, wanted[-1]):
            page = found[number]
            page.rows |= change.rows
            page.size += size
            for part in change.sealed:
                page.sealed.setdefault(part.id, {})[part.part] = part
        for number, page in reversed(found.items()):
            if len(page.rows) < min(PAGE, self.last_id + 1 - number * PAGE):
                raise self._break(damaged=True)
            for row in page.rows.values():
                # Even if a restore has brought its key back.
                if isinstance(row, rows.Erasable) and row.erased:
                    page.sealed.pop(row.id, None)
            self._keep(number, page, page.size + PAGE * (ROW_BYTES + _SEALED_BYTES))
        small = sum(page.size for page in found.values()) < _SMALL_BYTES
        self._last_read = wanted if small else range(0)
        return found[first]

    def _fetch_keys(self, first: int) -> dict[int, bytes]:
        """Also for the pages that were read ahead. Of rivals' keys, only one opens the content."""
        cached = takewhile(bool, map(self._cache.get, range(first, first + _MOST_PAGES)))
        keyless = [each[0] for each in cached if each and each[0].keys is None]
        contents = {number: parts for page in keyless for number, parts in page.sealed.items()}
        wanted = contents.keys() - self.erased_since
        found: dict[int, bytes] = {}
        for number, _, key in self._keys.get(self._space, wanted):
            if number not in found:
                found[number] = key
                continue
            with suppress(Corrupt):
                unseal(key, next(iter(contents[number].values())))
                found[number] = key
        self.key_is_missing |= len(found) < len(wanted)
        for page in keyless:
            page.keys = {number: found[number] for number in page.sealed.keys() & found.keys()}
        return found

    def _neighbours(self, index: Index, key: int) -> dict[int, list[int]] | None:
        first = key - key % _NEIGHBOURS
        if cached := self._cache.get((index, first)):
            return cast(dict[int, list[int]] | None, cached[0])
        stream = self._stream(_OF_ROWS, index, key, 0, first, first + _NEIGHBOURS - 1)
        changes = list(islice(stream, _CROWDED + 1))
        self._confirm()
        if len(changes) > _CROWDED:
            return self._keep((index, first), None, 0)
        found: dict[int, set[int]] = defaultdict(set)
        for row, _, data in changes:
            _apply(self._decode(index, data), found[row])
        size = sum(_READ_BYTES // 2 + len(members) * _MEMBER_BYTES for members in found.values())
        return self._keep((index, first), {row: sorted(each) for row, each in found.items()}, size)

    def _span(self, index: Index, key: int, first: int, *, reverse: bool) -> _Span:
        """The members in block `first` and some that follow it, within one partition."""
        place = (index, key, first, reverse)
        if cached := self._cache.get(place):
            return cast(_Span, cached[0])
        beside = pages.blocks_beside(index, key, first, self.last_id)
        blocks = range(beside.start, first + 1) if reverse else range(first, beside.stop)
        read = self._read_links if is_of_content(index, key) else self._read_blocks
        members, blocks = read(index, key, blocks, reverse)
        rest = blocks.start - 1 if reverse else blocks.stop
        more = 0 <= rest <= pages.block_of(index, key, self.last_id)
        return self._keep(
            place, _Span(members, rest if more else None), len(members) * _MEMBER_BYTES
        )

    def _read_blocks(
        self, index: Index, key: int, blocks: range, reverse: bool
    ) -> tuple[list[int], range]:
        """The members in as many of the blocks as make one read, and which blocks those are."""
        members: set[int] = set()
        cql, count = _DOWN if reverse else _PAGES, 0
        changes = self._stream(cql, index, key, blocks[0], key, blocks[0], blocks[-1])
        for block, grouped in groupby(changes, itemgetter(0)):
            if count >= _CHANGES_A_READ or len(members) >= _MEMBERS_A_READ:
                blocks = range(block + 1, blocks.stop) if reverse else range(blocks.start, block)
                break
            for _, _, data in sorted(grouped):
                count += 1
                _apply(self._decode(index, data), members)
        self._confirm()
        return sorted(members), blocks

    def _read_links(
        self, index: Index, key: int, ids: range, reverse: bool
    ) -> tuple[list[int], range]:
        """As `_read_blocks`, for an index of content, whose blocks are its members."""
        database = self._keys.database
        place = (self._space, pages.shard_of(index, key, ids[0]), int(index), key)
        try:
            stretch = links.read(database, place, ids, reverse=reverse)
        except MissingTable:
            raise self._break(damaged=True) from None
        self._confirm()
        if stretch.many_tombstones:
            links.cover_gaps(database, place, stretch)
        return stretch.members, stretch.ids

    def _read(
        self, cql: str, kind: int, key: int, block: int, *bounds: int
    ) -> list[tuple[int, int, Any]]:
        """The block, size and value of each change, the oldest of each place first."""
        found = list(self._stream(cql, kind, key, block, *bounds))
        self._confirm()
        return [(block, len(data), self._decode(kind, data)) for block, _, data in found]

    def _stream(
        self, cql: str, kind: int, key: int, block: int, *bounds: int
    ) -> Iterator[tuple[int, int, bytes]]:
        place, seq = (
            (self._space, pages.shard_of(kind, key, block), int(kind)),
            self.checkpoint.head.seq,
        )
        try:
            for change in self._keys.database.stream(cql, *place, *bounds):
                if change[1] <= seq:
                    yield change
        except MissingTable:
            raise self._break(damaged=True) from None

    def _decode(self, kind: int, data: bytes) -> Any:
        of_rows = pages.decode_page if kind == pages.ROWS else codec.decode_row
        try:
            return pages.decode_members(data) if kind > 0 else of_rows(data)
        except (msgspec.DecodeError, UnicodeError, TypeError):
            raise self._break(damaged=True) from None

    def _confirm(self) -> None:
        """After each read, and before any use of it: the views may have been emptied under it."""
        if not self._views.is_current(self.checkpoint.generation):
            raise self._break(damaged=False)

    def _break(self, *, damaged: bool) -> Stale:
        self.broken, self.damaged = True, damaged
        if damaged:
            return Stale(
                f"the views of '{self._space}' are not whole; run `rescind cluster rebuild`"
            )
        return Stale("the views were emptied; starting again from the log")

    def _keep(self, place: object, value: T, size: int) -> T:
        self.weight -= self._cache.pop(place, (None, 0))[1]
        while self._cache and self.weight + size > CACHE_BYTES:
            self.weight -= self._cache.pop(next(iter(self._cache)))[1]
        self._cache[place] = value, size + _READ_BYTES
        self.weight += size + _READ_BYTES
        return value


def _apply(signed: list[int], members: set[int]) -> None:
    members.update(member for member in signed if member > 0)
    members.difference_update(-member for member in signed)
