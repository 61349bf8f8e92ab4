"""An agent's messages as a session's turns. Only a message that has changed is converted again."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from rescind.langgraph._contents import fingerprint
from rescind.langgraph._marks import as_turn, id_of, mark_of
from rescind_schema.messages import Message
from rescind_schema.messages.redactions import adds_to, redacted_as

#: By a message's id: what it said, and the turn that it is.
Turns = dict[str, tuple[int, Message]]
#: By the id of each message that hooks were given: its text, if it is an input.
Unhooked = dict[str, str | None]
_INPUTS = HumanMessage | SystemMessage


def turns_of(view: Iterable[BaseMessage], known: Turns) -> Turns:
    turns: Turns = {}
    for message in view:
        name, said = id_of(message), fingerprint(message)
        turns[name] = (
            known[name] if known.get(name, (None,))[0] == said else (said, as_turn(message))
        )
    return turns


def alike(view: Sequence[BaseMessage], transcript: Sequence[BaseMessage]) -> Turns:
    """For each message, a turn that says the same: if it can, the next after the last one's."""
    waiting: defaultdict[int, list[int]] = defaultdict(list)
    for at, message in enumerate(transcript):
        waiting[fingerprint(message)].append(at)
    found, last = {}, -1
    for message in view:
        if same := waiting[said := fingerprint(message)]:
            last = same.pop(bisect(same, last) % len(same))
            found[id_of(message)] = said, as_turn(transcript[last])
    return found


def merged(transcript: Turns, own: Turns, lost: set[str]) -> Turns:
    """The transcript with an agent's messages. A new one goes before the next that is known."""
    ahead: dict[str, Turns] = {}
    new: Turns = {}
    for name, turn in own.items():
        if name in transcript:
            ahead[name], new = new, {}
        else:
            new[name] = turn
    whole: Turns = {}
    for name, turn in transcript.items():
        if name not in lost:
            whole |= ahead.get(name, {}) | {name: own.get(name, turn)}
    return whole | new


def summaries(
    turns: Turns, view: Sequence[BaseMessage], made: Iterable[BaseMessage] = ()
) -> list[int] | None:
    """Their places. None leaves it to the ledger, but a lone message is the user's."""
    marked = set(map(id_of, (*made, *filter(is_summary, view))))
    places = [place for place, name in enumerate(turns) if name in marked]
    return places if places or len(view) == 1 else None


def noted(turns: Turns, view: Iterable[BaseMessage], named: Collection[str] = ()) -> list[int]:
    """The places of the notes: those that are `named`, and those of `view` that are marked."""
    names = {*named, *(id_of(message) for message in view if "note" in mark_of(message))}
    return [place for place, name in enumerate(turns) if name in names]


def unhooked(view: Iterable[BaseMessage]) -> Unhooked:
    return {id_of(each): each.text if isinstance(each, _INPUTS) else None for each in view}


def notes(view: Sequence[BaseMessage], before: Unhooked | None) -> set[str]:
    """The ids of the inputs that hooks have added. One in place of others may be a summary."""
    if before is None:
        return set()
    names = list(map(id_of, view))
    if before.keys() - names:
        last = next(reversed(before))
        view = view[names.index(last) + 1 :] if last in names else ()
    added = [message for message in view if id_of(message) not in before]
    return set(map(id_of, added)) if all(isinstance(each, _INPUTS) for each in added) else set()


def rewritten(view: Sequence[BaseMessage], before: Unhooked | None) -> dict[str, BaseMessage]:
    """By id, the inputs that hooks have added words to, each with only what they left of it."""
    texts = dict(before or {})
    if view and texts and id_of(view[-1]) not in texts:
        last = next(reversed(texts))  # A hook may put another message in the prompt's place.
        texts[id_of(view[-1])] = None if last in map(id_of, view) else texts[last]
    found: dict[str, BaseMessage] = {}
    for message in (each for each in view if isinstance(each, _INPUTS)):
        if (text := texts.get(id_of(message))) and text != message.text:
            was, edited = ({"role": "user", "content": each} for each in (text, message.text))
            if adds_to(was, edited):
                left = redacted_as(was, was, edited)["content"]
                found[id_of(message)] = message.model_copy(update={"content": left})
    return found


def is_summary(message: BaseMessage) -> bool:
    return message.additional_kwargs.get("lc_source") == "summarization"
