"""Opening a session, adding turns to it, and taking turns off its end."""

from typing import Any

from rescind_schema import limits
from rescind_schema.api import commands, records
from rescind_schema.api.records import Record
from rescind_schema.api.requests import Command
from rescind_schema.errors import Forbidden, Invalid
from rescind_schema.stored import events, rows
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import Outcome
from rescind_streams.rules.actor import Actor, cite
from rescind_streams.rules.answers import only
from rescind_streams.rules.context.timeline import PROMPTS, Timeline
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.rules.reads import views
from rescind_streams.rules.sessions.turns import Scribe
from rescind_streams.state.tables import Tables, missing

#: For display only: the maker of any rebuild may report the same.
_REWIND_MODE = "rewind"


def open_session(draft: Draft, actor: Actor, command: commands.OpenSession) -> Answer:
    session = draft.session_named(command.name)
    if session is None:
        reference = command.reference or ""
        session = rows.Session(draft.new_id(), actor.writer.name, draft.now, reference=reference)
        # A helper that is started on another agent's word works for the same person.
        sender = actor.told or actor.caller
        theirs = draft.body(sender.session) if sender else Body()
        context = theirs.context if command.context is None else command.context
        body = Body(name=command.name, owner=command.owner or theirs.owner, context=context)
        draft.attach_body(session.id, body)
        draft.emit(events.SessionOpened(session))
    elif not session.admits(actor.writer.name):
        raise Forbidden("another agent has a session of this name; choose another name")
    body = draft.body(session)
    if command.owner not in (None, body.owner) or command.context not in (None, body.context):
        raise Invalid("this session exists with another owner or context; choose another name")
    if command.reference not in (None, session.reference):
        raise Invalid("this session exists with another reference; choose another name")
    return Answer((session.id,))


def admit(draft: Draft, actor: Actor, command: commands.Admit) -> Answer:
    session = actor.need_session()
    if not session.admits(command.guest):
        if len(session.guests) >= limits.GUESTS:
            raise Invalid(f"a session may have {limits.GUESTS} guests; give some their own")
        draft.emit(events.SessionShared(session.id, (*session.guests, command.guest)))
    return Answer((session.id,))


def add_turns(draft: Draft, actor: Actor, command: commands.AddTurns) -> Answer:
    scribe = Scribe(draft, actor, effects=command.effects, shown=command.shown)
    session = actor.need_session()
    added = []
    # A call may arrive together with its result, after whatever its tool read.
    since = next(scribe.timeline.turns(reverse=True), session).id
    if command.after not in (None, draft.public(since)):
        return Answer()
    for turn in command.turns:
        parents = cite(draft, actor, turn.parents)
        if unusable := next(filter(Ancestry(draft).tainted, parents), None):
            raise missing(draft.public(unusable.id))
        if turn.action:
            node = _answer(scribe, turn, parents)
        else:
            shadow, source = Outcome.WITHHELD if turn.withheld else None, command.source
            node = scribe.add(turn.message, parents, shadow=shadow, since=since, source=source)
        if node.voice in PROMPTS:
            since = node.id
        added.append(node.id)
    return Answer(tuple(added))


def _answer(scribe: Scribe, turn: commands.Turn, parents: list[Node]) -> Node:
    """Add the result of an action that has been through the gate."""
    action = scribe.draft.resolve(Node, turn.action or "")
    if action.deed is None or action.session != scribe.actor.session_id:
        raise Invalid(f"{turn.action} is not an action of this session")
    if not action.deed.turn:
        return scribe.add(turn.message, parents, since=action.id, action=action)
    # Even if a rebuild has dropped the call meanwhile, the result came from it.
    cited = [parent for parent in parents if parent.id != action.id]
    return scribe.answer(turn.message, [action, *cited], since=action.id)


def rewind(draft: Draft, actor: Actor, command: commands.Rewind) -> Answer:
    """Nothing is taken back. It is stored as a rebuild that generated nothing."""
    timeline = Timeline(draft, actor.need_session())
    if command.turns is not None:
        timeline.check_clean()
    items = list(timeline.walk())
    turns = [item.id for item in items if isinstance(item, Node)]
    dropped = turns if command.turns is None else turns[max(len(turns) - command.turns, 0) :]
    gone = set(dropped)
    # Reads stay, since the agent may still hold them, unless the session starts from nothing.
    kept = () if command.turns is None else tuple(i.id for i in items if i.id not in gone)
    if len(kept) < len(items):
        number = draft.new_id()
        rebuild = rows.Rebuild(
            number,
            timeline.session.id,
            draft.now,
            kept,
            made_from=number,
            first_tainted=len(turns) - len(dropped),
            generated=0,
            replayed=0,
            withheld=0,
            certificate=rows.Certificate(mode=_REWIND_MODE),
            clean_rewind=not timeline.is_tainted(),
            revision=timeline.session.revision,
        )
        draft.emit(events.SessionRebuilt(rebuild))
    return Answer(tuple(dropped))


def is_rewind(rebuild: rows.Rebuild) -> bool:
    return rebuild.certificate.mode == _REWIND_MODE


def opened(tables: Tables, command: Command[Any], decided: Decided) -> records.SessionInfo:
    return views.session(tables, tables.need(rows.Session, only(decided.answer)))


def dropped_turns(tables: Tables, command: commands.Rewind, decided: Decided) -> list[Record]:
    ancestry, turns = Ancestry(tables), map(tables.node, decided.answer.ids)
    return [views.record(tables, turn, withhold=ancestry.tainted(turn)) for turn in turns]
