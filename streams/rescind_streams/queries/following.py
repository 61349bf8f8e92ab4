"""Answering subscribers: pages of a topic, and where each group stands."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from itertools import islice
from typing import Any, cast

from msgspec import json

from rescind_schema.api import queries
from rescind_schema.api.changes import Deletion
from rescind_schema.api.records import Page
from rescind_schema.errors import Invalid
from rescind_schema.stored import codec
from rescind_schema.stored.codec import Entry
from rescind_streams.deletion import Deleted
from rescind_streams.engine.fence import FencedStorage
from rescind_streams.engine.loop import Engine
from rescind_streams.ports import Registry
from rescind_streams.queries import changes, feed
from rescind_streams.rules.actor import identify
from rescind_streams.rules.draft import Draft
from rescind_streams.state.store import Index

Listing = queries.ListEvents | queries.ListRevocations | queries.ListChanges
#: All that a subscriber asks.
REQUESTS = Listing | queries.Bookmark | queries.Claim

#: Reading so many entries costs about as much as finding one.
_RUN = 64

_MESSAGES: dict[type[Listing], Callable[[Entry, str], Iterator[Any]]] = {
    queries.ListEvents: feed.events_of,
    queries.ListRevocations: feed.revocations_of,
    queries.ListChanges: changes.changes_of,
}


def answer(engine: Engine, query: REQUESTS, recover: Callable[[], None]) -> Any:
    """`recover` finishes what a dead process began, so that its messages come."""

    def position(draft: Draft) -> tuple[str, int]:
        identify(draft, query)
        return draft.prefix, draft.store.head.seq

    storage = engine.storage
    try:
        recover()
        prefix, end = engine.read(position)
    except Deleted as error:
        if query.agent is not None:
            raise
        return _of_deleted(_registry(engine), error.deletion, query)
    if isinstance(query, queries.Claim):
        return claim(_registry(engine), engine.space, query)
    if isinstance(query, queries.Bookmark):
        if query.move_to:
            if query.move_to[0] > end:
                raise Invalid(f"the log ends at entry {end}; a bookmark cannot pass it")
            storage.bookmarks.advance(query.topic, query.group, query.move_to)
        return storage.bookmarks.get(query.topic, query.group)
    after = query.after
    entries: Iterable[bytes] = islice(storage.log.read(after), end - after) if after < end else ()
    if isinstance(query, queries.ListRevocations):
        entries = _near_repairs(engine, after, end)
    return feed.page(entries, _MESSAGES[type(query)], prefix, after=after, limit=query.limit)


def _near_repairs(engine: Engine, after: int, end: int) -> Iterator[bytes]:
    """The entries up to `end`, less long stretches in which nothing was taken back."""
    log = engine.storage.log

    def last_id(seq: int) -> int:
        return codec.decode_entry(next(log.read(seq - 1))).last_id if seq else 0

    def next_step(above: int) -> int:
        return engine.read(lambda draft: next(draft.members(Index.REPAIRS, 0, above), 0))

    while after < end:
        if end - after > _RUN:
            step = next_step(last_id(after))
            found = bisect_left(range(end), step, lo=after + 1, key=last_id) if step else end
            after = found - 1
        yield from islice(log.read(after), min(_RUN, end - after))
        after += _RUN


def _of_deleted(registry: Registry, deleted: Deletion, query: REQUESTS) -> Any:
    """Its topics are empty but for one change. Its bookmarks went with it, so these are new."""
    if isinstance(query, queries.Claim):
        return claim(registry, deleted.space, query)
    if isinstance(query, queries.Bookmark):
        shelf, name = _place("told", deleted.space, query)
        if query.move_to and query.move_to[0] >= deleted.entries > 0:
            registry.put(shelf, name, b"")
        return (0, 0) if registry.get(shelf, name) is None else (deleted.entries, 0)
    news = isinstance(query, queries.ListChanges) and query.after < deleted.entries
    return Page([changes.last_change(deleted)] if news else [], max(query.after, deleted.entries))


def claim(registry: Registry, space: str, asked: queries.Claim) -> bool:
    """A clock that is wrong can cause a repeat or a short wait, and no loss."""
    shelf, name = _place("claims", space, asked)
    now, before = time.time(), registry.get(shelf, name)
    member, until = json.decode(before, type=tuple[str, float]) if before else ("", 0.0)
    if member != asked.member and now < until <= now + 2 * queries.CLAIM_SECONDS:
        return False
    return registry.swap(shelf, name, before, json.encode((asked.member, now + asked.seconds)))


def _place(kind: str, space: str, query: queries.Bookmark | queries.Claim) -> tuple[str, str]:
    """Each space has its own shelf, since writers to one shelf contend on a cluster."""
    shelf = sha256(space.encode()).hexdigest()[:32]
    return f"{kind}.{shelf}", sha256(f"{query.topic}/{query.group}".encode()).hexdigest()[:32]


def _registry(engine: Engine) -> Registry:
    return cast(FencedStorage, engine.storage).registry
