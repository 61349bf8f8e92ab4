"""Importing a past conversation."""

from datetime import datetime
from itertools import takewhile, zip_longest

from rescind_schema.api import commands
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import Kind, Outcome
from rescind_schema.values import micros
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import Transcript, only
from rescind_streams.rules.context.blobs import whole_message
from rescind_streams.rules.context.timeline import Timeline, action_for
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.sessions.commands import open_session
from rescind_streams.rules.sessions.turns import Scribe
from rescind_streams.state.tables import Tables


def import_transcript(draft: Draft, _: Actor, command: commands.ImportTranscript) -> Answer:
    """Add what the ledger lacks of a conversation. The answer lists the rows that are new.

    What was imported is remembered under the session's name, as a key is, so that a second import
    brings back nothing that was revoked, rebuilt or erased since.
    """
    first_new = draft.last_id + 1
    digest = draft.digest("import", command.name).hex()
    earlier = draft.find(Answer, f"answer/{digest}")
    known = Transcript.of(earlier) if earlier else None
    session = (
        draft.need(rows.Session, known.session) if known else draft.session_named(command.name)
    )
    if session and session.erased:
        return Answer()
    writer = Actor(draft.agent(session.agent if session else command.writer))
    opened = open_session(
        draft, writer, commands.OpenSession(name=command.name, owner=command.owner)
    )
    session = draft.need(rows.Session, only(opened))
    timeline = Timeline(draft, session)
    turns = [draft.node(number) for number in known.turns] if known else list(timeline.turns())
    _check_same(draft, turns, command.messages)
    if len(command.messages) > len(turns):
        if timeline.is_tainted() or [t.id for t in timeline.turns()] != [t.id for t in turns]:
            raise Invalid("it has new messages, but its session has since been revised or gone on")
        turns += _add(draft, session, command, len(turns))
        imported = Transcript(session.id, tuple(turn.id for turn in turns))
        draft.emit(events.Answered(imported.answer(digest)))
    return Answer(tuple(range(first_new, draft.last_id + 1)))


def _add(
    draft: Draft, session: rows.Session, command: commands.ImportTranscript, start: int
) -> list[Node]:
    """Add the messages from `start` on. A new call that none of them answers is in doubt."""
    body = draft.body(session)

    def scribe(speaker: str | None, time: datetime | None = None) -> Scribe:
        return Scribe(
            draft,
            Actor(draft.agent(speaker or session.agent), session, None, body.owner, body.context),
            effects=command.effects,
            failed_prefix=command.failed_prefix,
            # The audit lets only a record that has this time be in another agent's name.
            occurred=micros(time) if time else draft.now if speaker else None,
        )

    given = list(zip_longest(command.messages, command.speakers, command.times))
    added = [
        scribe(speaker, time).add(message, peer=bool(speaker))
        for message, speaker, time in given[start:]
    ]
    calls = takewhile(lambda asked: asked.turn.id >= added[0].id, Timeline(draft, session).calls())
    for asked in list(calls):
        if asked.answer is None and action_for(draft, asked) is None:
            scribe(asked.turn.agent).history(asked, Outcome.IN_DOUBT)
    return added


def _check_same(draft: Draft, turns: list[Node], given: list[Message]) -> None:
    for position, (turn, message) in enumerate(zip(turns, given, strict=False), 1):
        if not turn.erased and whole_message(draft, turn) != message:
            raise Invalid(
                f"a session of this name exists, and differs at message {position}; "
                "give this conversation another id"
            )


def imported(
    tables: Tables, command: commands.ImportTranscript, decided: Decided
) -> commands.Imported:
    added = [tables.row(number) for number in decided.answer.ids]
    kinds = [row.kind for row in added if isinstance(row, Node)]
    return commands.Imported(
        sessions=sum(isinstance(row, rows.Session) for row in added),
        turns=kinds.count(Kind.TURN),
        actions=kinds.count(Kind.ACTION),
    )
