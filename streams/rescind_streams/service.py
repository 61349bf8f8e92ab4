"""One space behind one call: a request goes in, and its reply comes out."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar, cast

from rescind_schema import codec, commands, queries
from rescind_schema.errors import Error, Invalid, Unavailable
from rescind_schema.requests import Command, Request
from rescind_streams.auditing import audit
from rescind_streams.engine import Engine, check_size
from rescind_streams.protocol import cascade, commit, rebuild, rederive, retention
from rescind_streams.protocol.actor import Actor, identify
from rescind_streams.protocol.decide import Decided, decide
from rescind_streams.protocol.draft import Draft
from rescind_streams.queries import accounts, feed, influence, memory, oversight, present, reach
from rescind_streams.queries.models import NO_MODELS, Models
from rescind_streams.queries.recall import Search
from rescind_streams.queries.replies import reply
from rescind_streams.state.tables import Tables

T = TypeVar("T")

#: These would give a half-true picture while a repair is under way, so they finish it first.
_AFTER_REPAIR = (queries.GetPending, queries.PlanRebuild, commands.CommitRebuild)
_REPORTS_A_REPAIR = (commands.Revoke, commands.Erase)


class Service:
    def __init__(self, engine: Engine, models: Models = NO_MODELS) -> None:
        self.engine = engine
        self._search = Search(engine, models)
        self._recovered = False
        self._readers: dict[type[Request[Any]], Callable[[Draft, Actor, Any], Any]] = {
            queries.Get: memory.get,
            queries.GetMany: memory.get_many,
            queries.Belief: memory.belief,
            queries.History: memory.history,
            queries.Witnesses: influence.witnesses,
            queries.Influenced: influence.influenced,
            queries.AuditScope: reach.audit_scope,
            queries.ListRecords: memory.list_records,
            queries.Explain: accounts.explain,
            queries.ListHoldings: accounts.holdings,
            queries.Lineage: memory.lineage,
            queries.ListTurns: oversight.list_turns,
            queries.GetSession: oversight.get_session,
            queries.ListSessions: oversight.list_sessions,
            queries.ListGrants: oversight.list_grants,
            queries.GetTool: oversight.get_tool,
            queries.GetPending: oversight.get_pending,
            queries.PlanRebuild: lambda draft, actor, _: rebuild.plan(draft, actor),
            queries.PlanMemory: rederive.plan,
            queries.Shadow: rebuild.shadow,
        }

    @property
    def weight(self) -> int:
        """About how many bytes of memory it takes to keep this space open."""
        return self.engine.storage.weight + self._search.indexer.index.weight

    def execute(self, request: Request[T]) -> T:
        _check_text(request)
        if isinstance(request, queries.RunAudit):
            # Before recovery, since nothing should be written to a ledger that is in question.
            self.engine.read(lambda draft: identify(draft, request))
            return cast(T, audit(self.engine, request.head))
        if not self._recovered:
            # Whoever had the space before may have died in the middle of a repair or an erasure.
            self.finish_repairs()
            self._tidy()
            self._recovered = True
        if isinstance(request, _AFTER_REPAIR):
            self.finish_repairs()
        answer = self._command(request) if isinstance(request, Command) else self._query(request)
        if isinstance(answer, Error):
            raise answer
        return cast(T, answer)

    def finish_repairs(self) -> None:
        """End what has lapsed or aged, and drive every cascade to its end, a step at a time."""
        if self.engine.read(_has_upkeep):
            while self.engine.write(_sweep):
                pass
            self._tidy()

    def _scrub(self) -> None:
        self.engine.read(lambda draft: self._search.indexer.drop_erased(draft.store))
        self.engine.storage.scrub()

    def _tidy(self) -> None:
        """Scrub after an erasure that was not this caller's, who should not fail for it."""
        with suppress(Unavailable):
            self._scrub()

    def _command(self, command: Command[Any]) -> Any:
        if getattr(command, "dry_run", False):
            return self.engine.read(lambda draft: self._rehearse(draft, command))
        if isinstance(command, commands.Sweep):
            more = self.engine.write(lambda draft: identify(draft, command) and _sweep(draft))
            self._tidy()
            return more
        reports = isinstance(command, _REPORTS_A_REPAIR)
        indexer = self._search.indexer
        vectors = indexer.vectors_for(command)
        unsealed: list[tuple[int, bytes]] = []

        aging = helped = False

        def work(draft: Draft) -> tuple[Decided, Any, bool]:
            nonlocal aging, helped
            indexer.drop_erased(draft.store)
            # Every write lends a hand, so a repair whose driver died still comes to an end.
            if _has_upkeep(draft):
                aging = retention.is_due(draft)
                _sweep(draft)
                helped = bool(draft.changes.erased)
            first_new = draft.last_id
            decided = decide(draft, command)
            unsealed.clear()  # After a lost race, the earlier try's ids are other records'.
            if vectors and not decided.repeated:
                unsealed[:] = indexer.attach(draft, zip(decided.answer.ids, vectors, strict=True))
            waits = bool(draft.open_cascade(0 if reports else first_new))
            return (
                decided,
                None if reports and waits else self._reply(draft, command, decided),
                waits,
            )

        decided, answer, waits = self.engine.write(work)
        if unsealed:
            # The write itself is done, and the next search embeds whatever is left.
            with suppress(Unavailable):
                indexer.seal(unsealed)
        if waits or aging:
            self.finish_repairs()
        if waits and reports:
            answer = self.engine.read(lambda draft: self._reply(draft, command, decided))
        if isinstance(command, commands.Erase):
            self._scrub()
        elif helped:
            self._tidy()
        return answer

    def _rehearse(self, draft: Draft, command: Command[Any]) -> Any:
        start = draft.mark()
        decided = decide(draft, command)
        check_size(draft.size_since(start))
        while draft.open_cascade():
            cascade.advance(draft)
        return self._reply(draft, command, decided)

    def _reply(self, tables: Tables, command: Command[Any], decided: Decided) -> Any:
        answer = decided.answer
        if isinstance(command, commands.Revoke):
            return present.repair(tables, answer, dry_run=command.dry_run, agent=command.agent)
        if isinstance(command, commands.Erase):
            remains = self.engine.storage.remains
            return present.receipt(tables, answer, remains, dry_run=command.dry_run)
        return reply(tables, command, decided)

    def _query(self, query: Request[Any]) -> Any:
        if isinstance(query, queries.ListEvents | queries.ListRevocations | queries.Bookmark):
            return self._follow(query)
        if isinstance(query, queries.Recall):
            reader = self._search.reader(query)
        else:
            reader = self._readers[type(query)]

        def work(draft: Draft) -> Any:
            self._search.indexer.drop_erased(draft.store)
            return reader(draft, identify(draft, query), query)

        def unless_lapsed(draft: Draft) -> Any:
            return _LAPSED if _is_overdue(draft) else work(draft)

        tracked = query.agent and (query.session or query.transaction)
        run = self.engine.write if tracked and isinstance(query, queries.Read) else self.engine.read
        if (answer := run(unless_lapsed)) is _LAPSED:
            self.finish_repairs()
            return run(work)
        return answer

    def _follow(
        self, query: queries.ListEvents | queries.ListRevocations | queries.Bookmark
    ) -> Any:
        def position(draft: Draft) -> tuple[str, int]:
            identify(draft, query)
            return draft.prefix, draft.store.head.seq

        storage = self.engine.storage
        prefix, end = self.engine.read(position)
        if isinstance(query, queries.Bookmark):
            if query.move_to:
                if query.move_to[0] > end:
                    raise Invalid(f"the log ends at entry {end}; a bookmark cannot pass it")
                storage.bookmarks.advance(query.topic, query.group, query.move_to)
            return storage.bookmarks.get(query.topic, query.group)
        entries = (
            islice(storage.log.read(query.after), end - query.after) if query.after < end else ()
        )
        if isinstance(query, queries.ListEvents):
            return feed.page(entries, feed.events_of, prefix, after=query.after, limit=query.limit)
        return feed.page(entries, feed.revocations_of, prefix, after=query.after, limit=query.limit)


_LAPSED = object()


def _has_upkeep(tables: Tables) -> bool:
    return bool(tables.open_cascade()) or _is_overdue(tables)


def _is_overdue(tables: Tables) -> bool:
    return bool(commit.lapsed(tables)) or retention.is_due(tables)


def _sweep(draft: Draft) -> bool:
    decide(draft, commands.Sweep())
    return _has_upkeep(draft)


def _check_text(request: Request[Any]) -> None:
    try:
        codec.encode(request)
    except UnicodeError:
        raise Invalid("some text holds a lone surrogate, which is not Unicode") from None
    except OverflowError:
        raise Invalid("some integer is beyond 64 bits; pass it as a string") from None
