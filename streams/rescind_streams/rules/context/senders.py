"""What an agent's words descend from when they reach another agent.

They descend from all that their sender had been given, and a few records stand for that:

- For a session, its frontier at the time of the stamp.
- For a tool call, the turn that asked for it and what the tool has learnt since. That leaves out
  the calls that run beside it, so parallel sub-agents are not mixed up.

A tool learns from its reads, from the stamps that it receives, and from the sessions that take
turns while it runs. All three are in the log, so its result finds them in any process.
"""

from collections.abc import Iterable, Iterator, Sequence

from rescind_schema.errors import Forbidden
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Given, Node
from rescind_schema.stored.vocabulary import STAGED, Voice
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.timeline import PastTimeline, Timeline, reads_of
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage import stamps
from rescind_streams.rules.lineage.descendants import children
from rescind_streams.rules.lineage.restrictions import inherit
from rescind_streams.rules.lineage.stamps import Point
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables


def exposures(tables: Tables, actor: Actor) -> list[Node]:
    """What a record written now by this actor is exposed to."""
    found = Timeline(tables, actor.session).frontier() if actor.session else []
    if actor.transaction:
        reads = reads_of(tables, actor.transaction)
        found = once([*found, *_nodes(tables, sorted(n for read in reads for n in read.records))])
    if actor.told:
        found = once([*found, *behind(tables, actor.told)])
    if actor.caller and not is_linked(tables, actor):
        found = once([*found, *behind(tables, actor.caller)])
    return found


def behind(tables: Tables, point: Point) -> list[Node]:
    """The records that stand for all that a sender had been given."""
    time = point.time or tables.last_id
    timeline = PastTimeline(tables, point.session, time)
    if (action := point.action) is None:
        return timeline.frontier()
    assert action.deed is not None
    asked = [action.deed.turn] if action.deed.turn in action.parents else action.exposures
    found = once([*_nodes(tables, asked), *timeline.read_since(action.id)])
    found = once([*found, *_read_by(tables, action, time)])
    # A helper that is still at work has told the tool nothing yet.
    answered = (last for last in _helpers(tables, action, time) if last[-1].voice is Voice.MODEL)
    return once([*found, *(node for last in answered for node in last)])


def learnt_by(tables: Tables, action: Node) -> list[Node]:
    """What a tool's result descends from, beside its call and its own session's reads."""
    answers = (node for last in _helpers(tables, action, tables.last_id) for node in last)
    return once([*_read_by(tables, action, tables.last_id), *answers])


def answerer(action: Node, learnt: Sequence[Node]) -> int:
    """The session whose words a tool's result carries, or 0. Of several, the last to speak."""
    turns = [node for node in learnt if node.voice and node.session != action.session]
    return max(turns, key=lambda turn: turn.id).session if turns else 0


def is_linked(tables: Tables, actor: Actor) -> bool:
    """Whether the actor's session has already taken a turn within its caller's tool."""
    assert actor.caller is not None and actor.caller.action is not None
    return any(turn.session == actor.session_id for turn in _links(tables, actor.caller.action))


def enclosing(tables: Tables, actor: Actor) -> Iterator[int]:
    """The actions within whose tools the actor works, innermost first."""
    action = actor.caller.action if actor.caller else None
    while action:
        yield action.id
        turns = PastTimeline(tables, tables.need(rows.Session, action.session), action.id).turns
        links = (t for t in turns(reverse=True) if t.is_spoken and t.sender and not t.sent)
        callers = (node for turn in links for node in _nodes(tables, turn.parents) if node.deed)
        action = next(callers, None)


def give_to_tool(draft: Draft, action: Node, nodes: Sequence[Node]) -> None:
    """Record that a running tool has seen these records, through no session of its caller's."""
    known = {node.id: node for node in _read_by(draft, action, draft.last_id)}
    if not (new := [node for node in nodes if node.id not in known]):
        return
    if len(inherit(draft, [action, *known.values(), *new], None).owners) > 1:
        raise Forbidden("this would show one tool call the records of two owners; keep to one")
    read = Given(draft.new_id(), draft.now, tuple(node.id for node in new), action=action.id)
    draft.emit(events.Exposed(read))


def show_to_caller(draft: Draft, actor: Actor, nodes: Iterable[Node]) -> None:
    """What is read within another session's tool reaches that tool.

    A session that has taken a turn there passes on all that it holds anyway. The operator may look
    at what was taken back without tainting anybody.
    """
    if actor.caller and actor.caller.action and not is_linked(draft, actor):
        seen = [node for node in nodes if not node.tainted and node.state not in STAGED]
        give_to_tool(draft, actor.caller.action, seen)


def hear(draft: Draft, heard: dict[str, tuple[str, ...]]) -> None:
    """Record the answers that running tools have received, each by its stamp."""
    for call, answers in heard.items():
        action = stamps.call(draft, call).action
        assert action is not None
        points = [stamps.read(draft, answer) for answer in answers]
        give_to_tool(draft, action, once(n for point in points for n in behind(draft, point)))


def once(nodes: Iterable[Node]) -> list[Node]:
    return list({node.id: node for node in nodes}.values())


def _links(tables: Tables, action: Node) -> Iterator[Node]:
    """The turns by which other sessions were linked to a running tool."""
    return (
        child
        for child in children(tables, action)
        if child.is_spoken and child.sender and not child.sent
    )


def _helpers(tables: Tables, action: Node, time: int) -> Iterator[list[Node]]:
    """For each session that took turns while a tool ran: what stands for all that it holds.

    If it was rebuilt meanwhile, the tool may still have what it said before. So that counts.
    """
    latest = {turn.session: turn.id for turn in _links(tables, action) if turn.id <= time}
    for number, linked in latest.items():
        session = tables.need(rows.Session, number)
        rebuilds = (
            tables.need(rows.Rebuild, n) for n in tables.members(Index.REBUILDS, number, linked)
        )
        ends = [each.made_from - 1 for each in rebuilds if not each.clean_rewind]
        last = (PastTimeline(tables, session, min(end, time)).frontier() for end in (*ends, time))
        if found := once(node for frontier in last for node in frontier):
            yield found


def _read_by(tables: Tables, action: Node, time: int) -> Iterator[Node]:
    reads = (tables.need(Given, n) for n in tables.members(Index.READS, action.id) if n <= time)
    return _nodes(tables, (number for read in reads for number in read.records))


def _nodes(tables: Tables, numbers: Iterable[int]) -> Iterator[Node]:
    return map(tables.node, numbers)
