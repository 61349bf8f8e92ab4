"""Committing the rebuild of a session or of a memory."""

import re
from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from rescind_schema import messages
from rescind_schema.api import commands, records
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer, Given, Node
from rescind_schema.stored.vocabulary import Outcome, Reason, State, Voice
from rescind_schema.values import canonical
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import only
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage import restrictions
from rescind_streams.rules.reads import views
from rescind_streams.rules.rebuild import past_actions
from rescind_streams.rules.rebuild.planning import Split
from rescind_streams.rules.rebuild.revising import link_unseen
from rescind_streams.rules.records import slots
from rescind_streams.rules.records.staging import record
from rescind_streams.rules.repair.healing import steps
from rescind_streams.rules.repair.rederive import recipe_for
from rescind_streams.rules.sessions.turns import Scribe
from rescind_streams.state.tables import Tables

_VERSION = re.compile(r"(?P<tail>[^/]*)/(?P<items>[0-9]{1,18})(?:/(?P<until>[0-9]{1,18}))?")


def commit_rebuild(draft: Draft, actor: Actor, command: commands.CommitRebuild) -> Answer:
    session = actor.need_session()
    if not (version := _VERSION.fullmatch(command.version)):
        return Answer()
    split = Split(draft, session, int(version["until"] or 0))
    if draft.open_cascade() or not session.tainted_by or version["tail"] != split.tail:
        return Answer()
    timeline, made_from = [item.id for item in split.prefix], draft.last_id + 1
    link_unseen(draft, session, timeline)
    scribe = Scribe(draft, actor._replace(agent=draft.agent(session.agent)), items=timeline)
    old = {draft.public(item.id): item for item in split.suffix}

    def reread(records: tuple[int, ...]) -> None:
        if clean := split.standing(records):
            timeline.append(draft.new_id())
            draft.emit(events.Exposed(Given(timeline[-1], draft.now, clean, session.id)))

    # What the session read while it was being rebuilt may have shaped any of the new turns.
    for late in split.items[max(int(version["items"]), len(split.prefix)) :]:
        if isinstance(late, Given):
            reread(late.records)

    def tell_of_lost_deeds() -> None:
        replayed = (
            old.get(s.replays or "") for s in command.suffix if isinstance(s, commands.Shadowed)
        )
        results = [
            i for i in (*split.prefix, *replayed) if isinstance(i, Node) and i.voice is Voice.RESULT
        ]
        if not split.rest:
            past_actions.tell(scribe, results, split.dialect)

    last_word = _last_word(command.suffix)
    for place, new in enumerate(command.suffix):
        if place == last_word:
            tell_of_lost_deeds()
        if isinstance(new, commands.Shadowed):
            if new.outcome not in (Outcome.REPLAYED, Outcome.WITHHELD):
                raise Invalid("a shadowed call is either replayed or withheld")
            replays, basis = 0, []
            if isinstance(source := old.get(new.replays or ""), Node):
                # A corrected result is no copy, so it outlives the erasure of the wrong one.
                correction = split.correction_of(source)
                replays = 0 if correction else source.id
                reread((correction.id,) if correction else split.read_by(source))
                basis = split.basis_of(source)
            scribe.add(
                _in_voice(new.message, Voice.RESULT),
                shadow=new.outcome,
                replays=replays,
                basis=basis,
            )
        elif isinstance(new, commands.Generated):
            scribe.add(_in_voice(new.message, Voice.MODEL))
        elif isinstance(item := old.pop(new.id, None), Given):
            reread(item.records)
        elif item is None or (said := split.kept_input(item)) is None:
            raise Invalid(f"{new.id} is not an input that this rebuild may keep")
        elif item.voice is Voice.INPUT and not item.tainted:
            timeline.append(item.id)
        elif item.voice is Voice.INPUT:
            scribe.add(said, [draft.node(n) for n in split.standing(item.parents)], replays=item.id)
        else:
            scribe.add(said, replays=item.id)
    if last_word is None:
        tell_of_lost_deeds()
    outcomes = [new.outcome for new in command.suffix if isinstance(new, commands.Shadowed)]
    rebuild = rows.Rebuild(
        draft.new_id(),
        session.id,
        draft.now,
        (*timeline, *(item.id for item in split.rest)),
        made_from,
        first_tainted=sum(isinstance(item, Node) for item in split.prefix),
        generated=sum(type(new) is commands.Generated for new in command.suffix),
        replayed=outcomes.count(Outcome.REPLAYED),
        withheld=outcomes.count(Outcome.WITHHELD),
        certificate=command.certificate,
        whole=len(timeline) if split.rest else None,
        revision=session.revision,
    )
    draft.emit(events.SessionRebuilt(rebuild))
    if split.rest:
        draft.emit(events.SessionTainted(session.id, session.tainted_by))
    return Answer((rebuild.id,))


