"""The `conversations.json` of a ChatGPT export, in which each conversation is a tree."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from rescind_schema import messages
from rescind_schema.errors import Invalid
from rescind_schema.messages import Call, Message
from rescind_schema.messages.dialects.dialect import tag
from rescind_services.importers.chats import Conversation, File, Turn, convert, time_of

#: The fields that hold the text, for each type of content that has no `parts`.
_TEXT_FIELDS = {
    "code": ("text",),
    "execution_output": ("text",),
    "system_error": ("name", "text"),
    "tether_quote": ("title", "url", "text"),
    "sonic_webpage": ("title", "url", "text"),
    "tether_browsing_display": ("summary", "result"),
    "user_editable_context": ("user_profile", "user_instructions"),
    "model_editable_context": ("model_set_context",),
}
_THINKING = ("thoughts", "reasoning_recap")


class _Author(Struct):
    role: str


class _Said(Struct):
    author: _Author
    content: dict[str, Any]
    create_time: Any = None
    recipient: str | None = None


class _Node(Struct):
    message: _Said | None = None
    parent: str | None = None


class _Tree(Struct):
    mapping: dict[str, _Node]
    id: str | None = None
    conversation_id: str | None = None
    current_node: str | None = None


def recognises(file: File) -> bool:
    """Whether a conversation in the file has its messages in a `mapping`."""
    return file.has("mapping", "conversations")


def read(files: Sequence[File], left_out: Counter[str]) -> Iterator[Conversation]:
    """Of each tree, the branch that the user last saw, as OpenAI chat messages."""
    for file in files:
        entries = list(file.entries("conversations"))
        for position, entry in enumerate(entries, 1):
            tree = convert(entry, _Tree)
            branch = _branch(tree, entry.place)
            others = [
                key for key, node in tree.mapping.items() if node.message and key not in branch
            ]
            left_out["ChatGPT messages that were edited or regenerated"] += len(others)
            name = tree.id or tree.conversation_id or file.name(position, len(entries))
            yield Conversation(entry.place, name, _turns(branch, entry.place, left_out))


def _branch(tree: _Tree, place: str) -> dict[str, _Node]:
    """From the root to the current node or, if the file names none, to the newest leaf."""
    parents = {node.parent for node in tree.mapping.values()}

    def age(key: str) -> float:
        said = tree.mapping[key].message
        time = time_of(said.create_time, place) if said else None
        return time.timestamp() if time else 0

    leaves = sorted((key for key in tree.mapping if key not in parents), key=age)
    key = tree.current_node or next(reversed(leaves or tree.mapping), None)
    path: dict[str, _Node] = {}
    while key is not None:
        if key in path or key not in tree.mapping:
            raise Invalid(f"{place}: the node {key!r:.60} is missing, or is its own ancestor")
        path[key] = tree.mapping[key]
        key = path[key].parent
    return dict(reversed(path.items()))


def _turns(branch: dict[str, _Node], place: str, left_out: Counter[str]) -> list[Turn]:
    turns: list[Turn] = []
    for key, node in branch.items():
        if (said := node.message) is None:
            continue
        if tag(said.content, "content_type") in _THINKING:
            left_out["summaries of ChatGPT's thinking"] += 1
            continue
        text, before = _text(said.content), turns[-1].message if turns else {}
        if said.author.role == "tool" and before.get("role") == "tool":
            # A tool may answer one call with several messages.
            before["content"] = "\n".join(filter(None, (before["content"], text)))
        elif message := _message(key, said, text, before):
            where = f"{place}, node {key!r:.60}"
            turns.append(Turn(where, message, time_of(said.create_time, where)))
    return turns


def _message(key: str, said: _Said, text: str, before: Message) -> Message | None:
    """A call is a message to another recipient than "all", and the next message answers it."""
    role = said.author.role
    if role == "assistant" and said.recipient not in (None, "", "all"):
        return messages.say("chat", role, "", [Call(key, said.recipient or "", text, "chat")])[0]
    if role == "tool":
        asked = messages.calls(before)
        return {"role": role, "tool_call_id": asked[0].id if asked else key, "content": text}
    return {"role": role, "content": text} if text else None


def _text(content: dict[str, Any]) -> str:
    """Content of an unknown type is kept whole, as JSON. An export only names its files."""
    if isinstance(parts := content.get("parts"), list):
        pieces = [
            p.get("text", p.get("asset_pointer", p)) if isinstance(p, dict) else p for p in parts
        ]
    elif fields := _TEXT_FIELDS.get(tag(content, "content_type")):
        pieces = [content.get(field) for field in fields]
    else:
        pieces = [content]
    return "\n".join(messages.plain(piece) for piece in pieces if piece)
