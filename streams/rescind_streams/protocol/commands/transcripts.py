"""Importing a past conversation."""

from rescind_schema import commands, events, rows
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_schema.rows import Answer, Node
from rescind_schema.words import Outcome
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.answers import Transcript, only
from rescind_streams.protocol.commands.sessions import open_session
from rescind_streams.protocol.draft import Draft
from rescind_streams.protocol.timeline import Timeline, action_for
from rescind_streams.protocol.turns import Scribe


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
    if rest := command.messages[len(turns) :]:
        if timeline.is_tainted() or [t.id for t in timeline.turns()] != [t.id for t in turns]:
            raise Invalid("it has new messages, but its session has since been revised or gone on")
        body = draft.body(session)
        scribe = Scribe(
            draft,
            Actor(writer.agent, session, None, body.owner, body.context),
            effects=command.effects,
            failed_prefix=command.failed_prefix,
        )
        turns += [scribe.add(message) for message in rest]
        for asked in list(scribe.timeline.calls()):
            if asked.answer is None and action_for(draft, asked) is None:
                scribe.history(asked, Outcome.IN_DOUBT)
        imported = Transcript(session.id, tuple(turn.id for turn in turns))
        draft.emit(events.Answered(imported.answer(digest)))
    return Answer(tuple(range(first_new, draft.last_id + 1)))


def _check_same(draft: Draft, turns: list[Node], given: list[Message]) -> None:
    for position, (turn, message) in enumerate(zip(turns, given, strict=False), 1):
        if not turn.erased and draft.body(turn).message != message:
            raise Invalid(
                f"a session of this name exists, and differs at message {position}; "
                "give this conversation another id"
            )
