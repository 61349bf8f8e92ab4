"""Keeping readers and writers out of a space that is half imported, or that was deleted.

Kafka cannot take entries back, so an import cannot be rolled back there. It can be hidden. The
fence goes up before the first entry is appended and comes down after the last. For a deleted space
it never comes down: see `deletion`.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from hashlib import sha256
from typing import Any, cast

from rescind_schema.errors import Unavailable
from rescind_schema.stored.codec import Head
from rescind_streams import deletion
from rescind_streams.engine.loop import Engine
from rescind_streams.ports import Log, Registry, Site, Storage

SHELF = "imports"


def fenced(site: Site, space: str, *, importing: bool = False) -> Storage:
    """A space's storage, which refuses a deleted space, and all but its importer a partial one."""
    return cast(Storage, FencedStorage(site.storage(space), site.registry, space, importing))


def whole_spaces(site: Site) -> list[str]:
    """The spaces, less those that are being imported or deleted."""
    gone = set(deletion.names(site.registry))
    spaces = [space for space in site.spaces() if space not in gone]
    for space in set(site.registry.names(SHELF)).intersection(spaces):
        with closing(site.storage(space)) as storage:
            if stands(storage.log, site.registry, space):
                spaces.remove(space)
    return spaces


def stands(log: Log, registry: Registry, space: str) -> bool:
    """A fence names the first entry, so one left by an import that wrote nothing stops nobody."""
    first_hash = registry.get(SHELF, space)
    return first_hash is not None and first_hash == sha256(next(log.read(0), b"")).digest()


class FencedStorage:
    """Whatever is not named here is the storage's own.

    Attributes:
        registry: The registry of the space's site.
    """

    def __init__(self, storage: Storage, registry: Registry, space: str, importing: bool) -> None:
        self._storage, self.registry = storage, registry
        self.log = _FencedLog(storage.log, registry, space, whole=importing)
        # Each call uses these several times, and `__getattr__` is slow.
        self.store, self.vault = storage.store, storage.vault

    def hold(self, *, write: bool) -> AbstractContextManager[None]:
        # Holding a space would load it, or make its file anew.
        if not self.log.seen:
            self.log.check_not_deleted()
        return self._storage.hold(write=write)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)


class _FencedLog:
    def __init__(self, log: Log, registry: Registry, space: str, *, whole: bool) -> None:
        self._log, self._registry, self._space = log, registry, space
        #: Only an empty space can be imported into, so this is asked once.
        self._whole = whole
        #: No entry up to this one closes the log.
        self.seen = 0

    @property
    def entry_bytes(self) -> int:
        return self._log.entry_bytes

    def tail(self, head: Head, *, fresh: bool) -> Iterable[bytes]:
        # The tables have moved by entries that did not pass through here.
        if head.seq != self.seen:
            self.check_not_deleted()
            self.seen = head.seq
        if not self._whole:
            if not head.seq and next(iter(self._log.tail(head, fresh=fresh)), None) is None:
                return ()
            if stands(self._log, self._registry, self._space):
                raise Unavailable(
                    f"space '{self._space}' is being imported; if that was interrupted, "
                    "import the same archive again to finish it"
                )
            self._whole = fresh = True
        entries = self._log.tail(head, fresh=fresh)
        return entries and map(self._unless_closing, entries)

    def append(self, head: Head, entry: bytes) -> bool:
        if landed := self._log.append(head, entry):
            self.seen = head.seq + 1
        return landed

    def read(self, after: int) -> Iterator[bytes]:
        return self._log.read(after)

    def check_not_deleted(self) -> None:
        if found := deletion.find(self._registry, self._space):
            self.seen = 0
            raise deletion.Deleted(found)

    def _unless_closing(self, data: bytes) -> bytes:
        if last := deletion.closing_entry(data):
            raise deletion.Deleted(deletion.receipt_of(last))
        self.seen += 1
        return data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._log, name)


MakeEngine = Callable[[str, Storage], Engine]


def open_space(site: Site, space: str, *, fence: bool = True, make: MakeEngine = Engine) -> Engine:
    """The caller closes it. Only whoever imports or restores the space may pass its fence."""
    return make(space, fenced(site, space, importing=not fence))
