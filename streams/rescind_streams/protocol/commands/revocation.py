"""Revoking and erasing: choosing the roots of a cascade."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from msgspec import msgpack, structs

from rescind_schema import commands, events, ids, messages, rows
from rescind_schema.contents import RESULT
from rescind_schema.errors import Forbidden, Invalid
from rescind_schema.rows import Answer, Node
from rescind_schema.words import Cause
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.answers import TakenBack
from rescind_streams.protocol.draft import Draft
from rescind_streams.protocol.restrictions import may_read
from rescind_streams.state.tables import Tables, missing

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


def revoke(draft: Draft, actor: Actor, command: commands.Revoke) -> Answer:
    roots, grants = [], []
    for public_id in dict.fromkeys(command.records):
        grant = draft.find(rows.Grant, ids.number(draft.prefix, public_id))
        if grant and actor.agent is None:
            grants.append(grant.id)
            draft.emit(events.GrantChanged(structs.replace(grant, revoked=True)))
        else:
            roots.append(_revocable(draft, actor, public_id).id)
    if not roots and not grants:
        return TakenBack(0).answer()
    note = draft.note((*roots, *grants), command.note, command.by)
    cause = Cause.QUARANTINED if command.quarantine else Cause.REVOKED
    cascade = 0
    if roots:
        cascade = draft.begin_cascade(
            cause, tuple(roots), restore=command.restore, agent=command.agent, note=note
        )
    return TakenBack(cascade, tuple(grants)).answer()


def _revocable(tables: Tables, actor: Actor, public_id: str) -> Node:
    node = tables.resolve(Node, public_id)
    if actor.agent is None:
        return node
    if actor.session and tables.body(node).owner not in (None, actor.owner):
        raise missing(public_id)
    if node.agent != actor.agent.name:
        if not may_read(actor.agent, node.readers):
            raise missing(public_id)
        raise Forbidden(f"an agent may revoke only what it wrote; ask the operator for {public_id}")
    return node


def erase(draft: Draft, actor: Actor, command: commands.Erase) -> Answer:
    filtered = command.owner or command.subject or command.containing
    if not (command.records or filtered):
        raise Invalid("say what to erase: records, an owner, a subject or some text")
    roots = {draft.resolve(Node, public_id).id for public_id in command.records}
    keep = tuple(draft.resolve(Node, public_id).id for public_id in command.keep)
    also: set[int] = set()
    for row in draft.scan() if filtered else ():
        if not isinstance(row, rows.Erasable) or row.erased:
            continue
        # A session is older than its records, and takes them with it.
        if (isinstance(row, Node) and row.session in also) or _matches(draft, row, command):
            (roots if isinstance(row, Node) else also).add(row.id)
    if not roots and not also:
        return TakenBack(0).answer()
    cascade = draft.begin_cascade(
        Cause.ERASED, tuple(sorted(roots)), restore=False, keep=keep, also=tuple(sorted(also))
    )
    return TakenBack(cascade).answer()


def _matches(tables: Tables, row: rows.Erasable, command: commands.Erase) -> bool:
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
