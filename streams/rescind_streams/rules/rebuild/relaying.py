"""What another agent's tainted words become in a rebuild.

Words have an *origin* in the session that sent them: the call that passed them on, or the reply
that they repeat. When the sender is rebuilt, the new call or reply notes which old one it
`remakes`. The receiver then gets the words of that, and links to it. If the sender no longer says
anything in that place, the words are withdrawn.

Only the origin's own words are passed on. What the application wrapped them in may hold anything
that the sender had seen.

An origin is older than the words that come from it. So of sessions that wait for each other, the
one whose taint is oldest can always go on.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from rescind_schema import messages
from rescind_schema.api import queries
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.context.blobs import whole_message
from rescind_streams.rules.context.timeline import (
    Timeline,
    actions_answered,
    message_of,
    place_of,
    versions,
)
from rescind_streams.rules.lineage.ancestry import TAKEN_BACK
from rescind_streams.rules.lineage.descendants import children
from rescind_streams.rules.text.echoes import Text
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

_MESSAGE_WITHDRAWN = "[System notice] A message from `{agent}` was withdrawn."
ANSWER_WITHDRAWN = "[System notice] The answer to this call was withdrawn."
_REDACTED = "[redacted]"
PASSED_ON = "The message was passed on."


class Relayed(NamedTuple):
    """With no `origins`, the words are withdrawn, and `text` says so."""

    text: str
    origins: Sequence[Node] = ()
    awaits: queries.Awaited | None = None


def message(tables: Tables, turn: Node) -> Relayed:
    """What stands for a tainted message."""
    said = messages.text(message_of(tables, turn))
    if is_taken_back(tables, turn):
        return withdrawn(turn)
    replies = _replies(tables, turn, turn.exposures)
    quoted = [reply for reply in replies if _is_in(said, messages.said(message_of(tables, reply)))]
    calls = [node for node in map(tables.node, turn.parents) if node.deed]
    # A tool may hand one helper's answer to the next, and a stamp may stand for any words.
    unquoted = [reply for reply in replies if reply.tainted and reply.session == turn.sender]
    origins = [reply for reply in quoted if not calls or reply.id > calls[-1].id]
    return _relayed(tables, turn, origins or calls[-1:] or unquoted, said, withdrawn(turn))


def withdrawn(turn: Node) -> Relayed:
    return Relayed(_MESSAGE_WITHDRAWN.format(agent=turn.source))


def answer(tables: Tables, action: Node, result: Node) -> Relayed:
    """What stands for the tainted words with which other agents answered a call."""
    replies = _replies(tables, result, result.exposures)
    if len(actions_answered(tables, result)) > 1:
        helpers = {turn.session for turn in _messages_of(tables, action)}
        replies = [reply for reply in replies if reply.session in helpers]
    return _relayed(tables, result, replies, "", Relayed(ANSWER_WITHDRAWN))


def is_taken_back(tables: Tables, turn: Node) -> bool:
    """Whether it was itself revoked or erased. An edit that came afterwards shares that fate."""
    return any(version.reason in TAKEN_BACK for version in versions(tables, turn))


def is_delegation(tables: Tables, action: Node, result: Node) -> bool:
    """Whether a call set another agent to work, or brought back its words."""
    return bool(result.sender or action.remakes or _messages_of(tables, action))


def likeness(tables: Tables, action: Node, arguments: Any) -> tuple[bool, int] | None:
    """How well a new call takes the place of an old delegation. None if it cannot.

    Only what was passed on may differ. Any other argument may say which agent is meant.
    """
    old = arguments_of(tables, newest(tables, action))
    if old == arguments:
        return True, 0
    if not (isinstance(arguments, dict) and (old is None or isinstance(old, dict))):
        return None
    if old is None:  # It was erased.
        return (False, 0) if len(arguments) == 1 else None
    while action.remakes:
        action = tables.node(action.remakes)
    sent = "\n".join(messages.text(message_of(tables, m)) for m in _messages_of(tables, action))
    passed_on = _passed_on(arguments_of(tables, action), sent) or list(old)[: len(old) == 1]
    if any(old.get(name) != arguments.get(name) for name in {*old, *arguments} - {*passed_on}):
        return None
    return False, len(_words(old) & _words(arguments))


def newest(tables: Tables, node: Node) -> Node:
    """A record if it is clean, or else the last that rebuilds and edits have put in its place."""
    while node.tainted and node.reason not in TAKEN_BACK:
        later = map(tables.node, tables.members(Index.COPIES, node.id, reverse=True))
        if (new := next((n for n in later if node.id in (n.remakes, n.replays)), None)) is None:
            break
        node = new
    return node


def arguments_of(tables: Tables, action: Node) -> Any:
    """As the model gave them. A hook may have changed those that the tool got."""
    asking, place = place_of(action)
    calls = messages.calls(message_of(tables, tables.node(asking))) if asking else []
    return calls[place].arguments if place < len(calls) else tables.body(action).arguments


def _relayed(
    tables: Tables, turn: Node, origins: list[Node], said: str, otherwise: Relayed
) -> Relayed:
    current = [newest(tables, origin) for origin in origins]
    if waiting := next(filter(None, (_awaited(tables, turn, node) for node in current)), None):
        return otherwise._replace(awaits=waiting)
    words = {
        new: _words_of(tables, old, new, said)
        for old, new in zip(origins, current, strict=True)
        if not new.tainted
    }
    spoken = {node: text for node, text in words.items() if text}
    text = _redacted(tables, turn, "\n\n".join(spoken.values()))
    return Relayed(text, list(spoken)) if spoken else otherwise


def _redacted(tables: Tables, turn: Node, text: str) -> str:
    """The numbers, ids and names that the application took out of the old words stay out."""
    hidden: set[str] = set()
    while number := turn.replays or turn.remakes:
        earlier = tables.node(number)
        if turn.replays and turn.parents == earlier.parents:
            was, now = (Text(messages.text(whole_message(tables, t))) for t in (earlier, turn))
            hidden |= was.values - now.vocabulary
        turn = earlier

    def shown(word: re.Match[str]) -> str:
        return word[0] if hidden.isdisjoint(Text(word[0]).vocabulary) else _REDACTED

    return re.sub(r"\S+", shown, text) if hidden else text


def _awaited(tables: Tables, turn: Node, origin: Node) -> queries.Awaited | None:
    if not origin.tainted or origin.reason in TAKEN_BACK or origin.session in (0, turn.session):
        return None
    session = tables.need(rows.Session, origin.session)
    spoken = place_of(origin)[0] if origin.deed else origin.id
    if session.erased or not session.tainted_by or not spoken:
        return None
    if spoken < session.base and spoken not in Timeline(tables, session).ids(reverse=True):
        return None
    return queries.Awaited(session=tables.public(session.id), agent=tables.node(spoken).agent)


def _words_of(tables: Tables, old: Node, new: Node, said: str) -> str:
    if not new.deed:
        reply = whole_message(tables, new)
        return messages.said(reply) if messages.is_reply(reply) else ""
    arguments = arguments_of(tables, new)
    if not isinstance(arguments, dict):
        return messages.plain(arguments) if arguments else ""
    names = [name for name in _passed_on(arguments_of(tables, old), said) if name in arguments]
    passed = {name: arguments[name] for name in names} or arguments
    return messages.plain(next(iter(passed.values())) if len(passed) == 1 else passed)


def _passed_on(arguments: Any, said: str) -> list[str]:
    """The names of the arguments that a message repeats. One that is all of it is the only one."""
    given = arguments.items() if isinstance(arguments, dict) else ()
    texts = {name: messages.plain(value) for name, value in given}
    whole = [name for name, text in texts.items() if text.strip() == said.strip()]
    return whole or [name for name, text in texts.items() if _is_in(said, text)]


def _replies(tables: Tables, turn: Node, numbers: Iterable[int]) -> list[Node]:
    """Among these records, the last turn of the model in each other session."""
    spoken = (node for node in map(tables.node, sorted(numbers)) if node.voice is Voice.MODEL)
    return list({node.session: node for node in spoken if node.session != turn.session}.values())


def _messages_of(tables: Tables, action: Node) -> list[Node]:
    return [child for child in children(tables, action) if child.voice is Voice.MESSAGE]


def _is_in(said: str, words: str) -> bool:
    return bool(words.strip()) and words.strip() in said


def _words(arguments: Any) -> set[str]:
    return set(re.findall(r"\w+", messages.plain(arguments)))
