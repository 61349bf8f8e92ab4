"""Reading a space out, while its writers carry on."""

from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial

from rescind_schema import ids
from rescind_schema.api.wire import Moved
from rescind_schema.errors import Corrupt, NotFound
from rescind_schema.limits import MIB
from rescind_schema.stored import codec, events, rows
from rescind_schema.stored.codec import Entry, Head
from rescind_streams.engine.batches import batches
from rescind_streams.engine.fence import open_space
from rescind_streams.engine.loop import Engine
from rescind_streams.ports import Site, Vault
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables
from rescind_streams.transfer import archive
from rescind_streams.transfer.archive import Item

#: Takes how many entries are done, and how many there are.
Progress = Callable[[int, int], None]

#: Entries of about this size have their keys fetched together.
_BATCH_BYTES = MIB // 2


def export_space(
    site: Site, space: str, key: bytes, progress: Progress | None = None
) -> Generator[bytes, None, None]:
    """An archive, in chunks, that holds every write which returned before this began."""
    with open_space(site, space) as engine:
        yield from archive.write(frames(engine, (), progress), key)


def frames(
    engine: Engine, kept: Iterable[Item], progress: Progress | None = None
) -> Iterator[Item | Moved]:
    """`kept` is what an earlier archive has of the log. Only what follows it is read."""
    # The log decides what is erased. A vault may still hold a key that awaits its sweep.
    end, prefix, erased = engine.read(lambda now: (now.store.head.seq, now.prefix, _erased(now)))
    if not end:
        raise NotFound(f"the ledger has no space '{engine.space}'")
    head, keys_out, last = Head(), 0, None
    for last in kept:
        keys = {row: key for row, key in last.keys.items() if row not in erased}
        keys_out += len(keys)
        yield Item(last.entry, keys)
    if last:
        head = codec.head_after(codec.decode_entry(last.entry), last.entry)
    # Rows erased since this began. The archive runs on until it has the entries that say so.
    gone: set[int] = set()
    while head.seq < end or gone:
        began_at = head.seq
        for entry, data, held in _with_keys(engine, head.seq):
            if not head.is_extended_by(entry):
                raise Corrupt(f"entry {entry.seq} of '{engine.space}' breaks the hash chain")
            begun = {part.id for part in entry.sealed if part.id > head.last_id} - erased
            keys = {row: held[row] for row in sorted(begun) if row in held}
            gone |= begun - keys.keys()
            gone.difference_update(erased_by(entry))
            head, keys_out = codec.head_after(entry, data), keys_out + len(keys)
            yield Item(data, keys)
            if progress:
                progress(min(head.seq, end), end)
            if head.seq >= end and not gone:
                break
        if head.seq == began_at:
            lost = f"the key of {ids.public(prefix, min(gone))}" if gone else f"entry {end}"
            raise Corrupt(f"'{engine.space}' has lost {lost}; restore it from a backup")
    yield Moved(space=engine.space, entries=head.seq, keys=keys_out, head=head.hash.hex())


def erased_by(entry: Entry) -> Iterator[int]:
    for event in entry.events:
        if isinstance(event, events.Erased):
            yield from event.row.ids


def _erased(tables: Tables) -> set[int]:
    erasures = (tables.need(rows.Erasure, number) for number in tables.members(Index.ERASURES))
    return {row for erasure in erasures for row in erasure.ids}


def _with_keys(engine: Engine, after: int) -> Iterator[tuple[Entry, bytes, dict[int, bytes]]]:
    for batch in batches(engine.storage.log.read(after), _BATCH_BYTES):
        entries = [codec.decode_entry(data) for data in batch]
        held = engine.read(partial(_keys_of, entries, engine.storage.vault))
        yield from ((entry, data, held) for entry, data in zip(entries, batch, strict=True))


def _keys_of(entries: list[Entry], vault: Vault, _: Tables) -> dict[int, bytes]:
    return vault.keys(sorted({part.id for entry in entries for part in entry.sealed}))
