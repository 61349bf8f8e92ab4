"""Taking an entry of the log into a store."""

from collections.abc import Callable

from rescind_schema.codec import Entry, Head
from rescind_schema.sealing import unseal
from rescind_streams.state.evolve import evolve
from rescind_streams.state.store import Changes, Store
from rescind_streams.state.tables import Tables


def fold(store: Store, entry: Entry, head: Head, key: Callable[[int], bytes | None]) -> Changes:
    """Content whose key is gone is left out: a later entry says that it was erased."""
    tables = Tables(store)
    readable = []
    for sealed in entry.sealed:
        if secret := key(sealed.id):
            tables.changes.parts.setdefault(sealed.id, {})[sealed.part] = unseal(secret, sealed)
            readable.append(sealed)
    for event in entry.events:
        evolve(tables, event)
    store.apply(tables.changes, readable, head)
    return tables.changes
