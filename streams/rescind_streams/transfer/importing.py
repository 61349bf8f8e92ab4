"""Taking an archive in. All of it is checked before any of it is written."""

from collections.abc import Iterator
from itertools import islice
from typing import IO, NamedTuple

from msgspec import structs

from rescind_schema import limits
from rescind_schema.api.wire import Moved
from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.stored import codec, sealing
from rescind_schema.stored.codec import Entry, Head
from rescind_schema.stored.rows import Include
from rescind_schema.values import check_space
from rescind_streams.engine import fence
from rescind_streams.engine.fence import open_space
from rescind_streams.engine.loop import Engine
from rescind_streams.ports import Site, Storage
from rescind_streams.register import Rights, every_space
from rescind_streams.scratch import Scratch
from rescind_streams.state.evolve import fold
from rescind_streams.state.tables import Tables
from rescind_streams.transfer import archive, includes
from rescind_streams.transfer.archive import Item
from rescind_streams.transfer.exporting import Progress, erased_by

#: Between holds, a cluster's storage lets go of its tail, and SQLite of its WAL.
_BYTES_A_HOLD = 16 * limits.MIB


class Checked(NamedTuple):
    """An archive that has been read to its end, and folds into a space."""

    file: IO[bytes]
    key: bytes
    moved: Moved
    #: Of each entry, in order.
    hashes: list[bytes]
    erased: set[int]
    prefix: str
    includes: tuple[Include, ...]


def check(file: IO[bytes], key: bytes) -> Checked:
    """A log keeps what it is given for ever, so the archive is first folded apart."""
    moved = archive.summary(file, key)
    check_space(moved.space)
    folded = Scratch()
    hashes: list[bytes] = []
    erased: set[int] = set()
    keyless: set[int] = set()
    for item in archive.items(file, key):
        try:
            entry = codec.decode_entry(item.entry)
            _check_place(item, entry, before := folded.store.head, moved.space)
            folded.take(entry, item.entry, item.keys)
        except Unavailable:
            raise
        except Exception as error:  # `evolve` trusts the log, so bad events fail in any manner.
            raise Invalid(f"entry {len(hashes) + 1} of the archive is unsound: {error}") from error
        hashes.append(folded.store.head.hash)
        erased.update(erased_by(entry))
        keyless |= {part.id for part in entry.sealed if part.id > before.last_id} - item.keys.keys()
    if not hashes or (len(hashes), hashes[-1].hex()) != (moved.entries, moved.head):
        raise Invalid("the archive's entries do not end where it says that they do")
    if lost := keyless - erased:
        raise Invalid(f"the archive lacks the key of row {min(lost)}, which was not erased")
    tables = Tables(folded.store)
    return Checked(file, key, moved, hashes, erased, tables.prefix, tables.includes)


def import_space(
    site: Site, checked: Checked, progress: Progress | None = None, rights: Rights = every_space
) -> Moved:
    """Make the archive's space, under its own name. Returns what was added.

    A space that already has all these entries is left alone, whatever it has erased since.
    """
    space, hashes = checked.moved.space, checked.hashes
    with open_space(site, space, fence=False) as engine:
        storage = engine.storage
        head = engine.read(lambda tables: tables.store.head)
        resumed = fence.stands(storage.log, site.registry, space)
        if head.seq and not _shares_history(storage, head, hashes):
            raise Invalid(f"the ledger has another space called '{space}'; nothing was imported")
        if head.seq and head.seq < len(hashes) and not resumed:
            raise Invalid(
                f"the ledger has an older copy of '{space}'; import into one that does not have it"
            )
        if head.seq > len(hashes) and resumed:
            raise Invalid(f"a later archive of '{space}' is half imported; import that one again")
        keys = 0
        if head.seq < len(hashes):
            includes.admit(site, space, checked.includes, rights)
            site.registry.put(fence.SHELF, space, hashes[0])
            keys = _append(engine, head, checked, progress)
        if head.seq <= len(hashes):
            storage.scrub()
            site.registry.delete(fence.SHELF, space)
    return structs.replace(checked.moved, entries=max(len(hashes) - head.seq, 0), keys=keys)


def _check_place(item: Item, entry: Entry, head: Head, space: str) -> None:
    if entry.space != space or not head.is_extended_by(entry):
        raise Invalid("it breaks the hash chain")
    if len(item.entry) > limits.ENTRY_BYTES:
        raise Invalid("it is too large")
    begun = {part.id for part in entry.sealed if part.id > head.last_id}
    if any(row not in begun or len(key) != sealing.KEY_BYTES for row, key in item.keys.items()):
        raise Invalid("it comes with a key that is not its own")


def _shares_history(storage: Storage, head: Head, hashes: list[bytes]) -> bool:
    if head.seq <= len(hashes):
        return head.hash == hashes[head.seq - 1]
    return codec.decode_link(next(storage.log.read(len(hashes)))).previous == hashes[-1]


def _append(engine: Engine, head: Head, checked: Checked, progress: Progress | None) -> int:
    """The engine's steps, with entries that are already made."""
    storage, added = engine.storage, 0
    items = islice(archive.items(checked.file, checked.key), head.seq, None)
    while head.seq < len(checked.hashes):
        engine.read(lambda _: None)
        with storage.hold(write=True):
            if storage.store.head.seq < head.seq:
                continue  # It has moved to a newer checkpoint, and has to catch up again.
            for item in _one_holds_worth(items):
                entry = codec.decode_entry(item.entry)
                after = codec.head_after(entry, item.entry)
                if [after.hash] != checked.hashes[head.seq : head.seq + 1]:
                    raise _changed()
                if storage.store.head != head:
                    raise _raced(entry.space)
                keys = {row: key for row, key in item.keys.items() if row not in checked.erased}
                storage.vault.put(entry.seq, entry.nonce, keys)
                if not storage.log.append(head, item.entry):
                    storage.vault.discard(entry.seq, entry.nonce)
                    raise _raced(entry.space)
                storage.vault.admit([entry])
                storage.vault.destroy(fold(storage.store, entry, after, storage.vault.key).erased)
                head, added = after, added + len(keys)
                if progress:
                    progress(head.seq, len(checked.hashes))
    return added


def _one_holds_worth(items: Iterator[Item]) -> Iterator[Item]:
    size = 0
    for item in items:
        yield item
        if (size := size + len(item.entry)) >= _BYTES_A_HOLD:
            return
    if not size:
        raise _changed()


def _changed() -> Invalid:
    return Invalid("the archive changed while it was being imported")


def _raced(space: str) -> Unavailable:
    return Unavailable(f"something else wrote to '{space}' during the import; run it again")
