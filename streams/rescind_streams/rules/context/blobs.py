"""Messages and results that are too large for one record.

Such content is kept twice. Its record holds an abridged copy, without media and with long texts
cut, which is all that search and the gate read. The whole is encrypted under a key of its own and
cut into *pieces*: notes that go into the log first, a few to an entry (see `uploads`). The entry
that makes the record then ties the pieces to it, and adds a last one that holds the key.

Until that entry is in, the key is only in the writer's memory. So pieces whose writer died, or was
refused, can never be read, and need no erasure. Afterwards they are erased as any note is, with the
record that they are about.
"""

import re
from hashlib import sha256
from typing import Any

from msgspec import msgpack

from rescind_schema import limits, messages
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_schema.stored import codec, events, rows, sealing
from rescind_schema.stored.contents import Body
from rescind_streams.rules.draft import Draft
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: The most that stays in a record, which leaves room for its owner and scope.
_INLINE_BYTES = limits.RECORD_BYTES - 16 * limits.KIB
#: A shorter medium costs less to decrypt with its record than to fetch apart.
_MEDIUM_CHARS = 128 * limits.KIB
_BASE64 = re.compile(r"(data:[^,]*,)?[A-Za-z0-9+/=_-]+")
#: How much of a text shows that it is a medium, and how much of a medium is kept to name it.
_SAMPLE_CHARS, _NAMING_CHARS = 1024, 48
#: A list or an object keeps one item for this many characters that a text keeps.
_ITEM_CHARS = 64
#: The name under which the whole is sealed.
PART = "whole"


def abridged(value: Any) -> Any:
    """The copy of some JSON that its record holds. It is `value` itself if nothing is left out."""
    if (size := len(codec.encode(value))) <= _MEDIUM_CHARS:
        return value
    if size > limits.CONTENT_BYTES:
        raise Invalid(
            f"a message or a result may have {limits.CONTENT_BYTES:,} bytes and this one has "
            f"{size:,}; store it elsewhere, and give a reference"
        )
    most = _INLINE_BYTES
    while len(codec.encode(short := _cut(value, most))) > _INLINE_BYTES and most:
        most //= 2
    return value if short == value else short


def abridged_message(message: Message) -> Message:
    """As `abridged`, but the rules must find the same calls and results in the copy."""
    short: Message = abridged(message)
    return short if short is message or _outline(short) == _outline(message) else message


def keep(draft: Draft, row: int, value: Any) -> None:
    """Keep the whole of what a row has abridged, or tell the writer that it must be stowed."""
    data = codec.encode(value)
    if not (stowed := draft.stowed.get(sha256(data).digest())):
        draft.to_stow.append(data)
        return
    content = stowed.pop()
    for number in content.pieces:
        draft.emit(events.Noted(rows.Note(number, (row,), piece=True)))
    add_piece(draft, content.key, about=(row,))


def add_piece(draft: Draft, data: bytes, about: tuple[int, ...] = ()) -> int:
    """Record one piece, and return its id."""
    piece = rows.Note(draft.new_id(), about, piece=True)
    draft.attach_body(piece.id, Body(value=data))
    draft.emit(events.Noted(piece))
    return piece.id


def pieces(tables: Tables, row: int) -> list[rows.Note]:
    """The pieces of a record. It has none unless it is abridged."""
    notes = (tables.need(rows.Note, number) for number in tables.members(Index.NOTES, row))
    return [note for note in notes if note.piece]


def whole(tables: Tables, row: rows.Node) -> Any:
    """The whole of the message or the result that a record holds abridged, and otherwise None."""
    if row.erased or not (found := pieces(tables, row.id)):
        return None
    *data, key = (tables.body(piece).value for piece in found)
    return msgpack.decode(sealing.unseal(key, codec.Sealed(0, PART, b"".join(data))))


def whole_message(tables: Tables, turn: rows.Node) -> Message:
    """A turn's message as it was given. Empty once the turn is erased."""
    body = tables.body(turn)
    return (whole(tables, turn) if body.abridged else body.message) or {}


def _cut(value: Any, most: int) -> Any:
    if isinstance(value, str):
        is_medium = len(value) > _MEDIUM_CHARS and _BASE64.fullmatch(value[:_SAMPLE_CHARS])
        kept = _NAMING_CHARS if is_medium else most
        return value if len(value) <= kept else f"{value[:kept]}… [{len(value):,} characters]"
    if isinstance(value, dict):
        fields = list(value.items())[: most // _ITEM_CHARS]
        return {name: _cut(item, most) for name, item in fields}
    if isinstance(value, list | tuple):
        return [_cut(item, most) for item in value[: most // _ITEM_CHARS]]
    return value


def _outline(message: Message) -> tuple[Any, ...]:
    answered = [(result.id, result.error) for result in messages.results(message)]
    return messages.role(message), messages.calls(message), answered
