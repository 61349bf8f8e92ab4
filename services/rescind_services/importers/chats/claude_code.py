"""Claude Code's session logs, and the stream of JSON that its command and its SDK print."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct, field

from rescind_schema.errors import Invalid
from rescind_services.importers.chats import Conversation, File, Turn, convert, time_of

_SPOKEN = ("user", "assistant")


class _Message(Struct):
    role: str
    content: str | list[dict[str, Any]]
    id: str | None = None


class _Line(Struct, rename="camel"):
    type: str
    uuid: str | None = None
    timestamp: Any = None
    session_id: str | None = None
    is_sidechain: bool = False
    agent_id: str | None = None
    # The stream spells these differently.
    stream_session: str | None = field(default=None, name="session_id")
    parent_call: str | None = field(default=None, name="parent_tool_use_id")


class _Spoken(Struct):
    message: _Message


def recognises(file: File) -> bool:
    """A log that holds only summaries or snapshots has no message to know it by."""
    lines = [entry.data for entry in file.entries() if isinstance(entry.data, dict)]
    spoken = any(line.get("type") in _SPOKEN and "message" in line for line in lines)
    return spoken or file.has("leafUuid") or file.has("isSnapshotUpdate")


def read(files: Sequence[File], left_out: Counter[str]) -> Iterator[Conversation]:
    """Lines are taken in order, abandoned branches included, since their tools did run.

    A resumed session repeats lines in a new file, and each is read once.
    """
    found: dict[str, Conversation] = {}
    seen: set[tuple[str, str]] = set()
    latest_reply: dict[str, str | None] = {}
    for file in files:
        for entry in file.entries():
            line = convert(entry, _Line)
            if line.type not in _SPOKEN:
                if isinstance(entry.data.get("message"), dict):
                    raise Invalid(f"{entry.place}: a message of type {line.type!r:.60} is not read")
                left_out[f"Claude Code lines of type {line.type!r:.40}"] += 1
                continue
            name = _session(line, file)
            if line.uuid and (name, line.uuid) in seen:
                continue
            seen.add((name, line.uuid or ""))
            turns = found.setdefault(name, Conversation(entry.place, name, [])).turns
            said = convert(entry, _Spoken).message
            # Each block of a reply has a line of its own, under the reply's id.
            before = turns[-1].message if said.id and said.id == latest_reply.get(name) else {}
            if isinstance(before.get("content"), list) and isinstance(said.content, list):
                before["content"] += said.content
            else:
                message = {"role": said.role, "content": said.content}
                turns.append(Turn(entry.place, message, time_of(line.timestamp, entry.place)))
            latest_reply[name] = said.id
    yield from found.values()


def _session(line: _Line, file: File) -> str:
    """A subagent does not see its parent's conversation, and so has a session of its own."""
    name = line.session_id or line.stream_session or file.path.stem
    if line.is_sidechain or line.parent_call:
        return f"{name}/{line.agent_id or line.parent_call or 'subagent'}"
    return name
