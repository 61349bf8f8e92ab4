"""Search: the index ranks, and the view decides what may be ranked."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from msgspec.structs import replace

from rescind_schema import ids
from rescind_schema.api import queries
from rescind_schema.api.records import Record
from rescind_schema.errors import Forbidden, Invalid, Unavailable
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Isolation, Kind
from rescind_schema.values import micros
from rescind_streams.engine.loop import Engine
from rescind_streams.queries import unread
from rescind_streams.queries.memory import serve, view_for
from rescind_streams.rules.actor import Actor, identify
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.reads.views import text_of
from rescind_streams.rules.reads.visibility import View
from rescind_streams.rules.text.where import compile_where
from rescind_streams.search.facts import Facts
from rescind_streams.search.indexer import Indexer
from rescind_streams.search.loader import EVERYONE, Whose
from rescind_streams.search.models import Models
from rescind_streams.search.scales import Census, Scale
from rescind_streams.search.terms import query_terms
from rescind_streams.state.store import Store
from rescind_streams.state.tables import Tables

Ranking = Iterable[tuple[int, float]]
#: Ranks a space's own records with those that it includes.
Together = Callable[["Search", View, queries.Recall, bytes | None], Iterator[tuple[int, float]]]

#: Candidates that a reranker reads. Each costs a pass of its model.
RERANK_DEPTH = 30
#: New rows that the turn of a search may index by the way: about a tenth of a second.
_ROWS_A_TURN = 1000
_SEARCHERS_REMEMBERED = 10_000
#: Of an owner's memories, so many of the latest are looked through for preferences.
_RECENT = 64
#: A digest has no meaning to embed.
_DIGEST = re.compile("[0-9a-f]{32,}")


class Search:
    def __init__(self, engine: Engine, models: Models, together: Together | None = None) -> None:
        self._together = together
        self.indexer = Indexer(engine, models.embedder)
        self._engine, self._models = engine, models
        #: Who has searched lately, with the index's generation and the space's last id then.
        self._searched: dict[int, tuple[int, int]] = {}

    @property
    def weight(self) -> int:
        return self.indexer.index.weight

    def drop_erased(self, store: Store) -> None:
        self.indexer.drop_erased(store)

    def attach(
        self, draft: Draft, decided: Decided, vectors: Sequence[bytes]
    ) -> list[tuple[int, bytes]]:
        """Seal the vectors of a write's memories with them. Returns those that did not fit."""
        self.indexer.drop_erased(draft.store)
        if not vectors or decided.repeated:
            return []
        return self.indexer.attach(draft, zip(decided.answer.ids, vectors, strict=True))

    def seal(self, vectors: list[tuple[int, bytes]]) -> None:
        """The write itself is done, and the next search embeds whatever is left."""
        with suppress(Unavailable):
            self.indexer.seal(vectors)

    def reader(self, query: queries.Recall) -> Callable[[Draft, Actor, object], list[Record]]:
        """Do the slow part of a search, and return the part that takes a turn of the engine."""
        embedder = self._models.embedder
        asks = embedder and query_terms(query.query) and not _DIGEST.fullmatch(query.query)
        vector = embedder.query_vector(query.query) if embedder and asks else None
        if vector or not self._is_near(query):
            self._prepare(query)
        self.indexer.save()
        reranks = query.rerank and not (vector and query.order == "cosine")
        reranked = self._reranked(query, vector) if reranks else None

        def read(draft: Draft, actor: Actor, _: object) -> list[Record]:
            view = view_for(draft, actor, query)
            if reranked is None:
                ranking: Ranking = self._rank(view, query, vector)
            else:
                # Something may have been taken back while the model was reading it.
                admit = admission(view, query)
                numbered = ((draft.number(name), score) for name, score in reranked)
                ranking = (pair for pair in numbered if pair[0] and admit(pair[0]))
            found = list(islice(islice(ranking, query.offset, None), query.limit))
            if query.mix == "balanced" and view.owner is not None:
                own = self._rank(view, query, vector, own=True)
                found = _balanced(found, list(islice(own, query.limit)), query.limit)
            if query.to_memorize:
                unread.enqueue(draft, actor)
            served = serve(draft, view, [draft.node(number) for number, _ in found])
            return [replace(r, score=score) for r, (_, score) in zip(served, found, strict=True)]

        return read

    def _is_near(self, query: queries.Recall) -> bool:
        """Whether the search's own turn is enough to catch up, which saves asking in another."""
        generation, last_id = self._searched.get(_searcher(query), (0, 0))
        behind = self._engine.storage.store.head.last_id - last_id
        return 0 < generation == self.indexer.generation and behind <= _ROWS_A_TURN

    def _prepare(self, query: queries.Recall) -> None:
        def inspect(draft: Draft) -> tuple[Whose, bool, bool]:
            view = view_for(draft, identify(draft, query), query)
            admission(view, query)
            whose, turns = _whose(view), view.isolation is Isolation.RAW
            return whose, turns, self.indexer.is_ready(draft.store, whose, turns=turns)

        whose, turns, ready = self._engine.read(inspect)
        if not ready:
            self.indexer.prepare(whose, turns=turns)

    def _rank(
        self, view: View, query: queries.Recall, vector: bytes | None, *, own: bool = False
    ) -> Iterator[tuple[int, float]]:
        own |= query.mix == "own"
        if self._together and view.tables.includes and not (own or query.any_state):
            return self._together(self, view, query, vector)
        return self.rank_here(view, query, vector, own=own)

    def census(self, view: View, query: queries.Recall) -> Census:
        self.indexer.catch_up(view.tables.store, _whose(view))
        owners = None if view.everyone else {None, view.owner}
        turns = view.isolation is Isolation.RAW
        return self.indexer.index.census(query.query, owners=owners, turns=turns, now=view.at)

    def rank_here(
        self,
        view: View,
        query: queries.Recall,
        vector: bytes | None,
        *,
        own: bool = False,
        scale: Scale | None = None,
    ) -> Iterator[tuple[int, float]]:
        owners = {view.owner} if own else None if view.everyone else {None, view.owner}
        admit, store = admission(view, query), view.tables.store
        self.indexer.catch_up(store, _whose(view))
        if len(self._searched) > _SEARCHERS_REMEMBERED:
            self._searched.clear()
        self._searched[_searcher(query)] = self.indexer.generation, store.head.last_id
        index, floor = self.indexer.index, query.min_similarity
        facts = Facts(view.tables, admit)

        def may_rank(number: int) -> bool:
            close = not (vector and floor) or index.similarity(number, vector) >= floor
            return close and not facts.given(number) and admit(number)

        ranking = index.rank(
            query.query,
            vector,
            owners=owners,
            turns=view.isolation is Isolation.RAW,
            admit=may_rank,
            order="score" if query.any_state and query.order == "distinct" else query.order,
            now=view.at,
            scale=scale,
        )
        if own:
            ranking = _then_newest(ranking, index.newest(view.owner), may_rank, view.tables)
        if not query.any_state:
            ranking = facts.once_each(ranking)
        if named := _named(view, query.query, admit):
            return chain([(named, 1.0)], (pair for pair in ranking if pair[0] != named))
        return ranking

    def _reranked(
        self, query: queries.Recall, vector: bytes | None
    ) -> list[tuple[str, float]] | None:
        """By public id, since the links that a read makes go with its draft."""
        reranker = self._models.reranker
        if reranker is None:
            return None

        def candidates(draft: Draft) -> dict[str, str]:
            ranking = self._rank(view_for(draft, identify(draft, query), query), query, vector)
            depth = max(RERANK_DEPTH, query.offset + query.limit)
            nodes = (draft.node(number) for number, _ in islice(ranking, depth))
            return {draft.public(node.id): text_of(node, draft.body(node)) for node in nodes}

        texts = self._engine.read(candidates)
        answer = reranker(query.query, list(texts.values())) if texts else []
        try:
            scores = dict(zip(texts, map(float, answer), strict=True))
        except (TypeError, ValueError):
            raise Invalid("a reranker must return one number for each text") from None
        if not all(map(math.isfinite, scores.values())):
            raise Invalid("the reranker returned a number that is not finite")
        return sorted(scores.items(), key=lambda pair: -pair[1])


