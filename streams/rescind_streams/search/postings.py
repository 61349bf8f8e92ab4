"""Postings as a segment stores them. Only the terms that a search asks for are unpacked."""

from array import array
from collections.abc import Iterator, Mapping
from itertools import accumulate

from rescind_streams.search.segments import Postings


def pack_postings(by_term: Mapping[str, "array[int]"]) -> Postings:
    ends = array("i", accumulate(map(len, by_term.values()), initial=0))
    return Postings("\n".join(["", *by_term, ""]), ends.tobytes(), b"".join(by_term.values()))


class Packed:
    """One segment's postings, each of which is handed over once."""

    def __init__(self, postings: Postings, rows: range, shift: int) -> None:
        """The segment's records are `rows` of the index, and `shift` makes a posting say so."""
        self.rows = rows
        self.weight = len(postings.terms) + len(postings.ends) + len(postings.data)
        self._terms, self._shift = postings.terms, shift
        self._ends, self._data = array("i", postings.ends), array("i", postings.data)
        self._taken: set[int] = set()

    def take(self, term: str) -> list[int]:
        at = self._terms.find(f"\n{term}\n")
        return [] if at < 0 else self._take(self._terms.count("\n", 0, at))

    def take_all(self) -> Iterator[tuple[str, list[int]]]:
        terms = self._terms.split("\n")[1:-1]
        return ((term, self._take(place)) for place, term in enumerate(terms))

    def _take(self, place: int) -> list[int]:
        if place in self._taken:
            return []
        self._taken.add(place)
        shift = self._shift
        return [one + shift for one in self._data[self._ends[place] : self._ends[place + 1]]]
