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
from rescind_streams.engine.loop import Engine
from rescind_streams.includes.commands import Ties
from rescind_streams.includes.following import Behind, Follower
from rescind_streams.includes.ranking import together
from rescind_streams.includes.sources import Neighbours, tick
from rescind_streams.queries import (
    following,
    reach,
)
from rescind_streams.queries.audit import Audits
from rescind_streams.register import Rights, every_space
from rescind_streams.rehearsal import in_steps, rehearse
from rescind_streams.rules.actor import Actor, identify
from rescind_streams.rules.context.layers import WORD_BYTES, Kept
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided, Handler, Way
from rescind_streams.rules.repair.healing import steps
from rescind_streams.rules.repair.selection import sieve_for
from rescind_streams.rules.sessions import recaps
from rescind_streams.rules.sweep import is_overdue
from rescind_streams.search.models import NO_MODELS, Models
from rescind_streams.search.recall import Search
from rescind_streams.similarity import heal_by_meaning
from rescind_streams.state.sieve import Sieve
from rescind_streams.state.store import Store
from rescind_streams.upkeep import Chores, Upkeep

T = TypeVar("T")

#: Nothing should be written to a ledger that is being audited. A feed recovers by itself, since
#: its space may have been deleted. Ending an include has to work whatever else is stuck.
_WITHOUT_RECOVERY = (Way.AUDIT, Way.FOLLOW, Way.INCLUDE)
#: Outcomes and rights have to be recorded even while an included space cannot be asked.
_WITHOUT_SOURCES = (commands.Settle, commands.Renew, commands.Enrol)


