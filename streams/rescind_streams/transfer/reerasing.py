"""Erasing from an archive what was erased from its space after the archive was made.

The erasures become new entries at the archive's end, before any of it is imported, so their keys
never reach the vault. The entries depend on no clock and no randomness: a restore that is run
again makes the same ones, and carries on.
"""

from collections.abc import Iterable, Iterator
from typing import IO

import msgspec
from msgspec import Struct

from rescind_schema import ids
from rescind_schema.api.records import Event
from rescind_schema.api.wire import Moved
from rescind_schema.errors import Invalid
from rescind_schema.stored import codec, events, rows
from rescind_schema.stored.codec import Entry
from rescind_schema.stored.vocabulary import Cause
from rescind_schema.values import micros
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.repair import cascade
from rescind_streams.scratch import Scratch
from rescind_streams.transfer import archive
from rescind_streams.transfer.archive import Item


class _Named(Struct):
    roots: list[str]
    keep: list[str]
    also: list[str]
    aged: bool = False
    blameless: bool = False


def is_erasure(event: Event) -> bool:
    return event.type == "cascade_began" and event.data.get("cause") == Cause.ERASED


def amended(file: IO[bytes], key: bytes, erasures: Iterable[Event]) -> Iterator[Item | Moved]:
    """The frames of an archive that has passed `importing.check`, and then the erasures."""
    folded, keys = Scratch(), 0
    # An erasure is known by its time, which also holds when an earlier restore made it again.
    had: set[rows.Time] = set()

    def take(item: Item) -> Item:
        folded.take(entry := codec.decode_entry(item.entry), item.entry, item.keys)
        begun = (event.row for event in entry.events if isinstance(event, events.CascadeBegan))
        had.update(cascade.time for cascade in begun if cascade.cause is Cause.ERASED)
        return item

    for frame in archive.read(file, key):
        if isinstance(frame, Item):
            keys += len(frame.keys)
            yield take(frame)
        else:
            space = frame.space
    in_archive = frozenset(had)
    later = {
        (micros(event.time), event.seq, event.index): event
        for event in erasures
        if event.space == space
    }
    for (when, *_), event in sorted(later.items()):
        draft = Draft(folded.store, max(when, folded.store.head.time))
        named = _named_by(event)
        if when not in in_archive:
            _begin(draft, named, when)
        # This also finishes an erasure that the archive caught between two steps.
        while draft.open_cascade():
            cascade.advance(draft)
            yield take(Item(codec.encode(_entry(space, draft)), {}))
            draft = Draft(folded.store, draft.now)
    head = folded.store.head
    yield Moved(space=space, entries=head.seq, keys=keys, head=head.hash.hex())


def _named_by(event: Event) -> _Named:
    try:
        return msgspec.convert(event.data, _Named)
    except msgspec.ValidationError as error:
        raise Invalid(f"the erasure at entry {event.seq} of '{event.space}': {error}") from None


def _begin(draft: Draft, named: _Named, when: rows.Time) -> None:
    def existing(public_ids: list[str]) -> tuple[int, ...]:
        found = (draft.row(ids.number(draft.prefix, each)) for each in public_ids)
        return tuple(
            row.id
            for row in found
            if isinstance(row, rows.Erasable)
            # After an earlier restore, an id that was lost has been given to something newer.
            and getattr(row, "created", when) <= when
        )

    roots, also = existing(named.roots), existing(named.also)
    if roots or also:
        keep = existing(named.keep)
        draft.begin_cascade(
            Cause.ERASED,
            roots,
            restore=False,
            keep=keep,
            also=also,
            aged=named.aged,
            blameless=named.blameless,
        )


def _entry(space: str, draft: Draft) -> Entry:
    assert not draft.parts, "a cascade writes no content"
    head = draft.store.head
    return Entry(
        format=codec.FORMAT,
        space=space,
        seq=head.seq + 1,
        previous=head.hash,
        time=draft.now,
        last_id=draft.last_id,
        nonce=head.hash[:16],
        events=draft.events,
        sealed=[],
    )
