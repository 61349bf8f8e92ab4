"""What callers put in a thread's state, kept so that it outlasts the checkpoints that hold it.

Each value that a caller gives is sealed under a key of its own, and stored in the metadata of the
next checkpoint. When a thread falls back to an older checkpoint, those values go on top of that one
as pending writes, so that the graph's own reducers apply them.

A channel with no reducer takes only one write at a time, so that is noted with the value. A run's
graph says which those are. After an update, such a channel holds the very object that it was given.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from rescind.langgraph import _envelopes, _marks
from rescind.langgraph._contents import MESSAGES, Values, as_messages, fingerprint
from rescind.langgraph._envelopes import Kept
from rescind.langgraph._runs import Run
from rescind_schema.api.commands import Seal


class _Staged(NamedTuple):
    channel: str
    value: Any
    key: Seal
    #: It changes what is there, as `update_state` does.
    edits: bool
    #: A node may write to its channel before the next checkpoint.
    early: bool


def own(run: Run, values: Values, *, edits: bool = False) -> list[tuple[str, Any]]:
    """Those of a caller's values that need keys. An agent's session keeps its new messages."""
    fields = ((channel, value) for channel, value in values if _is_field(channel))
    return [each for each in fields if edits or each[0] != MESSAGES or not run.attended]


def stage(run: Run, values: Values, *, edits: bool = False, early: bool = False) -> None:
    """Get keys for what a caller gave."""
    if given := own(run, values, edits=edits):
        keys = zip(given, run.supply(given), strict=True)
        run.staged += (_Staged(*each, key, edits, early) for each, key in keys)
    if edits and run.behind:
        run.edits.update(_edits(value for channel, value in given if channel == MESSAGES))


def take(
    serde: SerializerProtocol, run: Run, checkpoint: Checkpoint, metadata: CheckpointMetadata
) -> Iterator[Kept]:
    """What is staged, as it is stored with the checkpoint that has taken it in."""
    staged, run.staged = run.staged, []
    values, deltas = checkpoint["channel_values"], metadata.get("counters_since_delta_snapshot", {})
    for each in staged:
        if isinstance(each, Kept):
            yield each
        elif each.channel in values or each.channel in deltas:
            held, value = values.get(each.channel), each.value
            replaces = held is value or (each.early and each.channel not in run.reduced)
            if each.channel == MESSAGES and not replaces:
                value = _with_ids(value, held)
            yield Kept(each.channel, replaces, each.edits, _envelopes.seal(serde, each.key, value))


def still_due(run: Run, values: Mapping[str, Any]) -> list[str]:
    """The keys of a run's pending writes, and of the later values that override those."""
    due = [each.key for each in run.staged if isinstance(each, Kept)]
    later = (each for each in run.staged if due and isinstance(each, _Staged))
    return due + [
        e.key.id for e in later if e.channel == MESSAGES or values.get(e.channel) is e.value
    ]


def replay(
    opened: Iterable[tuple[Kept, Any]], base: Checkpoint, *, attended: bool
) -> tuple[list[tuple[str, Any]], dict[str, bool]]:
    """The writes that give an older checkpoint what callers supplied since, oldest first.

    Returns:
        Those writes, and the ids of the messages that callers edited (True) or removed (False).
    """
    writes: dict[str, list[Any]] = {}
    edits: dict[str, bool] = {}
    held = base["channel_values"].get(MESSAGES)
    present = (
        {m.id for m in held if isinstance(m, BaseMessage)} if isinstance(held, list) else set()
    )
    for kept, value in opened:
        if kept.channel == MESSAGES and _are_messages(value) and not kept.replaces:
            edits.update(_edits([value]) if kept.edits else {})
            value = list(_applicable(value, present, kept.edits, attended))
        elif kept.channel == MESSAGES and attended:
            continue
        earlier = [] if kept.replaces else writes.get(kept.channel, [])
        writes[kept.channel] = [*earlier, value]
    flat = [(channel, value) for channel, values in writes.items() for value in values]
    return [each for each in flat if each[0] != MESSAGES or each[1] != []], edits


def still_held(
    serde: SerializerProtocol, kept: list[Kept], secrets: Mapping[str, str], messages: Any
) -> Iterator[Kept]:
    """What a state with these messages still has of all that callers supplied, in order."""
    last = {each.channel: each for each in kept if each.replaces}
    given: dict[tuple[str | None, int], Seal] = {}
    for each in kept:
        if each.channel != MESSAGES or each.replaces:
            yield from [each] if last.get(each.channel, each) is each else []
        elif each.key in secrets:
            said = as_messages(_envelopes.unseal(serde, secrets, each.envelope)) or ()
            key = Seal(id=each.key, secret=secrets[each.key])
            given |= {(message.id, fingerprint(message)): key for message in said}
    # One that the graph has since removed or redacted must not come back.
    for message in messages if _are_messages(messages) else ():
        if under := given.get((message.id, fingerprint(message))):
            yield Kept(MESSAGES, False, False, _envelopes.seal(serde, under, [message]))


def _is_field(channel: Any) -> bool:
    return isinstance(channel, str) and not channel.startswith("__") and ":" not in channel


def _are_messages(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, BaseMessage) for item in value)


def _with_ids(value: Any, held: Any) -> Any:
    """Messages as the channel has taken them, so that a later edit finds them by their ids."""
    if not _are_messages(held) or (given := as_messages(value)) is None:
        return value
    taken: dict[int, list[BaseMessage]] = {}
    for message in held:
        taken.setdefault(fingerprint(message), []).append(message)
    alike = (m if m.id else (taken.get(fingerprint(m)) or [m]).pop() for m in reversed(given))
    return list(alike)[::-1]


def _applicable(
    given: list[BaseMessage], present: set[str | None], edits: bool, attended: bool
) -> Iterator[BaseMessage]:
    """Less what concerns messages that have gone with their checkpoints. `present` is kept up."""
    for message in given:
        if message.id == REMOVE_ALL_MESSAGES:
            present.clear()
        elif isinstance(message, RemoveMessage):
            if message.id not in present:
                continue
            present.remove(message.id)
        elif message.id not in present:
            if attended or _is_the_graphs(message, edits):
                continue
            present.add(message.id)
        yield message


def _is_the_graphs(message: BaseMessage, edits: bool) -> bool:
    """A caller may send back, or edit, what the graph itself had written."""
    return bool(_marks.mark_of(message)) or (edits and not isinstance(message, HumanMessage))


def _edits(values: Iterable[Any]) -> Iterator[tuple[str, bool]]:
    for message in (m for value in values for m in as_messages(value) or () if m.id):
        yield _marks.id_of(message), not isinstance(message, RemoveMessage)
