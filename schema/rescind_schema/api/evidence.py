"""How recalled memories are put to a model as a tool's result."""

from collections.abc import Iterable

from rescind_schema.api.records import Record
from rescind_schema.messages import plain
from rescind_schema.stored.contents import Body


def render(memories: Iterable[Record | Body]) -> str:
    """A JSON list. It has no ids or times, so it reads the same in a session and in its twin."""
    fields = ("text", "subject", "attribute", "value")
    return plain(
        [
            {name: value for name in fields if (value := getattr(memory, name)) is not None}
            for memory in memories
        ]
    )
