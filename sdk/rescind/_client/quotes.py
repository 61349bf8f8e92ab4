"""Tying a prompt to the records that it quotes, wherever in the process they were read.

An application recalls, and then writes what it found into instructions, a system prompt or the
user's message. The ledger sees only text. So the process remembers the last records that it was
handed, and a prompt that holds one of them word for word cites it.
"""

import json
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from rescind._client import calls
from rescind_schema import messages
from rescind_schema.api import queries
from rescind_schema.api.records import Page, Record
from rescind_schema.api.requests import Request
from rescind_schema.errors import Forbidden
from rescind_schema.stored.vocabulary import Kind

#: For each space. Each is looked for in each new prompt, and one that is found stays the longest.
_REMEMBERED = 256
#: A longer reply is a listing, which no prompt is made from.
_MOST_AT_ONCE = 64
#: A shorter text may be in a prompt by chance.
_LEAST_CHARS = 12
#: A user may come to say the same as a record. Only this soon after a read is it taken for a quote.
_RECENT_SECONDS = 60.0

Send = Callable[..., Any]


@dataclass
class _Handed:
    text: str
    #: Until when a user's message may be made from it.
    until: float = 0.0
    #: The session that read it last, if one did.
    session: str | None = None

    @cached_property
    def spellings(self) -> frozenset[str]:
        """As it is, and in the ways in which JSON writes it."""
        text, escaped = self.text, json.dumps(self.text, ensure_ascii=False)[1:-1]
        return frozenset((text, escaped, escaped.replace("<", "\\u003c"), json.dumps(text)[1:-1]))


@dataclass(slots=True)
class _Shelf:
    records: OrderedDict[str, _Handed] = field(default_factory=OrderedDict)
    lock: threading.Lock = field(default_factory=threading.Lock)


@lru_cache(maxsize=1024)
def _shelf(space: str) -> _Shelf:
    """By the space's name alone: the id of a record in another ledger finds nothing here."""
    return _Shelf()


def note(space: str, request: type[Request[Any]], fields: dict[str, Any], reply: Any) -> None:
    """Remember the records of a reply. What `memory=` recalls is never stored with a prompt."""
    if not issubclass(request, queries.Read) or "to_memorize" in fields:
        return
    found = reply.items if isinstance(reply, Page) else reply
    found = found if isinstance(found, list) else [found]
    shelf, asked = _shelf(space), fields.get("query") or ""
    # What a tool reads goes into its result, and what was searched for had been said before.
    until = 0.0 if calls.current() else time.monotonic() + _RECENT_SECONDS
    for record in found if len(found) <= _MOST_AT_ONCE else ():
        if _may_be_quoted(record, request):
            recent = 0.0 if record.text in asked else until
            handed = _Handed(record.text, recent, fields["session"])
            with shelf.lock:
                shelf.records.pop(record.id, None)
                shelf.records[record.id] = handed
                if len(shelf.records) > _REMEMBERED:
                    shelf.records.popitem(last=False)


def cite(space: str, fields: dict[str, Any], send: Send) -> None:
    """Add to a request the records that its prompts quote. `send` reads in its session."""
    if not fields["session"] or not (shelf := _shelf(space)).records:
        return
    if setup := fields.get("setup"):
        # The ledger itself finds in a set-up all that its session has been given.
        quoted = _quoted(shelf, setup.get("instructions") or "", by_user=False)
        _read([id for id, handed in quoted if handed.session != fields["session"]], send)
    if isinstance(turns := fields.get("turns"), list):
        fields["turns"] = [_citing(shelf, turn, fields["session"], send) for turn in turns]


def _may_be_quoted(record: Any, request: type[Request[Any]]) -> bool:
    if not isinstance(record, Record) or len(record.text) < _LEAST_CHARS:
        return False
    return request is queries.Recall or record.kind not in (Kind.TURN, Kind.ACTION)


def _quoted(shelf: _Shelf, prompt: str, *, by_user: bool) -> Iterator[tuple[str, _Handed]]:
    now = time.monotonic()
    with shelf.lock:
        records = [(id, h) for id, h in shelf.records.items() if not by_user or now < h.until]
    for record, handed in records:
        if any(text in prompt and not (by_user and text == prompt) for text in handed.spellings):
            with shelf.lock, suppress(KeyError):
                shelf.records.move_to_end(record)
            yield record, handed


def _citing(shelf: _Shelf, turn: dict[str, Any], session: str, send: Send) -> dict[str, Any]:
    message, now = turn["message"], time.monotonic()
    if (role := messages.role(message)) not in ("user", "system") or turn.get("parents"):
        return turn
    quoted = dict(_quoted(shelf, messages.text(message), by_user=role == "user"))
    # If the session has just read one that is gone by now, the ledger is to refuse the prompt.
    own = [id for id, handed in quoted.items() if handed.session == session and now < handed.until]
    cited = [*own, *_read([id for id in quoted if id not in own], send)]
    return turn | {"parents": cited} if cited else turn


def _read(records: list[str], send: Send) -> list[str]:
    """Have the session read these records. Returns those that it may."""
    with suppress(Forbidden):  # It has seen another owner's.
        return [record.id for record in send(queries.GetMany, ids=records)] if records else []
    return []
