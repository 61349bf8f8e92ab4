"""The requests that work on more than one space. None holds a turn while it writes to another."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from msgspec import structs

from rescind_schema.api import commands, queries
from rescind_schema.api.records import Receipt, Repair
from rescind_schema.api.requests import Request
from rescind_schema.errors import Error, Invalid, NotFound
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Include, Node
from rescind_schema.stored.vocabulary import Cause
from rescind_streams import deletion, register
from rescind_streams.dispatch.idempotency import digest_of
from rescind_streams.includes.sources import Neighbour, Neighbours
from rescind_streams.register import Rights
from rescind_streams.rules import links
from rescind_streams.rules.actor import identify
from rescind_streams.rules.answers import TakenBack
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.repair import receipts
from rescind_streams.rules.repair.report import listed
from rescind_streams.rules.repair.selection import repair_named
from rescind_streams.state.tables import Tables

T = TypeVar("T")

#: Each is one more index for every recall to search.
MOST_SOURCES = 8


class Ties:
    """One space among the others of its ledger, as far as a caller's rights go."""

    def __init__(self, space: Neighbour, neighbours: Neighbours, rights: Rights) -> None:
        self._space, self._engine, self._name = space, space.engine, space.engine.space
        self._neighbours, self._registry, self._rights = neighbours, neighbours.registry, rights
        #: By name, why a space could not be visited.
        self._failed: dict[str, Error] = {}

    def answer(self, request: Request[Any]) -> Any:
        includes = self._engine.read(lambda draft: (identify(draft, request), draft.includes))[1]
        match request:
            case commands.Include():
                return self._include(request.space, includes)
            case commands.Exclude():
                return self._exclude(request.space, includes)
            case queries.Reached():
                return self._reached(request)
        active = [each.space for each in includes if not each.ended]
        others = register.includers(self._registry, self._name)
        return queries.Includes(includes=active, included_by=list(filter(self._rights, others)))

    def spread(self, request: Request[Any], reply: Any) -> Any:
        """After a repair. A space that cannot be reached now follows before it next answers."""
        if not (followers := register.followers(self._registry, self._name)):
            return reply
        if not (self._neighbours.attended or getattr(request, "dry_run", False)):
            self._visit(lambda space: space.follow(), followers)
        if isinstance(reply, Repair) and request.agent is None:
            more = "Other spaces include this one: reached(repair) says what this did in them."
            return structs.replace(reply, advice=" ".join(filter(None, (reply.advice, more))))
        return reply

    def erase(self, command: commands.Erase, here: Callable[[commands.Erase], Receipt]) -> Receipt:
        """Including spaces go first, since they need the content to tell what used it."""
        if not (followers := register.followers(self._registry, self._name)):
            return here(command)
        # A retry erases nothing new, and a key that was used for something else is refused.
        if not (command.dry_run or self._engine.read(partial(_is_spent, command))):
            doomed = here(structs.replace(command, dry_run=True, key=None)).erased
            by_policy = self._engine.read(lambda now: now.policy.clear is not None)
            spare = command.heal != "off" if command.heal else by_policy or bool(command.in_doubt)
            self._visit(partial(_erase_ahead, doomed, spare=spare), followers)
        receipt, self._failed = here(command), {}
        remains = [
            "Other spaces include this one. What used these records there is erased too, and "
            "reached(receipt) lists it, with what is in doubt and waits for their operators."
        ]
        if not command.dry_run:
            self._visit(lambda space: space.follow(), followers)
        if self._failed:
            remains.append(
                f"{len(self._failed):,} of those could not be reached, and keep what they made of "
                "these records until they next answer. Erase again to try them again."
            )
        return structs.replace(receipt, remains=[*receipt.remains, *remains])

    def _include(self, source: str, includes: tuple[Include, ...]) -> None:
        name, registry = self._name, self._registry
        if source == name:
            raise Invalid("a space cannot include itself")
        if not self._rights(source):
            raise NotFound(f"this token has no space '{source}'; an include needs rights on both")
        with self._neighbours.using(source) as other:
            prefix, end = other.engine.read(lambda now: (now.prefix, now.store.head.seq))
        if not end:
            raise NotFound(f"the ledger has no space '{source}'; write to it before including it")
        before = next((each for each in includes if each.space == source), None)
        # Entered before the checks, so that of two rival calls at least one sees the other.
        register.enter(registry, name, source)
        try:
            self._check_depth(source)
            self._engine.write(partial(_begin, Include(source, prefix, end)))
        except (Invalid, NotFound):
            if before is None:
                register.strike(registry, name, source)
            else:
                register.enter(registry, name, source, ended=before.ended)
            raise
        self._space.follow()

    def _check_depth(self, source: str) -> None:
        registry, rule = self._registry, "and includes go only one level deep"
        if gone := deletion.find(registry, source):
            raise NotFound(str(deletion.Deleted(gone)))
        if register.followers(registry, self._name):
            raise Invalid(f"other spaces include '{self._name}' or have links to it, {rule}")
        others = set(register.sources(registry)).difference(deletion.names(registry))
        if any(register.has(registry, source, other) for other in others):
            raise Invalid(f"'{source}' includes another space or has links to one, {rule}")

    def _exclude(self, source: str, includes: tuple[Include, ...]) -> None:
        registered = register.has(self._registry, self._name, source)
        if not (registered or any(each.space == source for each in includes)):
            raise NotFound(f"'{self._name}' does not include '{source}'")
        if not self._engine.write(partial(_end, source)):
            register.strike(self._registry, self._name, source)
        elif registered:
            register.enter(self._registry, self._name, source, ended=True)
        self._space.follow()

    def _reached(self, query: queries.Reached) -> dict[str, Repair]:
        def erased_by_it(draft: Draft) -> list[str]:
            repair = repair_named(draft, query.repair or "")
            erased = listed(draft, repair.id, "reached") if repair.cause is Cause.ERASED else ()
            return [draft.public(number) for number in erased]

        if query.repair:
            visit = partial(_report, query.repair, self._engine.read(erased_by_it))
        else:
            preview = self._space.execute(commands.Revoke(records=query.records, dry_run=True))
            visit = partial(_preview, [*query.records, *preview.revoked, *preview.quarantined])
        followers = filter(self._rights, register.followers(self._registry, self._name))
        found = self._visit(visit, list(followers))
        for error in self._failed.values():
            raise error
        return {name: repair for name, repair in found.items() if repair}

    def _visit(self, work: Callable[[Neighbour], T], names: list[str]) -> dict[str, T]:
        found = {}
        for name in names:
            try:
                with self._neighbours.using(name) as space:
                    found[name] = work(space)
            except deletion.Deleted:
                register.strike(self._registry, name, self._name)
            except Error as error:
                self._failed[name] = error
        return found


