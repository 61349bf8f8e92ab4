"""What search asks of an index, wherever it is kept."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from rescind_schema.api.queries import Order
from rescind_streams.search.entries import Entry
from rescind_streams.search.rows import Owners
from rescind_streams.search.scales import Census, Scale
from rescind_streams.search.segments import Segment


class SearchIndex(Protocol):
    """It is changed, and its rankings are read, only in a turn of the space's engine."""

    @property
    def weight(self) -> int:
        """About how many bytes of memory it takes. Any thread may ask, at any time."""

    def add(self, entry: Entry) -> None:
        """One owner's ids ascend, here and in `load`."""

    def load(self, segment: Segment) -> None:
        """As `add` for each of its records, but far quicker."""

    def has_owner(self, owner: str) -> bool:
        """Whether any record in it is this owner's."""

    def newest(self, owner: str | None) -> Iterator[int]:
        """The ids of an owner's memories, from the latest back."""

    def set_vectors(self, id: int, vectors: list[bytes]) -> None:
        """One for each of a record's passages, as little-endian float32."""

    def similarity(self, id: int, vector: bytes) -> float:
        """The best cosine between a record's vectors and this one; 0 if it has none."""

    def remove(self, ids: Iterable[int]) -> None:
        """Leave no term and no vector of these records."""

    def census(self, query: str, *, owners: Owners, turns: bool, now: int) -> Census: ...

    def rank(
        self,
        query: str,
        vector: bytes | None,
        *,
        owners: Owners,
        turns: bool,
        admit: Callable[[int], bool],
        order: Order = "distinct",
        now: int = 0,
        scale: Scale | None = None,
    ) -> Iterator[tuple[int, float]]:
        """Ids that `admit` accepts, with their scores, lazily and best first.

        `admit` is asked at most once about a record, and a record that it refuses lifts no
        neighbour. `order` is as in `queries.Recall`, and "yesterday" is counted from `now`.
        """
