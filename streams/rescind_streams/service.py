"""One space behind one call: a request goes in, and its reply comes out."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from msgspec.structs import replace

from rescind_schema import codec, commands, queries
from rescind_schema.errors import Error, Invalid
from rescind_schema.records import Receipt
from rescind_schema.requests import Command, Request
from rescind_streams import stowing
from rescind_streams.engine import Engine, check_size
from rescind_streams.protocol import rebuild, recaps, rederive, seals, setups
from rescind_streams.protocol.actor import Actor, identify
from rescind_streams.protocol.commands.handler import Decided, Handler
from rescind_streams.protocol.commands.sweep import advance_repairs, is_overdue
from rescind_streams.protocol.commands.table import HANDLERS
from rescind_streams.protocol.decide import decide
from rescind_streams.protocol.draft import Draft
from rescind_streams.protocol.healing import steps
from rescind_streams.protocol.inputs import WORD_BYTES, Kept
from rescind_streams.queries import (
    accounts,
    cards,
    following,
    influence,
    keys,
    memory,
    oversight,
    pending,
    reach,
)
from rescind_streams.queries.audit import Audits
from rescind_streams.search.models import NO_MODELS, Models
from rescind_streams.search.recall import Search
from rescind_streams.similarity import heal_by_meaning
from rescind_streams.state.store import Store
from rescind_streams.upkeep import Chores, Upkeep

T = TypeVar("T")

#: These would give a half-true picture while a repair is under way, so they finish it first.
_AFTER_REPAIR = (queries.GetPending, queries.PlanRebuild, commands.CommitRebuild, commands.Heal)


class Service:
    def __init__(self, engine: Engine, models: Models = NO_MODELS) -> None:
        self.engine = engine
        self._search = Search(engine, models)
        self._embedder = models.embedder
        self._cache: dict[type, Any] = {}
        self._audits = Audits(engine)
        self._upkeep = Upkeep(engine, partial(_drop_erased, self._search, self._cache))
        self._readers: dict[type[Request[Any]], Callable[[Draft, Actor, Any], Any]] = {
            queries.Get: memory.get,
            queries.SpentKeys: keys.spent,
            queries.GetMany: memory.get_many,
            queries.Belief: memory.belief,
            queries.History: memory.history,
            queries.Witnesses: influence.witnesses,
            queries.Influenced: influence.influenced,
            queries.AuditScope: reach.audit_scope,
            queries.ListRecords: memory.list_records,
            queries.FindRecords: memory.find_records,
            queries.Describe: cards.describe,
            queries.Explain: accounts.explain,
            queries.ListHoldings: accounts.holdings,
            queries.Lineage: memory.lineage,
            queries.ListTurns: oversight.list_turns,
            queries.GetSession: oversight.get_session,
            queries.ListSessions: oversight.list_sessions,
            queries.ListSetups: setups.list_setups,
            queries.ListGrants: oversight.list_grants,
            queries.OpenSeals: seals.open_seals,
            queries.ListObjections: oversight.list_objections,
            queries.GetTool: oversight.get_tool,
            queries.GetPending: pending.get_pending,
            queries.PlanRebuild: rebuild.plan,
            queries.PlanMemory: rederive.plan,
            queries.Shadow: rebuild.shadow,
        }

    @property
    def weight(self) -> int:
        """About how many bytes of memory it takes to keep this space open."""
        kept = self._cache.get(Kept)
        cached = kept.words * WORD_BYTES if kept else 0
        return self.engine.storage.weight + self._search.weight + cached

    def execute(self, request: Request[T]) -> T:
        _check_text(request)
        if isinstance(request, queries.RunAudit | queries.AdvanceAudit):
            # Before recovery, since nothing should be written to a ledger that is in question.
            self.engine.read(lambda draft: identify(draft, request))
            return cast(T, self._audits.answer(request))
        if isinstance(request, following.REQUESTS):
            return cast(T, following.answer(self.engine, request, self._upkeep.recover))
        self._upkeep.recover()
        if isinstance(request, _AFTER_REPAIR):
            self.finish_repairs()
        answer: Any
        if isinstance(request, commands.Heal) and self._embedder:
            answer = heal_by_meaning(request, self._embedder, self._command)
        else:
            answer = (
                self._command(request) if isinstance(request, Command) else self._query(request)
            )
        if isinstance(answer, Error):
            raise answer
        if isinstance(answer, Receipt):
            answer = replace(answer, remains=[*answer.remains, *self.engine.storage.remains])
        return cast(T, answer)

    def finish_repairs(self) -> None:
        self._upkeep.finish()

    def _command(self, command: Command[Any]) -> Any:
        handler = HANDLERS[type(command)]
        if getattr(command, "dry_run", False):
            return self.engine.read(lambda draft: _rehearse(draft, handler, command))
        if isinstance(command, commands.Sweep):
            more = self.engine.write(lambda draft: _write(draft, handler, command).reply)
            self._upkeep.try_scrub()
            return more
        vectors = self._search.indexer.vectors.parts_written_by(command)

        def work(draft: Draft) -> tuple[Chores, _Written, list[tuple[int, bytes]]]:
            _lend(self._cache, draft)
            chores, written = self._upkeep.step(draft), _write(draft, handler, command)
            return chores, written, self._search.attach(draft, written.decided, vectors)

        chores, (decided, reply, unfinished), unsealed = stowing.write(self.engine, work)
        if unsealed:
            self._search.seal(unsealed)
        self._upkeep.follow_up(Chores(True, chores.scrub) if unfinished else chores)
        if unfinished and handler.reports:
            reply = self.engine.read(lambda draft: handler.reply(draft, command, decided))
        if isinstance(command, commands.Erase):
            self._upkeep.scrub()
        return reply

    def _query(self, query: Request[Any]) -> Any:
        if isinstance(query, queries.Recall):
            reader = self._search.reader(query)
        else:
            reader = self._readers[type(query)]
        within = query.agent and (query.session or query.transaction)
        tracked = within and isinstance(query, queries.Read)

        def work(draft: Draft) -> Any:
            self._search.drop_erased(draft.store)
            _lend(self._cache, draft)
            actor = identify(draft, query)
            if tracked:
                recaps.record_if_due(draft, actor)
            return reader(draft, actor, query)

        def unless_lapsed(draft: Draft) -> Any:
            return _LAPSED if is_overdue(draft) else work(draft)

        run = self.engine.write if tracked else self.engine.read
        if (answer := run(unless_lapsed)) is _LAPSED:
            self.finish_repairs()
            return run(work)
        return answer


_LAPSED = object()


class _Written(NamedTuple):
    decided: Decided
    reply: Any
    #: A cascade that the caller has to see through is still open.
    unfinished: bool


def _lend(cache: dict[type, Any], draft: Draft) -> None:
    draft.cache = cache
    if cache:
        Kept.of(draft)  # It drops what it has if anything was erased meanwhile.


def _drop_erased(search: Search, cache: dict[type, Any], store: Store) -> None:
    search.drop_erased(store)
    _lend(cache, Draft(store, 0))


def _write(draft: Draft, handler: Handler[Any], command: Command[Any]) -> _Written:
    first_new = draft.last_id
    decided = decide(draft, command)
    unfinished = bool(draft.open_cascade(0 if handler.reports else first_new))
    unfinished |= handler.reports and steps.due(draft) is not None
    reply = None if unfinished and handler.reports else handler.reply(draft, command, decided)
    return _Written(decided, reply, unfinished)


def _rehearse(draft: Draft, handler: Handler[Any], command: Command[Any]) -> Any:
    start = draft.mark()
    decided = decide(draft, command)
    check_size(draft.size_since(start))
    while draft.open_cascade() or steps.due(draft):
        advance_repairs(draft)
    return handler.reply(draft, command, decided)


def _check_text(request: Request[Any]) -> None:
    try:
        codec.encode(request)
    except UnicodeError:
        raise Invalid("some text holds a lone surrogate, which is not Unicode") from None
    except OverflowError:
        raise Invalid("some integer is beyond 64 bits; pass it as a string") from None
