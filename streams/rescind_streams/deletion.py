"""Deleting a space for good.

1. The registry notes the name. From then on no process opens the space, or imports it.
2. A last entry, with no events, closes the log. A process that has the space open meets that entry
   before it next answers, and no write can follow it.
3. The site destroys the keys and whatever else it keeps. On a cluster, the processor that reaches
   the last entry removes the views, and does it again whenever they are rebuilt.

Each step can be repeated, so a deletion that was interrupted is finished by asking again. Kafka
keeps the old chain, so a name is never used twice.
"""

from contextlib import closing, suppress
from datetime import UTC, datetime

import msgspec
from msgspec import json, structs

from rescind_schema.api.changes import Deletion
from rescind_schema.api.records import Event
from rescind_schema.errors import Corrupt, Invalid, NotFound
from rescind_schema.stored import codec
from rescind_schema.stored.codec import Entry, Head
from rescind_schema.values import check_space, instant, micros
from rescind_streams import register
from rescind_streams.ports import Registry, Site, Storage

SHELF = "deleted"
#: The type of the line that a back-up keeps for a deletion.
EVENT = "space_deleted"
#: The nonce of the entry that closes a log. Every other is 16 random bytes.
_CLOSING = b"deleted"
#: How that entry ends: its nonce, no events and no content.
_CLOSING_TAIL = codec.encode(_CLOSING) + 2 * codec.encode([])


class Deleted(NotFound):
    """The space was deleted. `deletion` is its receipt."""

    def __init__(self, deletion: Deletion) -> None:
        super().__init__(deletion)
        self.deletion = deletion

    def __str__(self) -> str:
        return f"space '{self.deletion.space}' was deleted, and its name cannot be used again"


def delete_space(site: Site, space: str) -> Deletion:
    """Returns once no process serves the space and its keys are destroyed."""
    deletion = find(site.registry, check_space(space))
    if deletion is None:
        if space not in site.spaces():
            raise NotFound(f"the ledger has no space '{space}'; nothing was deleted")
        gone = set(names(site.registry))
        if users := [name for name in register.includers(site.registry, space) if name not in gone]:
            raise Invalid(
                f"{len(users):,} other spaces include '{space}'; "
                "includes() lists them, and each has to exclude it first"
            )
        deletion = _note(site.registry, Deletion(space=space, time=datetime.now(UTC)))
    if not deletion.entries:
        with closing(site.storage(space)) as storage:
            while (last := _close(storage, deletion)) is None:
                pass
        deletion = _note(site.registry, receipt_of(last))
    for source in register.sources(site.registry):
        register.strike(site.registry, space, source)
    return structs.replace(deletion, remains=site.destroy(space, deletion.rows))


def find(registry: Registry, space: str) -> Deletion | None:
    """The space's deletion, finished or not."""
    data = registry.get(SHELF, space)
    try:
        return None if data is None else json.decode(data, type=Deletion)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Corrupt(f"the note that '{space}' was deleted cannot be read ({error})") from None


def names(registry: Registry) -> list[str]:
    """The spaces that were deleted."""
    return registry.names(SHELF)


def deleted(registry: Registry) -> list[Deletion]:
    """Every deletion, by name."""
    return [found for space in names(registry) if (found := find(registry, space))]


def closes(entry: Entry) -> bool:
    """Whether this is the last entry of a deleted space."""
    return entry.nonce == _CLOSING


def closing_entry(data: bytes) -> Entry | None:
    """The entry in these bytes if it closes a log. No other is decoded."""
    if data.endswith(_CLOSING_TAIL):
        with suppress(Corrupt):  # Whoever folds it will say so.
            return entry if closes(entry := codec.decode_entry(data)) else None
    return None


def receipt_of(last: Entry) -> Deletion:
    """What the entry that closed a log says of its deletion."""
    time = instant(last.time)
    return Deletion(space=last.space, time=time, entries=last.seq, rows=last.last_id + 1)


def as_event(deletion: Deletion) -> Event:
    """A deletion as a back-up lists it, among the erasures."""
    space, seq, time = deletion.space, deletion.entries, deletion.time
    return Event(space=space, seq=seq, index=0, time=time, type=EVENT, data={})


def remember(registry: Registry, event: Event) -> None:
    """Keep a space out of a ledger that is being restored, given what `as_event` made."""
    if find(registry, check_space(event.space)) is None:
        _note(registry, Deletion(space=event.space, time=event.time, entries=event.seq))


def _note(registry: Registry, deletion: Deletion) -> Deletion:
    registry.put(SHELF, deletion.space, json.encode(deletion))
    return deletion


def _close(storage: Storage, deletion: Deletion) -> Entry | None:
    """One try at closing the log. It needs no key, so a damaged vault does not stop it."""
    with storage.hold(write=True):
        head, data = storage.store.head, None
        for data in storage.log.tail(head, fresh=True):
            head = codec.head_after(codec.decode_entry(data), data)
        if head.seq and (last := closing_entry(data or next(storage.log.read(head.seq - 1)))):
            return last
        last = _last_entry(deletion, head)
        return last if storage.log.append(head, codec.encode(last)) else None


def _last_entry(deletion: Deletion, head: Head) -> Entry:
    return Entry(
        format=codec.FORMAT,
        space=deletion.space,
        seq=head.seq + 1,
        previous=head.hash,
        time=micros(deletion.time),
        last_id=head.last_id,
        nonce=_CLOSING,
        events=[],
        sealed=[],
    )
