"""A space's state as the rules read it: a store, under changes that it has not yet taken in."""

from bisect import bisect_right, insort
from collections.abc import Callable, Iterator
from hashlib import blake2b
from heapq import merge
from itertools import chain, compress, islice
from typing import Any, Protocol, TypeVar

from rescind_schema import ids
from rescind_schema.errors import Corrupt, NotFound
from rescind_schema.stored import codec, rows
from rescind_schema.stored.contents import BODY, SECRET_ID, Body
from rescind_schema.stored.rows import Node, Row
from rescind_schema.values import canonical
from rescind_streams.state.store import Changes, Index, Key, Store

R = TypeVar("R", bound=Row)

NO_BODY = Body()
#: It is kept as a key's answer is. No key's digest, being hexadecimal, is spelt like it.
SETBACK = "setback"
_DEFAULT_POLICY, _NO_INCLUDES = rows.Policy(), rows.Includes()
#: Looking up a member of an enumeration is slow, and every call needs this one.
_OPEN_CASCADES = Index.OPEN_CASCADES


class Abroad(Protocol):
    """The spaces that this one includes. See `includes`."""

    def body(self, tables: "Tables", link: Node) -> Body: ...

    def link(self, tables: "Tables", public_id: str) -> Node | None:
        """Make a link to one of their records, if this space may have one."""


