"""Searching by whole words. Unlike a recall it does not rank, so what it finds can be counted."""

import re
from collections.abc import Callable, Iterator

from rescind_schema import messages
from rescind_schema.api import queries
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.values import fold_case
from rescind_streams.rules.reads import views
from rescind_streams.rules.sessions import results
from rescind_streams.rules.text.tokens import LETTER, leaves
from rescind_streams.state.tables import Tables

# term  = a phrase in straight or curly quotes | a run of anything but space
_TERM = re.compile(r'["“]([^"“”]+)["”](?!\S)|(\S+)')
# token = a word, in which 17.50, 14:17 and 2027-01-17 stay whole | any other single character
# A script that has no spaces is therefore matched character by character. Nothing backtracks.
_TOKEN = re.compile(rf"(?>{LETTER}|(?<=\d)[.,:/-](?=\d))++|\S")


def _spaced(folded: str) -> str:
    """With a space around each token, a search for a substring finds only whole tokens."""
    return f" {' '.join(_TOKEN.findall(folded))} "


def _squeezed(text: str) -> str:
    return "".join(text.split())


class Words:
    """Words and quoted phrases, each of which has to occur. With none, everything matches."""

    def __init__(self, tables: Tables, text: str | None) -> None:
        self._tables = tables
        terms = (phrase or word for phrase, word in _TERM.findall(fold_case(text or "")))
        self._terms = {term: _spaced(term) for term in terms if term.strip()}

    def __bool__(self) -> bool:
        return bool(self._terms)

    def in_record(self, node: Node) -> bool:
        return not self or self.are_in(_content(self._tables, node), _names(self._tables, node))

    def are_in(self, parts: list[object], names: list[str]) -> bool:
        """A term has to be among the words of one part, or be one of the names in full."""
        named = set(map(fold_case, names))
        text = fold_case(" \0 ".join(_texts(parts)))
        # Cutting a text into tokens is slow. A term that stands between spaces needs none of that,
        # and nor does one whose characters are not there at all.
        padded = f" {text} "
        unsure = [term for term in self._terms if term not in named and f" {term} " not in padded]
        if not unsure:
            return True
        squeezed = _squeezed(text)
        if not all(_squeezed(term) in squeezed for term in unsure):
            return False
        tokens = _spaced(text)
        return all(self._terms[term] in tokens for term in unsure)


def row_filter(
    tables: Tables, query: queries.ListSessions | queries.GetPending
) -> Callable[[Node | rows.Session], bool]:
    """Whether the row that shows a record or a session has the agent, owner and words asked for."""
    words = Words(tables, query.containing)
    in_doubt = query.in_doubt if isinstance(query, queries.GetPending) else None

    def matches(row: Node | rows.Session) -> bool:
        # A dispute's row shows both sides.
        disputes = isinstance(row, Node) and row.challenging and row.cause
        sides = [row, tables.node(disputes)] if disputes else [row]
        agents = [each.agent for each in sides]
        agents += row.guests if isinstance(row, rows.Session) else ()
        return (
            in_doubt in (None, isinstance(row, Node) and row.in_doubt)
            and query.written_by in (None, *agents)
            and (query.owner is None or query.owner == tables.body(row).owner)
            and (
                not words
                or words.are_in(
                    [part for each in sides for part in _shown(tables, each)], _names(tables, row)
                )
            )
        )

    return matches


def _shown(tables: Tables, row: Node | rows.Session) -> list[object]:
    body = tables.body(row)
    if isinstance(row, rows.Session):
        parts: list[object] = [body.name, row.reference]
        notes = [row.failure]
    else:
        parts = [*_content(tables, row), row.source]
        notes = [tables.need(rows.Cascade, number).note for number in row.taints if number]
    parts += (tables.body(tables.need(rows.Note, note)).text for note in notes if note)
    return [*parts, row.agent, body.owner]


def _content(tables: Tables, node: Node) -> list[object]:
    body = tables.body(node)
    parts = [views.text_of(node, body), body.subject, body.attribute, body.value]
    if node.deed:
        parts += body.arguments, node.deed.reference, results.of(tables, node)
    return parts


def _names(tables: Tables, row: Node | rows.Session) -> list[str]:
    """A session's name counts only in full, or `17` would find all that is in chat-17."""
    names = [tables.public(row.id)]
    if isinstance(row, Node) and row.session:
        names.append(tables.body(tables.need(rows.Session, row.session)).name or "")
    return names


def _texts(parts: list[object]) -> Iterator[str]:
    """Each as it is shown. JSON is opened up too, since `a\\nb` or `[1,2]` hides its words."""
    for part in parts:
        if part is not None:
            yield (text := messages.plain(part))
            if text[:1] in ("{", "["):
                yield from leaves(part)
