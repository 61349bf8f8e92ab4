"""Writing a note: a message that an application has put in, having seen its history.

A note is exposed to all that its session was ever given, since the application may still have what
has left the timeline. A repair then checks its words, as it does a memory's.
"""

from collections.abc import Sequence
from itertools import islice, takewhile

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Given, Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.context.senders import once
from rescind_streams.rules.context.timeline import Timeline, sources_of
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.rules.lineage.restrictions import inherit
from rescind_streams.rules.rebuild.retelling import Wording
from rescind_streams.rules.records.copying import trace
from rescind_streams.rules.repair import verdicts
from rescind_streams.rules.repair.check import Finding
from rescind_streams.rules.repair.verdicts import Verdict
from rescind_streams.rules.sessions.messaging import Link, link_for
from rescind_streams.rules.sessions.turns import Scribe
from rescind_streams.state.store import Index


def write(
    scribe: Scribe,
    message: Message,
    parents: Sequence[Node] = (),
    replays: int = 0,
    earlier: Sequence[Node] = (),
    *,
    after: Wording | None = None,
) -> Node:
    """In a helper it is the sender's word, and cites all that the sender had been given.

    `earlier` are the turns that it edits. No repair will come to a note that is written `after`
    it, so that is checked now.
    """
    draft, actor = scribe.draft, scribe.actor
    if link := link_for(draft, actor, message, Voice.INPUT):
        scribe.check_owner(link)
        link = Link([*link.parents, *link.exposures], (), link.point)
    is_told = bool(link) and not messages.is_instruction(message)
    voice = Voice.MESSAGE if is_told or any(turn.is_spoken for turn in earlier) else Voice.INPUT
    cited, seen = once(parents), [*earlier, *_seen_by(scribe)]
    retold = trace(draft, actor, Body(message=message), cited, seen)
    found = after.check(message) if after else Finding(None)
    seen += after.tainted if after and found.hold else ()
    note = scribe.turn(
        message, voice, cited, seen, replays, link=link, noted=True, **retold._asdict()
    )
    if found.hold and not note.erased:
        is_used = found.used or any(draft.node(number).tainted for number in note.parents)
        verdicts.record(draft, note, Verdict(used=is_used, hold=found.hold), note.taints)
    return draft.node(note.id)


def written_for(timeline: Timeline) -> list[Node]:
    """The prompt that a hook's note follows, if it does. Without that, there would be no note."""
    asked = takewhile(lambda turn: turn.voice is Voice.INPUT, timeline.turns(reverse=True))
    return list(islice((turn for turn in asked if not turn.noted), 1))


def _seen_by(scribe: Scribe) -> list[Node]:
    """The clean records that stand for the others. The last note has those for its own time."""
    tables, session = scribe.draft, scribe.timeline.session
    frontier, is_tainted = Timeline(tables, session).frontier(), Ancestry(tables).tainted
    found = [node for node in reversed(frontier) if not node.is_recap]
    for number in tables.members(Index.TIMELINE, session.id, reverse=True):
        if read := tables.find(Given, number):
            found += map(tables.node, read.records)
            continue
        found.append(turn := tables.node(number))
        before = sources_of(tables, turn) if turn.noted else []
        if before and not any(map(is_tainted, before)):
            found += before
            break
    clean = [node for node in once(found) if not is_tainted(node)]
    turns = (node for node in clean if node.voice and not node.noted)
    behind = {number for turn in turns for number in (*turn.parents, *turn.exposures)}
    behind.update(node.replays for node in clean if node.noted)  # Naming either takes back both.
    last = [node for node in reversed(clean) if node.id not in behind]
    # A branch that was left may have served another owner, and no record can come from two.
    known = [*frontier, *reversed(last)]
    owners = (None, *inherit(tables, known, scribe.actor.owner).owners[:1])
    return [node for node in last if tables.body(node).owner in owners]
