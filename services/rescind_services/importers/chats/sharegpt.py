"""ShareGPT's data sets, with the two ways in which training data adds tools to them."""

import json
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, field

from rescind_schema import messages
from rescind_schema.errors import Invalid
from rescind_schema.messages import Call, Message
from rescind_schema.messages.dialects.dialect import new_call, objects
from rescind_services.importers.chats import Conversation, File, Turn, convert

_ROLES = {
    "system": "system",
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "assistant", "model", "bing", "bard"), "assistant"),
    "function_call": "assistant",
    **dict.fromkeys(("observation", "tool", "function_response"), "tool"),
}


class _Said(Struct):
    speaker: str = field(name="from")
    value: str


class _Sample(Struct):
    conversations: list[_Said]
    id: str | int | None = None
    system: str | None = None


def recognises(file: File) -> bool:
    """Whether a conversation in the file has messages that say whom they are `from`."""
    entries = objects([entry.data for entry in file.entries()])
    return any("from" in said for entry in entries for said in objects(entry.get("conversations")))


def read(files: Sequence[File], left_out: Counter[str]) -> Iterator[Conversation]:
    """Each sample as OpenAI chat messages. Calls have no ids, so results answer them in order."""
    for file in files:
        entries = list(file.entries())
        for position, entry in enumerate(entries, 1):
            sample = convert(entry, _Sample)
            left_out.update(entry.beside(*_Sample.__struct_fields__))
            opening = [_Said("system", sample.system)] if sample.system else []
            waiting: deque[Call] = deque()
            turns = []
            for number, said in enumerate([*opening, *sample.conversations], 1 - len(opening)):
                place = f"{entry.place}, message {number}"
                turns += [Turn(place, each) for each in _messages(said, number, waiting, place)]
            name = file.name(position, len(entries)) if sample.id in (None, "") else str(sample.id)
            yield Conversation(entry.place, name, turns)


def _messages(said: _Said, number: int, waiting: deque[Call], place: str) -> list[Message]:
    if (role := _ROLES.get(said.speaker)) is None:
        raise Invalid(f"{place}: 'from' is {said.speaker!r:.60}, and none of {', '.join(_ROLES)}")
    if role == "tool":
        # One observation that is not divided answers every call of the turn before it.
        results = _tagged(said.value, "tool_response")[0] or [said.value] * max(len(waiting), 1)
        ids = [waiting.popleft().id if waiting else "" for _ in results]
        pairs = zip(ids, results, strict=True)
        return [{"role": role, "tool_call_id": each, "content": result} for each, result in pairs]
    waiting.clear()
    if role != "assistant":
        return messages.say("chat", role, said.value)
    whole = said.speaker == "function_call"
    written, rest = ([said.value], "") if whole else _tagged(said.value, "tool_call")
    for item in (item for text in written for item in _parse(text, place)):
        call = new_call(
            f"call_{number}_{len(waiting)}", item.get("name"), item.get("arguments"), "chat"
        )
        if call is None:
            raise Invalid(f"{place}: a tool call has no name")
        waiting.append(call)
    return messages.say("chat", role, rest.strip() if written else rest, list(waiting))


def _tagged(text: str, tag: str) -> tuple[list[str], str]:
    """What stands within each pair of these tags, and the rest of the text."""
    within, rest = [], []
    *closed, last = text.split(f"</{tag}>")
    for piece in closed:
        before, opened, inner = piece.partition(f"<{tag}>")
        within += [inner.strip()] if opened else []
        rest.append(before if opened else f"{piece}</{tag}>")
    return within, "".join([*rest, last])


def _parse(text: str, place: str) -> list[dict[str, Any]]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        raise Invalid(f"{place}: a tool call is not valid JSON") from None
    return objects(parsed if isinstance(parsed, list) else [parsed]) or [{}]
