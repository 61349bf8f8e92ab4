"""Which rows a revocation or an erasure starts from."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from msgspec import msgpack, structs

from rescind_schema import ids, messages
from rescind_schema.api import commands
from rescind_schema.errors import Forbidden
from rescind_schema.stored import rows
from rescind_schema.stored.contents import RESULT
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import TAINTING, Voice
from rescind_schema.values import fold_case, micros
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context import blobs
from rescind_streams.rules.context.timeline import actions_answered, tools_of
from rescind_streams.rules.lineage.descendants import children
from rescind_streams.rules.reads import documents
from rescind_streams.rules.reads.candidates import Filters, candidates, under
from rescind_streams.rules.sessions import seals
from rescind_streams.state.sieve import Sieve, sifted
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables, missing

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


def matcher(tables: Tables, filters: Filters) -> Callable[[Node], bool]:
    session = tables.session_called(filters.in_session) if filters.in_session else None
    since, until = (micros(at) if at else None for at in (filters.since, filters.until))

    def matches(node: Node) -> bool:
        time = node.created if node.occurred is None else node.occurred
        return (
            not node.is_recap
            and filters.written_by in (None, node.agent)
            and (not filters.in_session or (session is not None and node.session == session.id))
            and (since is None or since <= time)
            and (until is None or time < until)
            and (filters.tool is None or filters.tool in tools_of(tables, node))
            and (filters.source in (None, node.source) or filters.source in _speakers(tables, node))
        )

    return matches


def has_filters(filters: Filters) -> bool:
    names = (filters.source, filters.tool, filters.written_by, filters.in_session)
    return any((*names, filters.since, filters.until))


def takes(tables: Tables, filters: Filters) -> Callable[[Node], bool]:
    """Whether a revocation with these filters takes a record. Of a tool, it takes what it said."""
    matches = matcher(tables, filters)
    return lambda node: (
        not (node.erased and node.doomed)
        and matches(node)
        and not (filters.tool and node.deed and not tables.part(node.id, RESULT))
    )


def to_revoke(tables: Tables, actor: Actor, command: commands.Revoke) -> list[int]:
    if not (has_filters(command) or command.document):
        return []
    if actor.agent:
        raise Forbidden("only the operator may revoke by a filter; name the records")
    if command.in_session and not tables.session_called(command.in_session):
        raise missing(command.in_session, "session")
    numbers = candidates(tables, command)
    if name := command.document:
        numbers = iter(documents.passages(tables, name, command.source, outdated=command.outdated))
    found, is_taken = map(tables.row, numbers), takes(tables, command)
    return [row.id for row in found if isinstance(row, Node) and is_taken(row)]


def _speakers(tables: Tables, node: Node) -> list[str]:
    """The tools whose words a record holds. In format 1 the source of these was the agent."""
    holds = node.voice is Voice.RESULT or (node.deed and tables.part(node.id, RESULT))
    return tools_of(tables, node) if holds else []


def sieve_for(tables: Tables, command: commands.Erase) -> Sieve | None:
    """None if an index has all that may match."""
    if _indexed(tables, command) is not None:
        return None
    return Sieve(partial(_is_taken, command=command, sessions=set()))


def to_erase(tables: Tables, command: commands.Erase) -> tuple[set[int], set[int]]:
    """The records that a request names or matches, and then the sessions, grants and notes."""
    roots = {tables.resolve(Node, public_id).id for public_id in command.records}
    also: set[int] = set()
    found = _indexed(tables, command)
    for row in sifted(tables) if found is None else filter(None, map(tables.row, found)):
        if _is_taken(tables, row, command, also):
            (roots if isinstance(row, Node) else also).add(int(row.id))
    return roots, also


def _indexed(tables: Tables, command: commands.Erase) -> Iterable[int] | None:
    """The rows that may match, if an index has them. An owner has all of their sessions' rows."""
    if command.owner:
        return tables.owned(command.owner)
    return under(tables, command.subject or "") if command.subject or command.containing else ()


def _is_taken(tables: Tables, row: rows.Row, command: commands.Erase, sessions: set[int]) -> bool:
    """A session is older than its records. It is added to `sessions`, and takes them with it."""
    if not isinstance(row, rows.Erasable) or row.erased:
        return False
    taken = (isinstance(row, Node) and row.session in sessions) or _matches(tables, row, command)
    if taken and isinstance(row, rows.Session):
        sessions.add(row.id)
    return taken


def repair_named(tables: Tables, public_id: str) -> rows.Cascade:
    found = tables.find(rows.Cascade, ids.number(tables.prefix, public_id))
    if found is None or found.cause not in TAINTING:
        raise missing(public_id, "repair")
    return found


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
        for action in actions_answered(tables, node) if node.voice is Voice.RESULT else ():
            # A framework that runs its tools itself may have stored the result twice.
            tied.append(action.id if tables.part(action.id, RESULT) else 0)
            tied += (n for n in tables.members(Index.COPIES, action.id) if tables.node(n).answers)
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
    wanted = fold_case(command.containing)
    if seals.is_key(row):
        return any(wanted in fold_case(text) for text in seals.held_texts(body))
    result = tables.part(row.id, RESULT)
    typed = [
        [value for name, value in structs.asdict(body).items() if name != "scope"],
        body.scope and [body.scope.allow, body.scope.exclude],
        body.message and messages.text(body.message),
        result and msgpack.decode(result),
    ]
    if isinstance(row, Node) and (body.abridged or result):
        typed.append(blobs.whole(tables, row))
    return any(wanted in fold_case(text) for text in _texts(typed))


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
