"""Committing the rebuild of a session or of a memory."""

from msgspec.structs import replace

from rescind_schema import commands, events, messages, rows
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_schema.rows import Answer, Given, Node
from rescind_schema.words import Outcome, Reason, State, Voice
from rescind_streams.protocol import restrictions, slots
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.draft import Draft
from rescind_streams.protocol.rebuild import Split
from rescind_streams.protocol.rederive import recipe_for
from rescind_streams.protocol.staging import record
from rescind_streams.protocol.turns import Scribe


def commit_rebuild(draft: Draft, actor: Actor, command: commands.CommitRebuild) -> Answer:
    session = actor.need_session()
    split = Split(draft, session)
    tail, _, planned = command.version.partition("/")
    repairing = draft.open_cascade()
    if repairing or not session.tainted_by or tail != split.tail or not planned.isdecimal():
        return Answer()
    timeline, made_from = [item.id for item in split.prefix], draft.last_id + 1
    scribe = Scribe(draft, actor._replace(agent=draft.agent(session.agent)), items=timeline)
    old = {draft.public(item.id): item for item in split.suffix}

    def reread(records: tuple[int, ...]) -> None:
        if clean := split.clean(records):
            timeline.append(draft.new_id())
            draft.emit(events.Exposed(Given(timeline[-1], draft.now, clean, session.id)))

    # What the session read while it was being rebuilt may have shaped any of the new turns.
    for late in split.items[max(int(planned[:18]), len(split.prefix)) :]:
        if isinstance(late, Given):
            reread(late.records)
    for new in command.suffix:
        if isinstance(new, commands.Shadowed):
            if new.outcome not in (Outcome.REPLAYED, Outcome.WITHHELD):
                raise Invalid("a shadowed call is either replayed or withheld")
            replays = 0
            if isinstance(source := old.get(new.replays or ""), Node):
                replays = source.id
                reread(split.read_by(source))
            scribe.add(_in_voice(new.message, Voice.RESULT), shadow=new.outcome, replays=replays)
        elif isinstance(new, commands.Generated):
            scribe.add(_in_voice(new.message, Voice.MODEL))
        elif isinstance(item := old.pop(new.id, None), Given):
            reread(item.records)
        elif item is None or (said := split.kept_input(item)) is None:
            raise Invalid(f"{new.id} is not an input that this rebuild may keep")
        elif item.voice is Voice.INPUT:
            timeline.append(item.id)
        else:
            scribe.add(said, replays=item.id)
    outcomes = [new.outcome for new in command.suffix if isinstance(new, commands.Shadowed)]
    rebuild = rows.Rebuild(
        draft.new_id(),
        session.id,
        draft.now,
        tuple(timeline),
        made_from,
        first_tainted=sum(isinstance(item, Node) for item in split.prefix),
        generated=sum(type(new) is commands.Generated for new in command.suffix),
        replayed=outcomes.count(Outcome.REPLAYED),
        withheld=outcomes.count(Outcome.WITHHELD),
        certificate=command.certificate,
    )
    draft.emit(events.SessionRebuilt(rebuild))
    return Answer((rebuild.id,))


def fail_rebuild(draft: Draft, actor: Actor, command: commands.FailRebuild) -> Answer:
    session = actor.need_session()
    known = draft.body(draft.need(rows.Note, session.failure)).text if session.failure else None
    if session.tainted_by and command.cause != known:
        draft.emit(events.RebuildFailed(session.id, draft.note((session.id,), command.cause)))
    return Answer()


def _in_voice(message: Message, voice: Voice) -> Message:
    if messages.voice(message) is not voice:
        raise Invalid(
            f"a rebuild needs a {voice} message here, not one of role {message.get('role')!r}"
        )
    return message


def rebuild_memory(draft: Draft, actor: Actor, command: commands.RebuildMemory) -> Answer:
    old = draft.resolve(Node, command.record)
    recipe = recipe_for(draft, old)
    if recipe is None or command.sources != tuple(draft.public(n.id) for n in recipe.sources):
        return Answer()
    if not (text := recipe.text or command.text):
        raise Invalid(f"{command.record} has to be written anew, and no text was given")
    body = draft.body(old)
    inherited = restrictions.inherit(draft, [old, *recipe.sources], None)
    if inherited.owners != tuple(filter(None, [body.owner])):
        return Answer()
    node = Node(
        draft.new_id(),
        old.kind,
        State.TENTATIVE,
        old.agent,
        old.source,
        min(old.authority, *(source.authority for source in recipe.sources)),
        draft.now,
        evidence=max(source.evidence for source in recipe.sources),
        # Being rebuilt must not make old news fresh.
        dated=old.dated,
        confidence=old.confidence,
        session=old.session,
        slot=old.line,
        readers=inherited.readers,
        valid_from=old.valid_from,
        valid_until=old.valid_until,
        replaces=old.id,
    )
    body = replace(body, text=text, value=recipe.value, metadata={}, scope=inherited.scope)
    slots.enter(draft, record(draft, node, body, recipe.sources, []))
    if draft.node(old.id).state is State.QUARANTINED:
        # The new record lost its slot to a later one, which settles the old one's case too.
        draft.move(old, State.SUPERSEDED, Reason.SUPERSEDED, node.id)
    return Answer((node.id,))
