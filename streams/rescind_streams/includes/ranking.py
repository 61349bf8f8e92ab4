"""One ranking of a space's own records and of those that it includes.

Each index ranks its own records, with each term as rare as it is in all of them together. So a
gateway holds one index of a knowledge base, however many spaces include it.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from heapq import merge
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from rescind_schema import ids
from rescind_schema.api import queries
from rescind_schema.stored.contents import BODY
from rescind_schema.stored.rows import Include
from rescind_schema.stored.vocabulary import MEMORIES, Isolation
from rescind_streams.deletion import Deleted
from rescind_streams.includes.following import Follower
from rescind_streams.includes.sources import Neighbour, tick
from rescind_streams.rules import links
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.links import Original
from rescind_streams.rules.reads.visibility import View
from rescind_streams.search.recall import Search, admission
from rescind_streams.search.scales import Census, Scale

_NOBODY = queries.Recall(query="")


class _Match(NamedTuple):
    score: float
    #: With the query, or 0 if the ranking is not by both words and meaning.
    cosine: float
    #: The id of one of the space's own records, or else an included record.
    record: int | tuple[Include, Original]


def together(
    follower: Follower, search: Search, view: View, query: queries.Recall, vector: bytes | None
) -> Iterator[tuple[int, float]]:
    """Included records get their links as they are given."""
    draft, admit = view.tables, admission(view, query)
    assert isinstance(draft, Draft)
    active = (include for include in draft.includes if not include.ended)
    sources = [_Included(follower, each, view, query, vector) for each in active]
    counted = {each: census for each in sources if (census := each.census())}
    own = search.census(view, query)
    everyone = [own, *counted.values()]
    scale = own.among(everyone)
    ranking = search.rank_here(view, query, vector, scale=scale)
    runs = [(_matches(search, ranking, vector, scale), scale)]
    runs += (each.ranked(census.among(everyone)) for each, census in counted.items())
    scales = [scale for _, scale in runs]
    for match in merge(*(_rescaled(*run, scales, query) for run in runs), key=lambda m: -m.score):
        if isinstance(match.record, int):
            yield match.record, match.score
        elif admit(number := follower.link_to(draft, *match.record).id):
            yield number, match.score


class _Included:
    """One search of one source."""

    def __init__(
        self,
        follower: Follower,
        include: Include,
        view: View,
        query: queries.Recall,
        vector: bytes | None,
    ) -> None:
        self.include = include
        self._follower, self._view, self._vector = follower, view, vector
        kinds = query.kinds and tuple(MEMORIES.intersection(query.kinds))
        self._query = replace(query, kinds=kinds, mix="all", owner=None)
        # The space has just asked the source where its log ends, if it has any link to check.
        self._since = 0 if include.links else tick()

    def census(self) -> Census | None:
        """None if the source has been deleted."""

        def census(space: Neighbour, source: Draft) -> Census | None:
            ready = space.search.indexer.is_ready(source.store, None, turns=False)
            return space.search.census(self._view_of(source), self._query) if ready else None

        source = self._follower.source(self.include)
        with suppress(Deleted), source.opened() as space:
            ask = partial(source.read_in, space, self.include, partial(census, space))
            while (found := ask(since=self._since)) is None:
                space.search.indexer.prepare(None, turns=False)
            space.search.indexer.save()
            return found
        return None

    def ranked(self, scale: Scale) -> tuple[Iterator[_Match], Scale]:
        first = self._best(depth := self._query.offset + self._query.limit, scale)

        def all_of_them(found: list[_Match], depth: int) -> Iterator[_Match]:
            """It looks further if the including space refuses some."""
            given: set[int] = set()
            while True:
                for match in found:
                    assert not isinstance(match.record, int)
                    if (number := match.record[1].node.id) not in given:
                        given.add(number)
                        yield match
                if len(found) < depth:
                    return
                found = self._best(depth := 4 * depth, scale)

        return all_of_them(first, depth), scale

    def _best(self, depth: int, scale: Scale) -> list[_Match]:
        tables, include, vector = self._view.tables, self.include, self._vector

        def best(space: Neighbour, source: Draft) -> list[_Match]:
            view, found = self._view_of(source), []
            ranking = space.search.rank_here(view, self._query, vector, scale=scale)
            for match in islice(_matches(space.search, ranking, vector, scale), depth):
                assert isinstance(match.record, int)
                if original := links.original(source, match.record):
                    public_id = ids.public(include.prefix, match.record)
                    tables.borrowed[public_id] = source.part(match.record, BODY) or b""
                    found.append(match._replace(record=(include, original)))
            return found

        source = self._follower.source(include)
        with source.opened() as space:
            return source.read_in(space, include, partial(best, space))

    def _view_of(self, source: Draft) -> View:
        """The caller's view, less its owner. How mature a record has to be is for its own space."""
        theirs = self._view
        view = View(source, Actor(theirs.actor.agent), _NOBODY, at=theirs.at)
        view.context, view.anywhere, view.risk = theirs.context, theirs.anywhere, theirs.risk
        view.everyone, view.isolation = False, Isolation.COMMITTED
        return view


def _matches(
    search: Search, ranking: Iterator[tuple[int, float]], vector: bytes | None, scale: Scale
) -> Iterator[_Match]:
    for number, score in ranking:
        by_both = vector and scale.meaning is not None
        cosine = search.indexer.index.similarity(number, vector) if vector and by_both else 0.0
        yield _Match(score, cosine, number)


def _rescaled(
    matches: Iterator[_Match], own: Scale, scales: list[Scale], query: queries.Recall
) -> Iterator[_Match]:
    """Each index gives its best record a full score. Only the best of them all should have one."""
    words = min((each.words for each in scales if each.words), default=0.0)
    meaning = min((each.meaning for each in scales if each.meaning), default=0.0)
    if own.meaning is None:
        return (match._replace(score=match.score * (words or 1)) for match in matches)

    def rescaled(match: _Match) -> _Match:
        by_words = max(match.score - match.cosine * (own.meaning or 0), 0) / (own.words or 1)
        return match._replace(score=by_words * words + match.cosine * meaning)

    return _in_order(map(rescaled, matches), query.offset + query.limit)


def _in_order(matches: Iterator[_Match], length: int) -> Iterator[_Match]:
    """New weights move a record a few places, so each stretch is sorted again."""
    while stretch := sorted(islice(matches, length), key=lambda match: -match.score):
        yield from stretch
