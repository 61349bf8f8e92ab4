"""How a session's turns were made.

Each set-up is a note on its session, so it is sealed, and erased with the session.

Agents often put recalled memories in their instructions, and a rebuild must not show the model
one that was taken back. So where instructions quote a record that the session was given, the note
holds that record's id in place of its text. The text is filled in only while the record stands.

Finding those quotes could take a walk of the whole session. But text that a recent set-up also had
was compared then with all that the session had been given, and need only be compared with what it
has been given since. So the whole session is walked only for wording that is new.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from rescind_schema import messages
from rescind_schema.api import commands, queries
from rescind_schema.api.setups import PlacedSetup, Setup
from rescind_schema.stored import events, rows
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import Voice
from rescind_schema.values import instant
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.timeline import PROMPTS, Timeline, message_of
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: The `name` in the body of a note that holds a set-up. It is stored, so it may never change.
_NOTE_NAME = "setup"
#: Set-ups whose wording is known not to quote anything older. Agents that take turns have one each.
_RECENT = 8


class _Quote(NamedTuple):
    record: int
    #: Which of `_spellings` it is.
    spelling: int


_Line = list[str | _Quote]


class _Stored(msgspec.Struct, frozen=True):
    """The text of a note, as JSON. `setup` is without its instructions, which are in `lines`."""

    setup: Setup
    lines: list[_Line]
    #: The last user's or system turn before it, by the id of that turn's first version.
    after: int
    results: int | None
    agent: str | None = None


def record_setup(draft: Draft, actor: Actor, command: commands.RecordSetup) -> Answer:
    timeline = Timeline(draft, actor.need_session())
    setup = replace(command.setup, date=command.setup.date or instant(draft.now).date())
    recent = (
        stored for _, stored in islice(_stored(draft, timeline.session, reverse=True), _RECENT)
    )
    latest = next((stored for stored in recent if stored.agent in (None, actor.writer.name)), None)
    if latest and _filled(draft, latest) == setup:
        return Answer()
    lines = _with_quotes(timeline, setup.instructions)
    stored = _Stored(replace(setup, instructions=""), lines, *_place(timeline), actor.writer.name)
    if latest and (latest.setup, latest.lines) == (stored.setup, stored.lines):
        return Answer()
    note = rows.Note(draft.new_id(), (timeline.session.id,))
    draft.attach_body(note.id, Body(msgspec.json.encode(stored).decode(), name=_NOTE_NAME))
    draft.emit(events.Noted(note))
    return Answer()


def list_setups(tables: Tables, actor: Actor, query: queries.ListSetups) -> list[PlacedSetup]:
    session = actor.need_session()
    if not (found := [stored for _, stored in _stored(tables, session)]):
        return []
    turns = Timeline(tables, session).turns()
    # Another agent's message and a summary are replaced by a rebuild, where a user's turn is lost.
    staying = (turn for turn in turns if not turn.tainted or turn.voice is not Voice.INPUT)
    inputs = sorted(_first(tables, turn) for turn in staying if _is_input(tables, turn))
    return [
        PlacedSetup(
            **asdict(_filled(tables, stored)),
            agent=stored.agent,
            inputs=bisect_right(inputs, stored.after),
            results=stored.results if stored.after in inputs else None,
        )
        for stored in found
    ]


def _stored(
    tables: Tables, session: rows.Session, *, reverse: bool = False
) -> Iterator[tuple[int, _Stored]]:
    for number in tables.members(Index.NOTES, session.id, reverse=reverse):
        body = tables.body(tables.need(rows.Note, number))
        if body.name == _NOTE_NAME:
            yield number, msgspec.json.decode(body.text, type=_Stored)


def _with_quotes(timeline: Timeline, instructions: str) -> list[_Line]:
    tables, session = timeline.tables, timeline.session
    recent = dict(islice(_stored(tables, session, reverse=True), _RECENT))
    # A rebuild takes a read off the timeline, but the agent may still send its old instructions.
    quoted = {quote.record for stored in recent.values() for quote in _quotes(stored.lines)}
    earlier = [tables.node(number) for number in sorted(quoted)]
    # A rebuild may also have put other reads among the old ones.
    if checked := [number for number in recent if number > session.rebuild]:
        since = list(tables.members(Index.TIMELINE, session.id, min(checked)))
        lines = _lines(tables, instructions, [*Timeline(tables, session, since).given(), *earlier])
        if _wording(lines) <= _wording(line for n in checked for line in recent[n].lines):
            return lines
    return _lines(tables, instructions, [*timeline.given(), *earlier])


def _wording(lines: Iterable[_Line]) -> set[str]:
    return {piece for line in lines for piece in line if isinstance(piece, str)}


def _place(timeline: Timeline) -> tuple[int, int | None]:
    """Results are counted, since the number of messages in a model's turn may change."""
    results: int | None = 0
    for back, turn in enumerate(timeline.turns(reverse=True)):
        message = message_of(timeline.tables, turn)
        if _is_input(timeline.tables, turn):
            return _first(timeline.tables, turn), results
        if results is None or (back == 0 and messages.is_reply(message)):
            results = None
        else:
            results += len(messages.results(message))
    return 0, None


def _is_input(tables: Tables, turn: Node) -> bool:
    """By its role, which is all that a worker has to count by."""
    said = message_of(tables, turn) if turn.summary else None
    return turn.voice in PROMPTS or (said is not None and messages.voice(said) is Voice.INPUT)


def _first(tables: Tables, turn: Node) -> int:
    """The id of the turn that first stood in its place."""
    while (
        earlier := turn.replays or turn.remakes or (turn.summary and min(turn.parents, default=0))
    ):
        turn = tables.node(earlier)
    return turn.id


def _spellings(text: str) -> tuple[str, ...]:
    """A text as it is, within JSON, and as `rescind.prompt.render` writes it."""
    escaped = json.dumps(text, ensure_ascii=False)[1:-1]
    rendered = re.sub("[<\x85\u2028\u2029]", lambda sign: f"\\u{ord(sign[0]):04x}", escaped)
    return text, escaped, rendered, json.dumps(text)[1:-1]


def _lines(tables: Tables, instructions: str, given: Iterable[Node]) -> list[_Line]:
    quotes = {
        text: _Quote(node.id, spelling)
        for node in given
        for spelling, text in enumerate(_spellings(tables.body(node).text))
        if text.strip() and text in instructions
    }
    longest_first = "|".join(map(re.escape, sorted(quotes, key=len, reverse=True)))
    lines: list[_Line] = [[]]
    for piece in re.split(f"({longest_first}|\n)" if quotes else "(\n)", instructions):
        if piece == "\n":
            lines.append([])
        elif piece:
            lines[-1].append(quotes.get(piece, piece))
    return lines


def _quotes(lines: Iterable[_Line]) -> list[_Quote]:
    return [piece for line in lines for piece in line if isinstance(piece, _Quote)]


def _filled(tables: Tables, stored: _Stored) -> Setup:
    """A line goes when all that it quoted is gone, except the first, which may be the only one."""
    ancestry = Ancestry(tables)

    def text(piece: str | _Quote) -> str:
        if isinstance(piece, str):
            return piece
        node = tables.node(piece.record)
        return "" if ancestry.tainted(node) else _spellings(tables.body(node).text)[piece.spelling]

    def stands(line: _Line) -> bool:
        return not (quotes := _quotes([line])) or any(map(text, quotes))

    first, *others = stored.lines
    lines = ["".join(map(text, line)) for line in (first, *filter(stands, others))]
    return replace(stored.setup, instructions="\n".join(lines))
