"""One space behind one call: a request goes in, and its reply comes out."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from msgspec.structs import replace

from rescind_schema.api import commands, queries
from rescind_schema.api.records import Receipt
from rescind_schema.api.requests import Command, Request
from rescind_schema.errors import Error, Invalid
from rescind_schema.stored import codec
from rescind_streams.dispatch.decide import decide
from rescind_streams.dispatch.table import HANDLERS
from rescind_streams.engine import uploads
from rescind_streams.engine.loop import Engine, check_size
from rescind_streams.queries import (
    following,
)
from rescind_streams.queries.audit import Audits
from rescind_streams.rules.actor import Actor, identify
from rescind_streams.rules.context.layers import WORD_BYTES, Kept
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided, Handler, Way
from rescind_streams.rules.repair.healing import steps
from rescind_streams.rules.sessions import recaps
from rescind_streams.rules.sweep import advance_repairs, is_overdue
from rescind_streams.search.models import NO_MODELS, Models
from rescind_streams.search.recall import Search
from rescind_streams.similarity import heal_by_meaning
from rescind_streams.state.store import Store
from rescind_streams.upkeep import Chores, Upkeep

T = TypeVar("T")

#: Nothing should be written to a ledger that is being audited. A feed recovers by itself, since
#: its space may have been deleted.
_WITHOUT_RECOVERY = (Way.AUDIT, Way.FOLLOW)


class Service:
    def __init__(self, engine: Engine, models: Models = NO_MODELS) -> None:
        self.engine = engine
        self._search = Search(engine, models)
        self._embedder = models.embedder
        self._cache: dict[type, Any] = {}
        self._audits = Audits(engine)
        self._upkeep = Upkeep(engine, partial(_drop_erased, self._search, self._cache))

    @property
    def weight(self) -> int:
        """About how many bytes of memory it takes to keep this space open."""
        kept = self._cache.get(Kept)
        cached = kept.words * WORD_BYTES if kept else 0
        return self.engine.storage.weight + self._search.weight + cached

    def execute(self, request: Request[T]) -> T:
        _check_text(request)
        handler = HANDLERS[type(request)]
        if handler.way not in _WITHOUT_RECOVERY:
            self._upkeep.recover()
        if handler.after_repairs:
            self.finish_repairs()
        answer = _WAYS[handler.way](self, request)
        if isinstance(answer, Error):
            raise answer
        return cast(T, answer)

    def finish_repairs(self) -> None:
        self._upkeep.finish()

    def _read(self, query: Request[Any]) -> Any:
        return self._query(query, HANDLERS[type(query)].answer)

    def _recall(self, query: queries.Recall) -> Any:
        return self._query(query, self._search.reader(query))

    def _follow(self, query: Any) -> Any:
        return following.answer(self.engine, query, self._upkeep.recover)

    def _audit(self, query: queries.AdvanceAudit) -> queries.AuditProgress:
        self.engine.read(lambda draft: identify(draft, query))
        return self._audits.answer(query)

    def _erase(self, command: commands.Erase) -> Receipt:
        receipt: Receipt = self._command(command)
        if not command.dry_run:
            self._upkeep.scrub()
        return self._complete(receipt)

    def _receipt(self, query: queries.GetReceipt) -> Receipt:
        return self._complete(self._read(query))

    def _complete(self, receipt: Receipt) -> Receipt:
        remains = [*receipt.remains, *self.engine.storage.remains]
        return replace(receipt, space=self.engine.space, remains=remains)

    def _heal(self, command: commands.Heal) -> Any:
        if self._embedder:
            return heal_by_meaning(command, self._embedder, self._command)
        return self._command(command)

    def _sync(self, command: commands.Sync) -> Any:
        from rescind_streams.documents.syncing import Syncing  # Its parsers are slow to import.

        def stored(texts: dict[int, str]) -> None:
            vectors = self._search.indexer.vectors.parts_for(texts.values())
            self._search.seal(list(zip(texts, vectors, strict=False)))
            self.finish_repairs()

        return Syncing(self.engine, command, stored).run()

    def _sweep(self, command: commands.Sweep) -> Any:
        handler = HANDLERS[type(command)]
        more = self.engine.write(lambda draft: _write(draft, handler, command).reply)
        self._upkeep.try_scrub()
        return more

    def _command(self, command: Command[Any]) -> Any:
        handler = HANDLERS[type(command)]
        if getattr(command, "dry_run", False):
            return self.engine.read(lambda draft: _rehearse(draft, handler, command))
        vectors = self._search.indexer.vectors.parts_written_by(command)

        def work(draft: Draft) -> tuple[Chores, _Written, list[tuple[int, bytes]]]:
            _lend(self._cache, draft)
            chores, written = self._upkeep.step(draft), _write(draft, handler, command)
            return chores, written, self._search.attach(draft, written.decided, vectors)

        chores, (decided, reply, unfinished), unsealed = uploads.write(self.engine, work)
        if unsealed:
            self._search.seal(unsealed)
        self._upkeep.follow_up(Chores(True, chores.scrub) if unfinished else chores)
        if unfinished and handler.reports:
            reply = self.engine.read(lambda draft: handler.reply(draft, command, decided))
        return reply

    def _query(self, query: Request[Any], reader: Callable[[Draft, Actor, Any], Any]) -> Any:
        within = query.agent and (query.session or query.transaction)
        tracked = isinstance(query, queries.Read) and (within or query.during)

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


#: Not bound methods: their cycle would keep a closed space in memory until the next collection.
_WAYS: dict[Way, Callable[[Service, Any], Any]] = {
    Way.WRITE: Service._command,
    Way.ERASE: Service._erase,
    Way.HEAL: Service._heal,
    Way.SWEEP: Service._sweep,
    Way.SYNC: Service._sync,
    Way.READ: Service._read,
    Way.RECEIPT: Service._receipt,
    Way.SEARCH: Service._recall,
    Way.AUDIT: Service._audit,
    Way.FOLLOW: Service._follow,
}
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
