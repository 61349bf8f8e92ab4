"""Keeping readers and writers out of a space until its import is complete.

Kafka cannot take entries back, so an import cannot be rolled back there. It can be hidden. The
fence goes up before the first entry is appended and comes down after the last.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from hashlib import sha256
from typing import Any, cast

from rescind_schema.codec import Head
from rescind_schema.errors import Unavailable
from rescind_streams.ports import Log, Registry, Site, Storage

SHELF = "imports"


def fenced(site: Site, space: str) -> Storage:
    """A space's storage, which raises `Unavailable` while an import into it is unfinished."""
    storage = site.storage(space)
    return cast(Storage, _FencedStorage(storage, _FencedLog(storage.log, site.registry, space)))


def whole_spaces(site: Site) -> list[str]:
    """The spaces, less those that are being imported."""
    spaces = site.spaces()
    for space in set(site.registry.names(SHELF)).intersection(spaces):
        with closing(site.storage(space)) as storage:
            if stands(storage.log, site.registry, space):
                spaces.remove(space)
    return spaces


def stands(log: Log, registry: Registry, space: str) -> bool:
    """A fence names the first entry, so one left by an import that wrote nothing stops nobody."""
    first_hash = registry.get(SHELF, space)
    return first_hash is not None and first_hash == sha256(next(log.read(0), b"")).digest()


class _FencedLog:
    def __init__(self, log: Log, registry: Registry, space: str) -> None:
        self._log, self._registry, self._space = log, registry, space
        #: Only an empty space can be imported into, so this is asked once.
        self._whole = False

    def tail(self, head: Head, *, fresh: bool) -> Iterable[bytes]:
        if not self._whole:
            if not head.seq and next(iter(self._log.tail(head, fresh=fresh)), None) is None:
                return ()
            if stands(self._log, self._registry, self._space):
                raise Unavailable(
                    f"space '{self._space}' is being imported; if that was interrupted, "
                    "import the same archive again to finish it"
                )
            self._whole = fresh = True
        return self._log.tail(head, fresh=fresh)

    def append(self, head: Head, entry: bytes) -> bool:
        return self._log.append(head, entry)

    def read(self, after: int) -> Iterator[bytes]:
        return self._log.read(after)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._log, name)


class _FencedStorage:
    def __init__(self, storage: Storage, log: Log) -> None:
        self._storage, self.log = storage, log

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)
