"""Serving a fact that `memorize` wrote once, however many records support it."""

from collections.abc import Callable, Iterable, Iterator

from rescind_schema.api.queries import is_memorized
from rescind_streams.rules.records import slots
from rescind_streams.state.tables import Tables


class Facts:
    """The memorized facts that one search has given so far."""

    def __init__(self, tables: Tables, admit: Callable[[int], bool]) -> None:
        self._tables, self._admit = tables, admit
        self._slots: set[int] = set()

    def given(self, number: int) -> bool:
        return bool(self._slots) and self._tables.node(number).slot in self._slots

    def once_each(self, ranking: Iterable[tuple[int, float]]) -> Iterator[tuple[int, float]]:
        """The most authoritative of a fact's records speaks for it, and of equals the oldest.

        Otherwise a source of no trust could reword a fact by seeming to repeat it.
        """
        tables = self._tables
        for number, score in ranking:
            node = tables.node(number)
            if not (node.slot and node.live and is_memorized(tables.body(node).subject)):
                yield number, score
            elif node.slot not in self._slots:
                self._slots.add(node.slot)
                found = slots.samples(tables, node.slot, lambda h: self._admit(h.id), newest=False)
                holders = sorted(found, key=lambda h: (-h.authority, h.id))
                yield next(holder.id for holder in holders if self._admit(holder.id)), score
