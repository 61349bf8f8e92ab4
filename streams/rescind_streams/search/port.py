"""What search asks of an index, wherever it is kept."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from rescind_schema.queries import Order


class SearchIndex(Protocol):
    """It is changed, and its rankings are read, only in a turn of the space's engine."""

    @property
    def weight(self) -> int:
        """About how many bytes of memory it takes. Any thread may ask, at any time."""

    def add(
        self,
        id: int,
        text: str,
        *,
        session: int,
        owner: str | None,
        turn: bool,
        vector: bytes | None = None,
        time: int | None = None,
        same_as: str | None = None,
    ) -> None:
        """Ids ascend, `session` is 0 for none, and `vector` is little-endian float32.

        `time` dates the record. It is a copy of those of its owner that have the same words or,
        if that is given, the same `same_as`.
        """

    def set_vector(self, id: int, vector: bytes) -> None: ...

    def similarity(self, id: int, vector: bytes) -> float:
        """The cosine between a record's vector and this one; 0 if it has none."""

    def remove(self, ids: Iterable[int]) -> None:
        """Leave no term and no vector of these records."""

    def rank(
        self,
        query: str,
        vector: bytes | None,
        *,
        owner: str | None,
        everyone: bool,
        turns: bool,
        admit: Callable[[int], bool],
        order: Order = "distinct",
    ) -> Iterator[tuple[int, float]]:
        """Ids that `admit` accepts, with their scores, lazily and best first.

        Ranks `owner`'s records and unowned ones, or with `everyone` all. `admit` is asked at most
        once about a record, and a record that it refuses lifts no neighbour.
        """