class Service:
    def __init__(
        self, engine: Engine, models: Models = NO_MODELS, neighbours: Neighbours | None = None
    ) -> None:
        self.engine, self._neighbours = engine, neighbours
        engine.abroad = self._follower = Follower(engine.space, neighbours)
        self.search = Search(engine, models, partial(together, self._follower))
        self._embedder = models.embedder
        self._cache: dict[type, Any] = {}
        self._audits = Audits(engine)
        self._upkeep = Upkeep(
            engine, partial(_lend, self._cache), partial(_drop_erased, self.search, self._cache)
        )

    @property
    def weight(self) -> int:
        """About how many bytes of memory it takes to keep this space open."""
        kept = self._cache.get(Kept)
        cached = kept.words * WORD_BYTES if kept else 0
        return self.engine.storage.weight + self.search.weight + cached

    def execute(self, request: Request[T], rights: Rights = every_space) -> T:
        """`rights` says which other spaces the caller may use."""
        _check_text(request)
        handler = HANDLERS[type(request)]
        if handler.way not in _WITHOUT_RECOVERY:
            self._upkeep.recover()
        if handler.after_repairs:
            self.finish_repairs()
        if handler.way is Way.INCLUDE:
            return cast(T, Ties(self, self._follower.neighbours, rights).answer(request))
        answer = _WAYS[handler.way](self, request)
        if isinstance(answer, Error):
            raise answer
        if self._neighbours and handler.way is not Way.ERASE and getattr(handler, "reports", False):
            answer = Ties(self, self._neighbours, rights).spread(request, answer)
        return cast(T, answer)

    def finish_repairs(self) -> None:
        self._upkeep.finish()

    def follow(self) -> None:
        """Apply what has happened in the spaces that this one includes."""
        self._level(self.engine.read, lambda draft: None)
        self.finish_repairs()

    def _level(self, run: Callable[[Callable[[Draft], T]], T], work: Callable[[Draft], T]) -> T:
        """Run `work` once every link has followed what happened before this call (G2, G3)."""
        began = tick()

        def checked(draft: Draft) -> T:
            if draft.includes:
                self._follower.check(draft, began)
            return work(draft)

        while True:
            try:
                return run(checked)
            except Behind:
                self._follower.catch_up(self.engine, self.finish_repairs)

    def _read(self, query: Request[Any]) -> Any:
        return self._query(query, HANDLERS[type(query)].answer)

    def _recall(self, query: queries.Recall) -> Any:
        return self._query(query, self.search.reader(query))

    def _follow(self, query: Any) -> Any:
        return following.answer(self.engine, query, self._upkeep.recover)

    def _audit(self, query: queries.AdvanceAudit) -> queries.AuditProgress:
        self.engine.read(lambda draft: identify(draft, query))
        return self._follower.audited(self.engine, self._audits.answer(query))

    def _erase(self, command: commands.Erase) -> Receipt:
        if self._neighbours:
            return Ties(self, self._neighbours, every_space).erase(command, self._erase_here)
        return self._erase_here(command)

    def _erase_here(self, command: commands.Erase) -> Receipt:
        if sieve := self.engine.read(lambda draft: sieve_for(draft, command), fresh=False):
            in_steps(partial(self._read_with, None), sieve.step)
        receipt: Receipt = self._command(command, sieve)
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
            vectors = self.search.indexer.vectors.parts_for(texts.values())
            self.search.seal(list(zip(texts, vectors, strict=False)))
            self.finish_repairs()

        return Syncing(self.engine, command, stored).run()

    def _sweep(self, command: commands.Sweep) -> Any:
        handler = HANDLERS[type(command)]

        def work(draft: Draft) -> Any:
            _lend(self._cache, draft)
            return _write(draft, handler, command).reply

        more = self.engine.write(work)
        self._upkeep.try_scrub()
        return more

    def _command(self, command: Command[Any], sieve: Sieve | None = None) -> Any:
        handler = HANDLERS[type(command)]
        if getattr(command, "dry_run", False):
            return rehearse(partial(self._read_with, sieve), handler, command)
        vectors = self.search.indexer.vectors.parts_written_by(command)

        def work(draft: Draft) -> tuple[Chores, _Written, list[tuple[int, bytes]]]:
            _lend(self._cache, draft)
            draft.sieve = sieve
            chores, written = self._upkeep.step(draft), _write(draft, handler, command)
            return chores, written, self.search.attach(draft, written.decided, vectors)

        write = partial(uploads.write, self.engine)
        done = write(work) if isinstance(command, _WITHOUT_SOURCES) else self._level(write, work)
        chores, (decided, reply, unfinished), unsealed = done
        if unsealed:
            self.search.seal(unsealed)
        self._upkeep.follow_up(Chores(True, chores.scrub) if unfinished else chores)
        if unfinished and handler.reports:
            reply = self.engine.read(lambda draft: handler.reply(draft, command, decided))
        return reply

    def _read_with(self, sieve: Sieve | None, step: Callable[[Draft], T]) -> T:
        def work(draft: Draft) -> T:
            draft.sieve = sieve
            return step(draft)

        return self._level(self.engine.read, work)

    def _query(self, query: Request[Any], reader: Callable[[Draft, Actor, Any], Any]) -> Any:
        within = query.agent and (query.session or query.transaction)
        tracked = (isinstance(query, queries.Read) and within) or getattr(query, "during", None)
        sieve = reach.sieve() if isinstance(query, queries.AuditScope) and not query.agent else None
        if sieve:
            in_steps(partial(self._read_with, None), sieve.step)

        def work(draft: Draft) -> Any:
            draft.sieve = sieve
            self.search.drop_erased(draft.store)
            _lend(self._cache, draft)
            actor = identify(draft, query)
            if tracked:
                recaps.record_if_due(draft, actor)
            return reader(draft, actor, query)

        def unless_lapsed(draft: Draft) -> Any:
            return _LAPSED if is_overdue(draft) else work(draft)

        run = self.engine.write if tracked else self.engine.read
        if (answer := self._level(run, unless_lapsed)) is _LAPSED:
            self.finish_repairs()
            return self._level(run, work)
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


def _check_text(request: Request[Any]) -> None:
    try:
        codec.encode(request)
    except UnicodeError:
        raise Invalid("some text holds a lone surrogate, which is not Unicode") from None
    except OverflowError:
        raise Invalid("some integer is beyond 64 bits; pass it as a string") from None
