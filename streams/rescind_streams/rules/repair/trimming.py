"""Keeping sessions at work while retention destroys their oldest turns, and what they had read."""

from collections.abc import Collection, Iterator

from rescind_schema import messages
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Given, Node
from rescind_schema.stored.vocabulary import Kind, Voice
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.timeline import PROMPTS, Timeline, message_of
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage.restrictions import inherit
from rescind_streams.rules.sessions import recaps
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

_MODE = "retention"


def carry_on_without(draft: Draft, aged: list[Node], *, gone: Collection[int]) -> None:
    """Call it while `aged` can still be read. The sessions in `gone` go with them."""
    going = {node.id for node in aged}
    spoke = {node.session for node in aged if node.kind is Kind.TURN}
    read = {number for node in aged for number in _bound_by(draft, node)}
    for number in sorted((spoke | read).difference(gone, [0])):
        if (session := draft.need(rows.Session, number)).erased:
            continue
        before = Timeline(draft, session).frontier()
        if number in spoke:
            _trim(draft, session, going)
        session = draft.need(rows.Session, number)
        after = Timeline(draft, session).frontier()
        # An owner and a scope are content. A recap carries them on for what is written next.
        owner, lasting = draft.body(session).owner, [n for n in after if n.id not in going]
        loses = inherit(draft, before, owner)[:3] != inherit(draft, lasting, owner)[:3]
        if loses and draft.takes_content:
            actor = Actor(draft.agent(session.agent), session, owner=owner)
            recaps.write(draft, actor, list({n.id: n for n in (*before, *after)}.values()))


def _bound_by(tables: Tables, node: Node) -> Iterator[int]:
    """The sessions that read a record, if it has an owner or a scope."""
    body = tables.body(node)
    for number in tables.members(Index.CHILDREN, node.id) if body.owner or body.scope else ():
        if read := tables.find(Given, number):
            yield read.session


def _trim(draft: Draft, session: rows.Session, going: set[int]) -> None:
    """Frameworks keep copies of the messages, and read them again only after a rebuild."""
    items = list(Timeline(draft, session).walk())
    turns = [item for item in items if isinstance(item, Node)]
    dropped = {turn.id for each in _exchanges(turns) for turn in _lost(draft, each, going)}
    if not dropped:
        return
    if age := draft.policy.age_of(Kind.TURN):
        old = draft.now - age * 1e6
        dropped.update(item.id for item in items if isinstance(item, Given) and item.time <= old)
    whole = draft.need(rows.Rebuild, session.rebuild).whole if session.rebuild else None
    number = draft.new_id()
    rebuild = rows.Rebuild(
        number,
        session.id,
        draft.now,
        tuple(item.id for item in items if item.id not in dropped),
        made_from=number,
        first_tainted=next(place for place, turn in enumerate(turns) if turn.id in dropped),
        generated=0,
        replayed=0,
        withheld=0,
        certificate=rows.Certificate(mode=_MODE),
        clean_rewind=True,
        whole=whole and sum(item.id not in dropped for item in items[:whole]),
        revision=session.revision,
        aged=True,
    )
    draft.emit(events.SessionTrimmed(rebuild))


def _exchanges(turns: list[Node]) -> Iterator[list[Node]]:
    """Each prompt, with what the model and its tools answered."""
    starts = [at for at, turn in enumerate(turns) if not at or turn.voice in PROMPTS]
    return (turns[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False))


def _lost(tables: Tables, exchange: list[Node], going: set[int]) -> list[Node]:
    """No model takes an answer without its question, or a call without its result."""
    if going.isdisjoint(turn.id for turn in exchange):
        return []
    if exchange[0].id in going:
        return exchange

    def stands_alone(turn: Node) -> bool:
        replies = turn.voice is Voice.MODEL and messages.is_reply(message_of(tables, turn))
        return turn.id not in going and (replies or turn.voice in PROMPTS)

    return [turn for turn in exchange if not stands_alone(turn)]
