"""Searching by exact words. Unlike a recall it does not rank, so what it finds can be counted."""

import re
from collections.abc import Callable

from rescind_schema import messages
from rescind_schema.api import queries
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.values import fold_case
from rescind_streams.rules.reads import views
from rescind_streams.rules.sessions import results
from rescind_streams.state.tables import Tables

_TERM = re.compile(r'"([^"]+)"(?!\S)|(\S+)')


class Words:
    """Words and quoted phrases, each of which has to occur. With none, everything matches."""

    def __init__(self, tables: Tables, text: str | None) -> None:
        self._tables = tables
        self._terms = [phrase or word for phrase, word in _TERM.findall(fold_case(text or ""))]

    def in_record(self, node: Node) -> bool:
        if not self._terms:
            return True
        tables, body = self._tables, self._tables.body(node)
        parts = [views.text_of(node, body), body.subject, body.attribute, body.value]
        if node.deed:
            parts += node.deed.reference, results.of(tables, node)
        if node.session:
            parts.append(tables.body(tables.need(rows.Session, node.session)).name)
        return self._are_in(node.id, parts)

    def in_session(self, row: rows.Session) -> bool:
        return not self._terms or self._are_in(row.id, [self._tables.body(row).name, row.reference])

    def _are_in(self, number: int, parts: list[object]) -> bool:
        text = fold_case("\n".join(messages.plain(part) for part in parts if part is not None))
        return all(term in text or term == self._tables.public(number) for term in self._terms)


def row_filter(
    tables: Tables, query: queries.ListSessions | queries.GetPending
) -> Callable[[Node | rows.Session], bool]:
    """Whether a record or a session has the agent, the owner and the words that were asked for."""
    words = Words(tables, query.containing)
    return lambda row: (
        query.written_by in (None, row.agent)
        and (query.owner is None or query.owner == tables.body(row).owner)
        and (words.in_record(row) if isinstance(row, Node) else words.in_session(row))
    )
