"""The topic of changes: what each entry did to what is served.

It is a function of the entry alone, so a folder, a gateway and a processor all say the same, and
it covers logs that were written before the topic existed.
"""

from collections.abc import Iterator

from rescind_schema import ids
from rescind_schema.api.changes import Change, Deletion
from rescind_schema.stored import events
from rescind_schema.stored.codec import Entry
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import LIVE, Approval, State
from rescind_schema.values import instant
from rescind_streams import deletion

#: The order of an entry's messages. Bookmarks count places in it, so add only at the end.
TYPES = (
    *("withheld", "suspended", "access_changed", "erased"),
    *("session_tainted", "compensation_owed", "irreversible"),
    *("cleared", "committed", "restored", "resumed", "session_rebuilt"),
    *("approval_requested", "approval_decided", "space_deleted", "in_doubt"),
)
#: Types that undo one another share a subject. An entry gives only its last word on each.
_SUBJECTS = {
    **dict.fromkeys(("withheld", "committed", "restored"), "state"),
    **dict.fromkeys(("suspended", "resumed"), "pause"),
    **dict.fromkeys(("session_tainted", "session_rebuilt", "cleared"), "taint"),
    **dict.fromkeys(("compensation_owed", "irreversible"), "taint"),
}
#: Ids in one message. With the longest references, that is under what Kafka accepts by default.
_IDS = 1_000
_OUT = frozenset({State.QUARANTINED, State.SUPERSEDED, State.REVOKED})


def changes_of(entry: Entry, prefix: str) -> Iterator[Change]:
    """The messages of one entry. A long list of ids takes several."""
    time = instant(entry.time)
    if deletion.closes(entry):
        yield last_change(Deletion(space=entry.space, time=time, entries=entry.seq))
        return
    last: dict[tuple[int, str], str] = {}
    references: dict[int, str] = {}
    for event in entry.events:
        for kind, number in _effects(event):
            last[number, _SUBJECTS.get(kind, kind)] = kind
        references.update((each.id, each.text) for each in getattr(event, "references", ()))
    by_type: dict[str, list[int]] = {}
    for (number, _), kind in sorted(last.items()):
        by_type.setdefault(kind, []).append(number)
    lists = (
        (kind, by_type[kind][start : start + _IDS])
        for kind in sorted(by_type, key=TYPES.index)
        for start in range(0, len(by_type[kind]), _IDS)
    )
    for index, (kind, numbers) in enumerate(lists):
        yield Change(
            space=entry.space,
            seq=entry.seq,
            index=index,
            time=time,
            type=kind,
            ids=[ids.public(prefix, number) for number in numbers],
            references={ids.public(prefix, n): references[n] for n in numbers if n in references},
        )


def last_change(deleted: Deletion) -> Change:
    """All that a deleted space still has to say."""
    space, seq, time = deleted.space, deleted.entries, deleted.time
    return Change(space=space, seq=seq, index=0, time=time, type="space_deleted", ids=[])


def _effects(event: events.Event) -> Iterator[tuple[str, int]]:
    match event:
        case events.Moved(id=number, state=state) if state in _OUT:
            yield "withheld", number
        case events.Moved(id=number, state=state, held=held) if state in LIVE:
            yield "restored" if len(held) > 1 else "committed", number
        case events.Recorded(row=node):
            yield from ((kind, node.id) for kind in _at_birth(node))
        case events.Cleared(id=number, taints=()) | events.SessionCleared(id=number):
            yield "cleared", number
        case events.ApprovalChanged(id=number, approval=Approval.WAITING):
            yield "approval_requested", number
        case events.ApprovalChanged(id=number, approval=approval) if approval is not Approval.USED:
            yield "approval_decided", number
        case events.Suspended(id=number, suspended=suspended):
            yield "suspended" if suspended else "resumed", number
        case events.Narrowed(id=number) | events.Declassified(id=number):
            yield "access_changed", number
        case events.Erased(row=erasure):
            yield from (("erased", number) for number in erasure.ids)
        case events.SessionTainted(id=number):
            yield "session_tainted", number
        case events.SessionRebuilt(row=rebuild) | events.SessionTrimmed(row=rebuild):
            yield "session_rebuilt", rebuild.session
        case events.CascadeStepped(row=step):
            yield from (("compensation_owed", number) for number in step.compensations)
            yield from (("irreversible", number) for number in step.irreversible)
            yield from (("in_doubt", number) for number in step.in_doubt)


def _at_birth(node: Node) -> Iterator[str]:
    """A record can start out tainted, erased, or suspended like the one that it corrects."""
    if node.live or node.state in _OUT:
        yield "committed" if node.live else "withheld"
    if node.erased:
        yield "erased"
    if node.suspended:
        yield "suspended"
    if node.approval is Approval.WAITING:
        yield "approval_requested"
