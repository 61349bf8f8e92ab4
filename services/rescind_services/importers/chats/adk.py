"""Sessions of Google's Agent Development Kit, as it saves them or as its API returns them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from rescind_services.importers.chats import Conversation, File, Turn, convert, time_of


class _Event(Struct):
    author: str
    content: dict[str, Any] | None = None
    timestamp: float | str | None = None
    partial: bool | None = None


class _Session(Struct):
    """It spells its fields in either of two ways."""

    id: str
    events: list[_Event]
    user_id: str | None = None
    userId: str | None = None


def recognises(file: File) -> bool:
    """Whether an entry has events, and names its application."""
    return file.has("events", "sessions") and any(
        file.has(field, "sessions") for field in ("appName", "app_name")
    )


def read(files: Sequence[File], left_out: Counter[str]) -> Iterator[Conversation]:
    """Each event's content is a Gemini message. If several agents wrote them, each is named."""
    for entry in (entry for file in files for entry in file.entries("sessions")):
        session = convert(entry, _Session)
        left_out.update(entry.beside("id", "events", "user_id", "userId", "app_name", "appName"))
        agents = {event.author for event in session.events} - {"user"}
        turns = []
        for number, event in enumerate(session.events, 1):
            place, content = f"{entry.place}, event {number}", event.content or {}
            if event.partial or not content.get("parts"):
                left_out["events that are partial or say nothing"] += 1
                continue
            role = content.get("role") or ("model" if event.author in agents else "user")
            speaker = event.author if len(agents) > 1 and event.author in agents else None
            time = time_of(event.timestamp, place)
            turns.append(Turn(place, content | {"role": role}, time, speaker))
        yield Conversation(entry.place, session.id, turns, session.user_id or session.userId)