class Tables:
    def __init__(self, store: Store, now: int = 0) -> None:
        self.store = store
        self.changes = Changes()
        self.now = now or store.head.time
        self.last_id = store.head.last_id
        self._prefix = ""
        self._stored_policy: Row | None = None
        self._tags: dict[tuple[str | None, ...], int] = {}
        #: What the rules have worked out from committed rows. A service lends each draft its own.
        self.cache: dict[type, Any] = {}
        #: Told of each record that is built for a reply. It raises if the reply grows too large.
        self.on_shown: Callable[[Any], None] | None = None
        #: Without it a link has no content, as when a restore repeats an erasure.
        self.abroad: Abroad | None = None
        #: What a search has found ahead of the request. See `sieve`.
        self.sieve: object = None
        #: By public id, the content that has been fetched from included spaces.
        self.borrowed: dict[str, bytes] = {}
        self._stored_includes: Row | None = None

    def row(self, key: Key) -> Row | None:
        return self.changes.rows.get(key) or self.store.row(key)

    def find(self, shape: type[R], key: Key) -> R | None:
        row = self.changes.rows.get(key) or self.store.row(key)
        return row if isinstance(row, shape) else None

    def need(self, shape: type[R], key: Key) -> R:
        """A row that another row names, and so must exist."""
        row = self.changes.rows.get(key) or self.store.row(key)
        if not isinstance(row, shape):
            raise Corrupt(f"the tables have no {shape.__name__.lower()} {key}; run the audit")
        return row

    def node(self, number: int) -> Node:
        row = self.changes.rows.get(number) or self.store.row(number)
        return row if type(row) is Node else self.need(Node, number)

    def scan(self, after: int = 0) -> Iterator[Row]:
        """Every numbered row above `after`, in log order."""
        stored = max(self.store.head.last_id, after)
        new = sorted(key for key in self.changes.rows if isinstance(key, int) and key > stored)
        return filter(None, map(self.row, chain(range(after + 1, stored + 1), new)))

    def members(
        self, index: Index, key: int = 0, after: int = 0, *, reverse: bool = False
    ) -> Iterator[int]:
        unborn = key > self.store.head.last_id and index < Index.GRANTS
        stored = iter(()) if unborn else self.store.members(index, key, after, reverse)
        changed = self.changes.links.get((index, key))
        if not changed:
            return stored
        if index is Index.TIMELINE:
            ids = self._timeline(key, changed)
        else:
            ids = sorted(compress(changed, changed.values()))
        places = range(bisect_right(ids, after), len(ids))
        added = map(ids.__getitem__, reversed(places) if reverse else places)
        if unborn:
            return added
        return merge((m for m in stored if m not in changed), added, reverse=reverse)

    def _timeline(self, session: int, added: dict[int, bool]) -> list[int]:
        """A batch of turns asks for this once for each. It only grows, so its order is kept."""
        ids = self.changes.timelines.setdefault(session, [])
        for number in sorted(islice(reversed(added), len(added) - len(ids))):
            insort(ids, number)
        return ids

    def open_cascade(self, after: int = 0) -> int:
        """The oldest cascade above `after` that has not ended, or 0."""
        return next(self.members(_OPEN_CASCADES, 0, after), 0)

    def part(self, number: int, name: str) -> bytes | None:
        if number in self.changes.erased:
            return None
        parts = self.changes.parts.get(number)
        if parts and name in parts:
            return parts[name]
        return None if number > self.store.head.last_id else self.store.part(number, name)

    def body(self, row: rows.Erasable) -> Body:
        """A row's content, decoded afresh so that a caller cannot change it for others."""
        if row.erased:
            return NO_BODY
        if type(row) is Node and row.link and self.abroad:
            return self.abroad.body(self, row)
        data = self.part(row.id, BODY)
        if data is None:
            raise Corrupt(f"the vault has lost the key of {self.public(row.id)}; restore it")
        return codec.decode_body(data)

    @property
    def policy(self) -> rows.Policy:
        row = self.changes.rows.get("policy") or self._stored_policy
        if row is None:
            row = self._stored_policy = self.store.row("policy") or _DEFAULT_POLICY
        return row if type(row) is rows.Policy else _DEFAULT_POLICY

    @property
    def includes(self) -> tuple[rows.Include, ...]:
        row = self.changes.rows.get("includes") or self._stored_includes
        if row is None:
            row = self._stored_includes = self.store.row("includes") or _NO_INCLUDES
        return row.sources if type(row) is rows.Includes else ()

    @property
    def last_setback(self) -> int:
        """The last id that was given out before the space's time last went back, or 0."""
        row = self.find(rows.Answer, f"answer/{SETBACK}")
        return row.culprit if row else 0

    def trust(self, source: str) -> float:
        row = self.find(rows.Trust, f"trust/{source}")
        return row.authority if row else self.policy.default_trust

    def tool(self, name: str) -> rows.Tool:
        return self.find(rows.Tool, f"tool/{name}") or rows.Tool(name)

    def agent(self, name: str) -> rows.Agent:
        return self.find(rows.Agent, f"agent/{name}") or rows.Agent(name)

    @property
    def prefix(self) -> str:
        if not self._prefix and (identity := self.find(rows.Identity, "identity")):
            self._prefix = identity.prefix
        return self._prefix

    def link_to(self, public_id: str) -> Node | None:
        numbers = self.members(Index.LINKS, place) if (place := ids.place(public_id)) else ()
        return next((node for node in map(self.node, numbers) if node.link == public_id), None)

    def number(self, public_id: str) -> int:
        """The row that a caller means by an id, or 0. That may be a new link."""
        if (own := ids.number(self.prefix, public_id)) or not self.includes:
            return own
        link = self.link_to(public_id) or (self.abroad and self.abroad.link(self, public_id))
        return link.id if link else 0

    def public(self, number: int) -> str:
        """An included record has the same id in every space."""
        if self.includes and (node := self.find(Node, number)) and node.link:
            return node.link
        return ids.public(self._prefix or self.prefix, number)

    def resolve(self, shape: type[R], public_id: str) -> R:
        """The row that a caller means by an id."""
        row = self.find(shape, self.number(public_id))
        if row is None:
            raise missing(public_id, "record" if shape is Node else shape.__name__.lower())
        return row

    def digest(self, *names: object) -> bytes:
        """A hash of user-chosen names that means nothing without the space's secret."""
        secret = self.part(SECRET_ID, BODY) or b""
        return blake2b(codec.encode(names), key=secret, digest_size=16).digest()

    def slot_tag(self, owner: str | None, subject: str, attribute: str) -> int:
        """An owner's slots share the last byte of that owner's tag, and so are stored together."""
        tag = self._tag("slot", owner, subject, attribute)
        return tag if owner is None else tag & ~0xFF | self.owner_tag(owner) & 0xFF

    def stem_tag(self, stem: str) -> int:
        return self._tag("stem", stem)

    def session_tag(self, name: str) -> int:
        return self._tag("session", name)

    def call_tag(self, tool: str, arguments: Any) -> int:
        return self._tag("call", tool, canonical(arguments))

    def owner_tag(self, owner: str | None) -> int:
        return 0 if owner is None else self._tag("owner", owner)

    def owned(self, owner: str | None, after: int = 0) -> Iterator[int]:
        """An owner's records, sessions and grants above `after`, or the records of nobody's."""
        return self.members(Index.OWNED, self.owner_tag(owner), after)

    def _tag(self, *names: str | None) -> int:
        """A write asks for each of its tags twice, and a batch mostly has one owner."""
        if (tag := self._tags.get(names)) is None:
            tag = self._tags[names] = int.from_bytes(self.digest(*names)[:8], signed=True)
        return tag

    def slot(self, owner: str | None, subject: str, attribute: str) -> int:
        """The slot of this name, or 0 if nothing has filled it."""
        first = next(self.members(Index.NAMED, self.slot_tag(owner, subject, attribute)), 0)
        return first and self.node(first).slot

    def session_named(self, name: str) -> rows.Session | None:
        first = next(self.members(Index.NAMED, self.session_tag(name)), 0)
        return self.need(rows.Session, first) if first else None

    def session_called(self, name_or_id: str) -> rows.Session | None:
        return self.session_named(name_or_id) or self.find(
            rows.Session, ids.number(self.prefix, name_or_id)
        )


def missing(public_id: str, what: str = "record") -> NotFound:
    """The same words for what does not exist and for what the caller may not know of."""
    return NotFound(f"no {what} {public_id!r} that you may use is in this space; check the id")
