"""Which rows a revocation or an erasure starts from."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import msgpack, structs

from rescind_schema import commands, messages, rows
from rescind_schema.contents import RESULT
from rescind_schema.rows import Node
from rescind_schema.words import Voice
from rescind_streams.protocol import large
from rescind_streams.protocol.descendants import children
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


def to_erase(tables: Tables, command: commands.Erase) -> tuple[set[int], set[int]]:
    """The records that a request names or matches, and then the sessions, grants and notes."""
    roots = {tables.resolve(Node, public_id).id for public_id in command.records}
    also: set[int] = set()
    for row in tables.scan() if command.owner or command.subject or command.containing else ():
        if not isinstance(row, rows.Erasable) or row.erased:
            continue
        # A session is older than its records, and takes them with it.
        if (isinstance(row, Node) and row.session in also) or _matches(tables, row, command):
            (roots if isinstance(row, Node) else also).add(row.id)
    return roots, also


def with_copies(
    tables: Tables, roots: Iterable[int], *, originals: bool = False
) -> tuple[int, ...]:
    """These records, and every other that holds the same content because the ledger copied it.

    A rebuild copies a tool's result, and `confirm` a memory, with no edge to the original, or the
    copy would share its taint. A confirmed copy brings its original in only with `originals`.
    """
    found = dict.fromkeys(roots)
    queue = list(found)
    for node in map(tables.node, queue):
        tied = [node.origin if originals else 0]
        # An action's results come from it, so only their copies have to be named.
        results = [c for c in children(tables, node) if _answers(c, node)] if node.deed else []
        for turn in (node, *results) if node.voice or node.deed else ():
            copies = tables.members(Index.COPIES, turn.id)
            tied += (turn.replays, *(n for n in copies if tables.node(n).replays))
        for number in filter(None, tied):
            if number not in found:
                found[number] = None
                queue.append(number)
    return tuple(found)


def _answers(turn: Node, action: Node) -> bool:
    return turn.voice is Voice.RESULT and action.id in turn.parents


def _matches(tables: Tables, row: rows.Erasable, command: commands.Erase) -> bool:
    if isinstance(row, rows.Note) and row.piece:
        return False
    body = tables.body(row)
    if command.owner not in (None, body.owner) or command.subject not in (None, body.subject):
        return False
    if command.containing is None:
        return True
    result = tables.part(row.id, RESULT)
    typed = [
        [value for name, value in structs.asdict(body).items() if name != "scope"],
        body.scope and [body.scope.allow, body.scope.exclude],
        body.message and messages.text(body.message),
        result and msgpack.decode(result),
    ]
    if isinstance(row, Node) and (body.abridged or result):
        typed.append(large.whole(tables, row))
    wanted = _fold(command.containing)
    return any(wanted in _fold(text) for text in _texts(typed))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        yield from _texts(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield (text := str(value))
        # Arguments and results are often JSON within a string, which spells `é` as `\u00e9`.
        if "\\" in text:
            yield _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text)


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
