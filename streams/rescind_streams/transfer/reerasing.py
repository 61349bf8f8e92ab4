"""Erasing from an archive what was erased from its space after the archive was made.

The erasures become new entries at the archive's end, before any of it is imported, so their keys
never reach the vault. The entries depend on no clock and no randomness: a restore that is run
again makes the same ones, and carries on.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, TypeVar

import msgspec
from msgspec import Struct

from rescind_schema import ids
from rescind_schema.api.records import Event
from rescind_schema.api.wire import Moved
from rescind_schema.errors import Invalid
from rescind_schema.stored import codec, events, rows
from rescind_schema.stored.codec import Entry
from rescind_schema.stored.vocabulary import Cause, Clear
from rescind_schema.values import micros
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.repair import cascade, report
from rescind_streams.scratch import Scratch
from rescind_streams.transfer import archive
from rescind_streams.transfer.archive import Item

T = TypeVar("T")

_DESTROYING = (Cause.ERASED, Cause.AGED)
_KEEPING = tuple(cause for cause in Cause if cause not in _DESTROYING)


class _Named(Struct):
    """What the event that began an erasure says."""

    id: str
    cause: Cause
    roots: list[str]
    keep: list[str]
    also: list[str]
    aged: bool = False
    blameless: bool = False
    spares: str | None = None
    clear: Clear | None = None
    reference: str | None = None


class _Went(Struct):
    """What one step of an erasure destroyed."""

    cascade: str
    ids: list[str]


@dataclass
class _Erasure:
    when: rows.Time
    named: _Named
    #: The erasure whose doubts it destroyed.
    settles: "_Erasure | None"
    #: None if the list does not say what it destroyed.
    went: list[str] | None = None


def is_erasure(event: Event) -> bool:
    """Whether it begins an erasure, or says what one destroyed.

    An unknown cause counts, so that the restore refuses the line and does not skip an erasure.
    """
    began = event.type == "cascade_began" and event.data.get("cause") not in _KEEPING
    return began or event.type == "erased"


def amended(file: IO[bytes], key: bytes, erasures: Iterable[Event]) -> Iterator[Item | Moved]:
    """The frames of an archive that has passed `importing.check`, and then the erasures."""
    folded, keys = Scratch(), 0
    # An erasure is known by its time, which also holds when an earlier restore made it again.
    had: dict[rows.Time, int] = {}

    def take(item: Item) -> Item:
        folded.take(entry := codec.decode_entry(item.entry), item.entry, item.keys)
        begun = (event.row for event in entry.events if isinstance(event, events.CascadeBegan))
        had.update((each.time, each.id) for each in begun if each.cause in _DESTROYING)
        return item

    for frame in archive.read(file, key):
        if isinstance(frame, Item):
            keys += len(frame.keys)
            yield take(frame)
        else:
            space = frame.space
    in_archive = frozenset(had)
    for erasure in _in_order(event for event in erasures if event.space == space):
        draft = Draft(folded.store, max(erasure.when, folded.store.head.time))
        if erasure.when not in in_archive:
            first = had.get(erasure.settles.when, 0) if erasure.settles else 0
            had[erasure.when] = _begin(draft, erasure, first)
        # This also finishes an erasure that the archive caught between two steps.
        while draft.open_cascade():
            draft.takes_content = False
            cascade.advance(draft)
            yield take(Item(codec.encode(_entry(space, draft)), {}))
            draft = Draft(folded.store, draft.now)
    head = folded.store.head
    yield Moved(space=space, entries=head.seq, keys=keys, head=head.hash.hex())


def _in_order(listed: Iterable[Event]) -> list[_Erasure]:
    """A restore gives ids out again, so an id means the latest erasure that had it."""
    found: list[_Erasure] = []
    latest: dict[str | None, _Erasure] = {}
    distinct = {(micros(event.time), event.seq, event.index): event for event in listed}
    for (when, *_), event in sorted(distinct.items()):
        if event.type != "erased":
            named = _read(event, _Named)
            latest[named.id] = _Erasure(when, named, latest.get(named.spares))
            found.append(latest[named.id])
        elif erasure := latest.get((step := _read(event, _Went)).cascade):
            erasure.went = erasure.went or []
            erasure.went += step.ids
    return found


def _read(event: Event, shape: type[T]) -> T:
    try:
        return msgspec.convert(event.data, shape)
    except msgspec.ValidationError as error:
        raise Invalid(f"the erasure at entry {event.seq} of '{event.space}': {error}") from None


def _begin(draft: Draft, erasure: _Erasure, first: int) -> int:
    """`first` is the cascade, in this space, whose doubts it destroys. Returns its own, or 0."""

    def existing(public_ids: list[str]) -> tuple[int, ...]:
        found = (draft.row(ids.number(draft.prefix, each)) for each in public_ids)
        return tuple(
            row.id
            for row in found
            if isinstance(row, rows.Erasable)
            # After an earlier restore, an id that was lost has been given to something newer.
            and getattr(row, "created", erasure.when) <= erasure.when
        )

    named = erasure.named
    roots, also, keep = existing(named.roots), existing(named.also), existing(named.keep)
    if not (roots or also):
        return 0
    went = None if erasure.went is None else existing(erasure.went)
    if named.cause is Cause.AGED:
        return draft.begin_cascade(Cause.AGED, roots, also=also, destroys=())
    level = named.clear
    if first and went is not None:
        # What had been given back in between was not destroyed.
        keep += tuple(sorted(set(report.listed(draft, first, "reached")).difference(went)))
    elif named.spares and went is not None:
        level = Clear.SUPPORTED  # Format 2 revoked and healed first.
    return cascade.take_back(
        draft,
        Cause.ERASED,
        roots,
        level or "off",
        restore=False,
        keep=keep,
        also=also,
        aged=named.aged,
        blameless=named.blameless,
        spares=first,
        destroys=went if level else None,
        reference=named.reference,
    )


def _entry(space: str, draft: Draft) -> Entry:
    assert not draft.parts, "a repeated cascade writes no content"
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
