"""What a new memory repeats of its inputs, found as it is written.

Any memory that it has read may go out of date later, so an echo is kept of each one that gave it
something which no user's turn and no trusted result did. An input's own origins are kept too, so
that a copy of a copy leads to the original in one step. The gate looks at the words again before
it refuses anything for an echo.
"""

from functools import cache
from itertools import islice
from typing import NamedTuple

from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Kind
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.sources import Source, text_of, trust_in
from rescind_streams.rules.text.echoes import Text, echoes
from rescind_streams.state.tables import Tables

#: For each word: how many of the latest inputs with it are looked at,
_LOOKED_AT = 16
#: how many of those may become echoes, and how many of each one's origins.
_GIVERS, _ORIGINS = 4, 2


class Retelling(NamedTuple):
    echoes: tuple[int, ...] = ()
    #: Retelling a distrusted source does not raise its authority.
    ceiling: float = 1.0


_NOTHING = Retelling()


def trace(
    tables: Tables, actor: Actor, body: Body, parents: list[Node], exposed: list[Node]
) -> Retelling:
    if not (exposed or (parents and any(p.kind is Kind.TURN or p.answers for p in parents))):
        return _NOTHING  # Its parents are all that it had, and they bind it already.
    inputs = Inputs.of_session(tables, actor.session) if actor.session else Inputs(tables)
    distrusted = inputs.take([*parents, *exposed]).distrusted()
    if not distrusted and not next(inputs.records(), 0):
        return _NOTHING
    text, floor = text_of(body), tables.policy.default_trust
    trusted = inputs.given_by(
        lambda source: trust_in(tables, source) >= floor or _is_said(tables, source)
    )
    retold = [
        source
        for number in distrusted
        for source in inputs.sources_in(number)
        if trust_in(tables, source) < floor
        and not _is_said(tables, source)
        and echoes(text, source.text, trusted)
    ]
    found = {source.id for source in retold} | _copied(inputs, text)
    ceiling = min((trust_in(tables, source) for source in retold), default=1.0)
    return Retelling(tuple(sorted(found - {parent.id for parent in parents})), ceiling)


def _is_said(tables: Tables, source: Source) -> bool:
    """Whether a user said it, or the system prompt."""
    node = tables.node(source.id)
    return source.tool is None and node.voice is not None and not node.is_spoken


def _copied(inputs: Inputs, text: Text) -> set[int]:
    tables, floor = inputs.tables, inputs.tables.policy.default_trust

    def is_lasting(source: Source) -> bool:
        return (
            _is_said(tables, source) if source.tool is None else trust_in(tables, source) >= floor
        )

    latest = cache(lambda wording: list(islice(inputs.giving(wording), _LOOKED_AT)))
    lasts = cache(lambda wording: any(map(is_lasting, latest(wording))))
    open_words = (word for word in text.vocabulary if not lasts(word))
    givers = {s for word in open_words for s in latest(word)[:_GIVERS] if s.tool is None}
    found = set()
    for giver in givers:
        if marks := echoes(text, giver.text, lasts):
            found.add(giver.id)
            earlier = [s for n in tables.node(giver.id).echoes for s in inputs.sources_in(n)]
            for mark in marks:
                found.update(islice((s.id for s in earlier if s.text.has(mark)), _ORIGINS))
    return found