def _last_word(suffix: Sequence[object]) -> int | None:
    """Where the last turn of the model begins, if its calls still wait: nothing may follow it."""
    ending = list(takewhile(lambda new: type(new) is commands.Generated, reversed(suffix)))
    waits = any(
        isinstance(new, commands.Generated) and messages.calls(new.message) for new in ending
    )
    return len(suffix) - len(ending) if waits else None


def fail_rebuild(draft: Draft, actor: Actor, command: commands.FailRebuild) -> Answer:
    session = actor.need_session()
    known = draft.body(draft.need(rows.Note, session.failure)).text if session.failure else None
    if session.tainted_by and command.cause != known:
        draft.emit(events.RebuildFailed(session.id, draft.note((session.id,), command.cause)))
    return Answer()


def _in_voice(message: Message, voice: Voice) -> Message:
    if messages.voice(message) is not voice:
        raise Invalid(
            f"a rebuild needs a {voice} message here, not one of role {messages.role(message)!r}"
        )
    return message


def rebuild_memory(draft: Draft, actor: Actor, command: commands.RebuildMemory) -> Answer:
    old = draft.resolve(Node, command.record)
    recipe = recipe_for(draft, old, healing=bool(command.healing))
    if recipe is None or command.sources != tuple(draft.public(n.id) for n in recipe.sources):
        return Answer()
    if not (text := recipe.text or command.text):
        raise Invalid(f"{command.record} has to be written anew, and no text was given")
    body = draft.body(old)
    healing = draft.resolve(rows.Healing, command.healing) if command.healing else None
    # No model writes a memory's metadata again, so nothing shows that it would be the same.
    same = (text, canonical(recipe.value), {}) == (body.text, canonical(body.value), body.metadata)
    if healing and same:
        steps.clear_as_rebuilt(draft, healing, old)
        return Answer((old.id,))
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
        held=old.held if healing else (),
        stands_for=old.id,
    )
    body = replace(body, text=text, value=recipe.value, metadata={}, scope=inherited.scope)
    node = record(draft, node, body, recipe.sources, [])
    if healing:
        # It takes the old one's turn in the contest, so what came later still supersedes it.
        draft.move(node, State.QUARANTINED, Reason.STALE, order=old.order)
        slots.decide_again(draft, old.line, 0)
        draft.emit(
            events.HealingStepped(rows.HealingStep(draft.new_id(), healing.id, rebuilt=(node.id,)))
        )
    else:
        slots.enter(draft, node)
    if draft.node(old.id).state is State.QUARANTINED:
        # The new record lost its slot to a later one, which settles the old one's case too.
        draft.move(old, State.SUPERSEDED, Reason.SUPERSEDED, node.id)
    return Answer((node.id,))


def rebuilt(
    tables: Tables, command: commands.CommitRebuild, decided: Decided
) -> records.Rebuilt | None:
    return views.rebuilt(tables, only(decided.answer)) if decided.answer.ids else None
