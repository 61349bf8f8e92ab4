"""Reading a space out, while its writers carry on."""

from collections.abc import Generator, Iterator
from itertools import islice

from rescind_schema import codec, events, ids
from rescind_schema.codec import Entry, Head
from rescind_schema.errors import Corrupt, NotFound
from rescind_schema.wire import Moved
from rescind_streams.engine import Engine
from rescind_streams.opening import open_space
from rescind_streams.ports import Site
from rescind_streams.transfer import archive
from rescind_streams.transfer.archive import Item

#: Entries whose keys are fetched together.
_BATCH = 32


def export_space(site: Site, space: str, key: bytes) -> Generator[bytes, None, None]:
    """An archive, in chunks, that holds every write which returned before this began."""
    with open_space(site, space) as engine:
        end, prefix = engine.read(lambda tables: (tables.store.head.seq, tables.prefix))
        if not end:
            raise NotFound(f"the ledger has no space '{space}'")
        yield from archive.write(_frames(engine, space, prefix, end), key)


def erased_by(entry: Entry) -> Iterator[int]:
    for event in entry.events:
        if isinstance(event, events.Erased):
            yield from event.row.ids


def _frames(engine: Engine, space: str, prefix: str, end: int) -> Iterator[Item | Moved]:
    # The log decides what is erased. A vault may still hold a key that awaits its sweep.
    erased = {
        row
        for data in islice(engine.storage.log.read(0), end)
        for row in erased_by(codec.decode_entry(data))
    }
    head, keys_out = Head(), 0
    # Rows erased since this began. The archive runs on until it has the entries that say so.
    gone: set[int] = set()
    while head.seq < end or gone:
        began_at = head.seq
        for entry, data, held in _with_keys(engine, head.seq):
            if not head.is_extended_by(entry):
                raise Corrupt(f"entry {entry.seq} of '{space}' breaks the hash chain")
            begun = {part.id for part in entry.sealed if part.id > head.last_id} - erased
            keys = {row: key for row in sorted(begun) if (key := held.get(row))}
            gone |= begun - keys.keys()
            gone.difference_update(erased_by(entry))
            head, keys_out = codec.head_after(entry, data), keys_out + len(keys)
            yield Item(data, keys)
            if head.seq >= end and not gone:
                break
        if head.seq == began_at:
            lost = f"the key of {ids.public(prefix, min(gone))}" if gone else f"entry {end}"
            raise Corrupt(f"'{space}' has lost {lost}; restore it from a backup")
    yield Moved(space=space, entries=head.seq, keys=keys_out, head=head.hash.hex())


def _with_keys(engine: Engine, after: int) -> Iterator[tuple[Entry, bytes, dict[int, bytes]]]:
    log, vault = engine.storage.log.read(after), engine.storage.vault
    while batch := list(islice(log, _BATCH)):
        entries = [codec.decode_entry(data) for data in batch]
        wanted = sorted({part.id for entry in entries for part in entry.sealed})
        held = engine.read(lambda _, wanted=wanted: vault.keys(wanted))  # type: ignore[misc]
        yield from ((entry, data, held) for entry, data in zip(entries, batch, strict=True))