def _is_spent(command: commands.Erase, tables: Tables) -> bool:
    return bool(command.key and tables.row(f"answer/{digest_of(tables, command)}"))


def _begin(new: Include, draft: Draft) -> None:
    others = [each for each in draft.includes if each.prefix != new.prefix and not each.ended]
    if any(each.space == new.space for each in others):
        raise Invalid(f"another space called '{new.space}' is included; exclude that first")
    if len(others) >= MOST_SOURCES:
        raise Invalid(f"a space may include {MOST_SOURCES} others at most")
    before = next((each for each in draft.includes if each.prefix == new.prefix), None)
    if before is None or before.ended:
        # The source may since have been restored to an earlier entry.
        seen = min(before.seen, new.seen) if before else new.seen
        links.note(draft, new, ended=False, seen=seen, recheck=bool(before))


def _end(source: str, draft: Draft) -> bool:
    """True if links to it remain."""
    kept = tuple(each for each in draft.includes if each.space != source or each.links)
    if kept != draft.includes:
        draft.emit(events.Included(rows.Includes(kept)))
    for include in kept:
        if include.space == source and not include.ended:
            links.note(draft, include, ended=True, recheck=True)
    return any(each.space == source for each in kept)


def _links(tables: Tables, originals: list[str]) -> list[Node]:
    return list(filter(None, map(tables.link_to, dict.fromkeys(originals))))


def _erase_ahead(originals: list[str], space: Neighbour, *, spare: bool) -> None:
    def begin(draft: Draft) -> bool:
        found = [n for n in _links(draft, originals) if not links.is_erased(draft, n, spare=spare)]
        if found:
            links.erase(draft, found, spare=spare)
        return bool(found)

    if space.engine.write(begin):
        space.finish_repairs()


def _report(repair: str, erased: list[str], space: Neighbour) -> Repair | None:
    def report(draft: Draft) -> Repair | None:
        numbers = {cascade.id for cascade in links.following(draft, repair)}
        # An erasure came here before it had an id.
        causes = {cause for link in _links(draft, erased) for cause in link.taints if cause}
        numbers |= {n for n in causes if draft.need(rows.Cascade, n).cause is Cause.ERASED}
        parts = [
            receipts.repair(draft, TakenBack(n).answer(), dry_run=False) for n in sorted(numbers)
        ]
        return _merged(parts) if parts else None

    space.follow()
    return space.engine.read(report)


def _preview(originals: list[str], space: Neighbour) -> Repair | None:
    linked = space.engine.read(lambda draft: [link.link for link in _links(draft, originals)])
    return space.execute(commands.Revoke(records=tuple(linked), dry_run=True)) if linked else None


def _merged(parts: list[Repair]) -> Repair:
    """A repair that was followed in several steps. It has the id of the last."""
    lists = {
        name: list(dict.fromkeys(each for part in parts for each in getattr(part, name)))
        for name, value in structs.asdict(parts[-1]).items()
        if isinstance(value, list)
    }
    return structs.replace(parts[-1], **lists)