def _then_newest(
    matches: Ranking, newest: Iterator[int], admit: Callable[[int], bool], tables: Tables
) -> Iterator[tuple[int, float]]:
    """What an owner has said often bears on a question with which it shares no word.

    That holds most of all for preferences, so the recent ones go first.
    """
    given = set()
    for number, score in matches:
        given.add(number)
        yield number, score
    recent = sorted(
        islice(newest, _RECENT), key=lambda number: tables.node(number).kind is not Kind.PREFERENCE
    )
    yield from ((n, 0.0) for n in chain(recent, newest) if n not in given and admit(n))


def _balanced(
    best: list[tuple[int, float]], own: list[tuple[int, float]], limit: int
) -> list[tuple[int, float]]:
    """Articles that match well must not crowd out what is known of the person who asks."""
    scores = dict(own) | dict(best)
    chosen = dict.fromkeys(number for number, _ in (*own[: (limit + 1) // 2], *best, *own))
    return [(number, scores[number]) for number in islice(chosen, limit)]


def _whose(view: View) -> Whose:
    return EVERYONE if view.everyone else view.owner


def _searcher(query: queries.Recall) -> int:
    """The same for queries that search the same part of the space. It keeps no owner's name."""
    return hash((query.agent is None, query.session, query.transaction, query.owner))


def _named(view: View, query: str, admit: Callable[[int], bool]) -> int:
    """The record whose id the query is, or 0."""
    tables = view.tables
    node = tables.find(Node, ids.number(tables.prefix, query.strip()))
    known = node and not node.erased and view.may_know(node, tables.body(node))
    return node.id if node and known and admit(node.id) else 0


def admission(view: View, query: queries.Recall) -> Callable[[int], bool]:
    """Whether a record may be ranked. Raises if the query itself is at fault."""
    if query.any_state and view.actor.agent:
        raise Forbidden("only the operator may search records in any state")
    tables, matches = view.tables, compile_where(query.where)
    # The guard's lessons quote falsehoods, so an agent gets them only by asking for lessons.
    hides_distrusted = query.kinds is None and view.actor.agent is not None
    since = micros(query.since) if query.since else -math.inf
    until = micros(query.until) if query.until else math.inf
    # Nobody asked for these by name, and a distrusted one would stop the session's next action.
    least_trust = tables.policy.default_trust if query.mix == "balanced" else 0

    def admit(number: int) -> bool:
        node = tables.node(number)
        if not since <= node.created < until or node.authority < least_trust:
            return False
        if query.kinds is not None and node.kind not in query.kinds:
            return False
        lesson = hides_distrusted and node.kind is Kind.LESSON
        if lesson and tables.body(node).subject == queries.DISTRUSTED:
            return False
        if query.where or query.subject_prefix:
            body = tables.body(node)
            in_subject = (body.subject or "").startswith(query.subject_prefix or "")
            if not (in_subject and matches(body.metadata)):
                return False
        return not node.erased if query.any_state else view.serves(node)

    return admit
