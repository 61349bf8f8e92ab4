"""Keeping one space's links level with their originals, and fetching their content."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from rescind_schema import ids, limits
from rescind_schema.api.findings import Violation
from rescind_schema.api.queries import AuditProgress
from rescind_schema.errors import Unavailable
from rescind_schema.stored import codec
from rescind_schema.stored.contents import BODY, Body
from rescind_schema.stored.rows import Include, Node
from rescind_streams import register
from rescind_streams.deletion import Deleted
from rescind_streams.engine.loop import Engine
from rescind_streams.includes.sources import Gone, Neighbours, Source, tick
from rescind_streams.rules import links
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.links import Original
from rescind_streams.rules.repair.healing import steps
from rescind_streams.state.tables import NO_BODY, Tables

T = TypeVar("T")

#: With no more links than this, looking at each is quicker than reading the source's log.
_FEW_LINKS = 16


class Behind(Exception):
    """A link is not level with its original, so the space may not answer yet."""


class Follower:
    """The `Abroad` of one space. Any number of processes may have one."""

    def __init__(self, space: str, neighbours: Neighbours | None) -> None:
        self.space, self._neighbours = space, neighbours
        self._admitted: set[str] = set()

    @property
    def neighbours(self) -> Neighbours:
        if self._neighbours is None:
            raise Unavailable(f"'{self.space}' was opened without the other spaces of its ledger")
        return self._neighbours

    def source(self, include: Include) -> Source:
        if include.space not in self._admitted:
            if not register.has(self.neighbours.registry, self.space, include.space):
                raise Gone(f"'{self.space}' may not read '{include.space}'; include it again")
            self._admitted.add(include.space)
        return self.neighbours.source(include.space)

    def body(self, tables: Tables, link: Node) -> Body:
        if (data := tables.borrowed.get(link.link)) is None:
            include = next(each for each in tables.includes if links.number_of(each, link))

            def content(source: Draft) -> bytes:
                node = source.find(Node, links.number_of(include, link))
                same = node and node.created == link.occurred and not node.erased
                return (node and same and source.part(node.id, BODY)) or b""

            data = tables.borrowed[link.link] = self._read(include, content, b"")
        return codec.decode_body(data) if data else NO_BODY

    def link(self, tables: Tables, public_id: str) -> Node | None:
        """In a read that is not tracked, the new link is dropped with the draft."""
        include = next((i for i in tables.includes if ids.number(i.prefix, public_id)), None)
        if include is None or include.ended or not isinstance(tables, Draft):
            return None
        number = ids.number(include.prefix, public_id)
        found = self._read(include, lambda source: links.original(source, number), None, tick())
        return self.link_to(tables, include, found) if found and not found.withdrawn else None

    def link_to(self, draft: Draft, include: Include, found: Original) -> Node:
        if link := draft.link_to(ids.public(include.prefix, found.node.id)):
            return link
        include = next(each for each in draft.includes if each.prefix == include.prefix)
        level = self._level_with(self.source(include), include) if include.links else found.seq
        # Another thread may have found the other links level with a later entry than this one.
        return links.make(draft, include, found, seen=min(level, found.seq))

    def check(self, draft: Draft, began: int) -> None:
        """Raise `Behind` unless every link is level with its source as of the tick `began`."""
        for include in (each for each in draft.includes if each.links):
            try:
                self._check(draft, include, began)
            except Deleted:
                if not include.ended:
                    raise Behind from None
            except Unavailable:
                # Nothing from an include that has ended is served or accepted in any case.
                if not include.ended:
                    raise
            if include.recheck:
                raise Behind

    def catch_up(self, engine: Engine, finish_repairs: Callable[[], None]) -> None:
        deadline = time.monotonic() + limits.DEADLINE_SECONDS
        while engine.write(self._step):
            finish_repairs()
            if time.monotonic() > deadline:
                raise Unavailable(f"'{self.space}' is still following a space that it includes")

    def audited(self, engine: Engine, progress: AuditProgress) -> AuditProgress:
        """Add to a finished audit each source that lacks what this space has read from it."""
        if (report := progress.report) is None:
            return progress
        includes, seq = engine.read(lambda now: (now.includes, now.store.head.seq))
        dangling = []
        for include in (each for each in includes if not each.ended):
            try:
                self.source(include).end(include, tick())
            except (Gone, Deleted) as error:
                dangling.append(Violation(check="provenance", seq=seq, message=str(error)))
        ok, violations = report.ok and not dangling, [*report.violations, *dangling]
        return replace(progress, report=replace(report, ok=ok, violations=violations))

    def _check(self, draft: Draft, include: Include, began: int) -> None:
        source = self.source(include)
        after, end = self._level_with(source, include), source.end(include, began)
        if after < end:
            suspects = self._suspects(draft, include, after, end)
            # If this writes anything, the error takes it back.
            if suspects and links.follow(draft, include, *self._originals(include, suspects)):
                raise Behind
            if "includes" not in draft.changes.rows:
                source.level[self.space] = include, end

    def _step(self, draft: Draft) -> bool:
        """The source is asked within the turn, so no step undoes what a later one has done."""
        if draft.open_cascade() or steps.due(draft):
            return True
        return any(self._follow(draft, each) for each in draft.includes if each.links)

    def _follow(self, draft: Draft, include: Include) -> bool:
        try:
            source = self.source(include)
            after, end = self._level_with(source, include), source.end(include, tick())
            suspects = self._suspects(draft, include, after, end)
            pairs, corrections = self._originals(include, suspects)
        except (Deleted, Unavailable) as error:
            if isinstance(error, Deleted) and not include.ended:
                links.note(draft, include, ended=True, recheck=True)
                return True
            if not include.ended:
                raise
            suspects, end = links.of(draft, include) if include.recheck else [], include.seen
            pairs, corrections = [(link, None) for link in suspects], {}
        if links.follow(draft, include, pairs, corrections):
            # A repair that it began has to end before these links can be called level.
            busy = draft.open_cascade() or steps.due(draft)
            links.note(draft, include, **({} if busy else {"seen": end, "recheck": False}))
            return True
        if include.recheck:
            links.note(draft, include, seen=end, recheck=False)
        return False

    def _level_with(self, source: Source, include: Include) -> int:
        stood, seq = source.level.get(self.space, (None, 0))
        return seq if stood == include else include.seen

    def _suspects(self, tables: Tables, include: Include, after: int, end: int) -> list[Node]:
        """The links whose originals may have changed."""
        if include.recheck or (after < end and include.links <= _FEW_LINKS):
            return links.of(tables, include)
        changes = self.source(include).changes(after, end)
        if changes is None or len(changes.records) > include.links:
            return links.of(tables, include)
        return links.of(tables, include, changes.records) if changes.records else []

    def _originals(
        self, include: Include, suspects: list[Node]
    ) -> tuple[list[tuple[Node, Original | None]], dict[int, Original]]:
        def read(source: Draft) -> tuple[list[tuple[Node, Original | None]], dict[int, Original]]:
            pairs: list[tuple[Node, Original | None]] = []
            corrections = {}
            for link in suspects:
                found = links.original(source, links.number_of(include, link))
                # A source that was restored from an older back-up has given the id out again.
                found = found if found and found.node.created == link.occurred else None
                pairs.append((link, found))
                for repair in filter(None, found.repairs.values() if found else ()):
                    if repair.correction and (new := links.original(source, repair.correction)):
                        corrections[repair.correction] = new
            return pairs, corrections

        return self.source(include).read(include, read)

    def _read(self, include: Include, work: Callable[[Draft], T], gone: T, since: int = 0) -> T:
        with suppress(Deleted, *((Unavailable,) if include.ended else ())):
            return self.source(include).read(include, work, since=since)
        return gone
