"""Reading the spaces that others include. One process shares this among all of its spaces."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count, islice
from typing import Any, NamedTuple, Protocol, TypeVar

from rescind_schema.api.requests import Request
from rescind_schema.errors import Corrupt, Unavailable
from rescind_schema.forks import PerProcess
from rescind_schema.stored import codec, events
from rescind_schema.stored.rows import Include
from rescind_streams.engine.loop import Engine
from rescind_streams.ports import Registry
from rescind_streams.rules.draft import Draft
from rescind_streams.search.recall import Search

T = TypeVar("T")

#: Past so many entries, it is quicker to look at every link than to read what happened.
_ENTRIES = 256
_REPAIRS = (events.Reached, events.Cleared, events.Recounted)
_AMENDMENTS = (
    *(events.Moved, events.Disputed, events.Confirmed, events.Suspended),
    *(events.Declassified, events.Narrowed),
)
#: A logical clock, by which a call knows whether somebody has asked a source since it began.
tick = count(1).__next__


class Neighbour(Protocol):
    """An open space."""

    engine: Engine
    search: Search

    def execute(self, request: Request[Any]) -> Any: ...

    def follow(self) -> None: ...

    def finish_repairs(self) -> None: ...


class Gone(Unavailable):
    """The ledger does not have the space that was included, or not all of it."""


class Changes(NamedTuple):
    """The records whose standing some entries changed."""

    records: frozenset[int]
    #: Something was taken back or given back.
    repaired: bool


class Source:
    """What this process knows of one included space."""

    def __init__(self, name: str, using: Callable[[str], AbstractContextManager[Neighbour]]):
        self.name, self._using = name, using
        #: When its log was last asked where it ends, and the answer.
        self._asked = 0, 0
        self._changes: OrderedDict[int, Changes] = OrderedDict()
        self._lock = threading.Lock()
        #: For each including space: how it stood when its links were last found level, and with
        #: which entry. A space that has read nothing of what changed need not write that down.
        self.level: dict[str, tuple[Include, int]] = {}

    @contextmanager
    def opened(self) -> Iterator[Neighbour]:
        try:
            with self._using(self.name) as space:
                yield space
        except Corrupt as error:
            raise Unavailable(f"the included space '{self.name}' is damaged: {error}") from error

    def read(self, include: Include, work: Callable[[Draft], T], *, since: int = 0) -> T:
        """Run `work` on a state that has every write which returned before the tick `since`."""
        with self.opened() as space:
            return self.read_in(space, include, work, since=since)

    def read_in(
        self, space: Neighbour, include: Include, work: Callable[[Draft], T], *, since: int = 0
    ) -> T:
        asked_at, end = self._asked

        def unless_behind(draft: Draft) -> list[T]:
            whole = draft.prefix == include.prefix and draft.store.head.seq >= max(
                end, include.seen
            )
            return [work(draft)] if whole else []

        if asked_at > since and (found := space.engine.read(unless_behind, fresh=False)):
            return found[0]
        now = tick()

        def afresh(draft: Draft) -> T:
            if draft.prefix != include.prefix or draft.store.head.seq < include.seen:
                raise Gone(
                    f"the included space '{self.name}' is missing, or older than what was read "
                    f"from it; restore it, or end the include with exclude('{self.name}')"
                )
            self._asked = now, draft.store.head.seq
            return work(draft)

        return space.engine.read(afresh)

    def end(self, include: Include, since: int) -> int:
        """Its last entry, as of the tick `since` or later."""
        asked_at, end = self._asked
        if asked_at > since and end >= include.seen:
            return end
        return self.read(include, lambda draft: draft.store.head.seq, since=tick())

    def changes(self, after: int, until: int) -> Changes | None:
        """None if there are too many entries to tell."""
        if until - after > _ENTRIES:
            return None
        wanted = range(after + 1, until + 1)
        with self._lock:
            found = {seq: self._changes[seq] for seq in wanted if seq in self._changes}
        if first := next((seq for seq in wanted if seq not in found), 0):
            with self.opened() as space:
                entries = islice(space.engine.storage.log.read(first - 1), until - first + 1)
                found |= {e.seq: _changes_in(e) for e in map(codec.decode_entry, entries)}
            with self._lock:
                self._changes.update(found)
                while len(self._changes) > _ENTRIES:
                    self._changes.popitem(last=False)
        if len(found) < len(wanted):
            return None
        records = frozenset[int]().union(*(each.records for each in found.values()))
        return Changes(records, any(each.repaired for each in found.values()))


class Neighbours:
    """The other spaces of a ledger. Threads may share it."""

    def __init__(
        self,
        registry: Registry,
        using: Callable[[str], AbstractContextManager[Neighbour]],
        *,
        attended: bool,
    ) -> None:
        """`attended` says that processors bring idle spaces along."""
        self.registry, self.using, self.attended = registry, using, attended
        self._sources = PerProcess[dict[str, Source]](dict)

    def source(self, name: str) -> Source:
        sources = self._sources.get()
        return sources.get(name) or sources.setdefault(name, Source(name, self.using))


def _changes_in(entry: codec.Entry) -> Changes:
    records: set[int] = set()
    repaired = False
    for event in entry.events:
        if isinstance(event, events.Erased):
            records.update(event.row.ids)
        elif isinstance(event, _REPAIRS + _AMENDMENTS):
            records.add(event.id)
        repaired |= isinstance(event, (events.Erased, *_REPAIRS))
    return Changes(frozenset(records), repaired)
