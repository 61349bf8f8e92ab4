"""What makes the scores of two indexes comparable."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rescind_streams.search.keywords import Match, rarity
from rescind_streams.search.rows import Rows


class Census(NamedTuple):
    """How many records a search may rank in one index, and how many have each of its terms."""

    size: int
    holders: dict[str, int]
    #: The postings that it counted and the index's rows, so that a ranking need not look again.
    matching: list[Match]
    rows: Rows
    indexed: int

    def among(self, everyone: "list[Census]") -> "Scale":
        size = sum(each.size for each in everyone)
        weights = {
            term: rarity(sum(each.holders.get(term, 0) for each in everyone), size)
            / rarity(holders, self.size)
            for term, holders in self.holders.items()
        }
        return Scale(weights, self)


@dataclass(slots=True)
class Scale:
    """A ranking is given the first two, and fills in the rest.

    Attributes:
        weights: By term, the factor that turns its rarity here into its rarity in all the indexes.
        words: In a ranking by both words and meaning, the factor of the score by words,
        meaning: and that of the cosine. Each gives the index's best record a half.
    """

    weights: dict[str, float] = field(default_factory=dict)
    census: Census | None = None
    words: float | None = None
    meaning: float | None = None

    def matching_in(self, rows: Rows) -> list[Match] | None:
        """The postings that were counted, unless the index has taken in more since."""
        census = self.census
        current = census and census.rows is rows and census.indexed == len(rows.ids)
        return census.matching if census and current else None

    def weighed(self, matching: list[Match]) -> list[Match]:
        return [
            (wanted._replace(weight=wanted.weight * self.weights.get(wanted.term, 1)), postings)
            for wanted, postings in matching
        ]
