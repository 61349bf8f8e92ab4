"""Putting corrected records into a prompt that quoted the old ones."""

import json
from typing import Any

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.stored.rows import Node
from rescind_streams.rules.context.sources import text_of
from rescind_streams.rules.text.echoes import Text, echoes
from rescind_streams.state.tables import Tables

#: The fields that say what a message is, as opposed to what it says.
_FRAME = ("role", "type")


def requote(
    tables: Tables, message: Message, changes: list[tuple[Node, Node | None]]
) -> Message | None:
    """Each old text becomes the new one or, with none, takes its line with it.

    None unless each was quoted word for word, and nothing else of it is left afterwards.
    """
    for old, new in changes:
        was, now = tables.body(old).text, tables.body(new).text if new else None
        before, message = message, _swap(message, was, now) if was else message
        if message == before and was != now:
            return None
    left = Text(messages.text(message))
    sound = [text_of(tables.body(new)) for _, new in changes if new]
    for old, _ in changes:
        if echoes(left, text_of(tables.body(old)), lambda mark: any(t.has(mark) for t in sound)):
            return None
    return message


def _swap(value: Any, old: str, new: str | None) -> Any:
    if isinstance(value, dict):
        return {
            name: _swap(item, old, new) if name not in _FRAME else item
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_swap(item, old, new) for item in value]
    if not isinstance(value, str):
        return value
    # `rescind.prompt` quotes a record as JSON.
    spell = str if old in value and _in_json(old) not in value else _in_json
    if new is None:
        return "\n".join(line for line in value.split("\n") if spell(old) not in line)
    return value.replace(spell(old), spell(new))


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
