"""Searching every row of a space in steps, so that its writers get in between."""

from collections.abc import Callable, Iterator
from itertools import chain, islice

from rescind_schema.stored.rows import Row
from rescind_streams.state.tables import Tables

_ROWS_A_STEP = 2_000


class Sieve:
    """Finds the rows that `keeps` is true of, ahead of the request that needs them."""

    def __init__(self, keeps: Callable[[Tables, Row], bool]) -> None:
        self._keeps, self._through = keeps, 0
        self._found: list[int] = []

    def step(self, tables: Tables) -> bool:
        """True once it has come to the end."""
        batch = list(islice(tables.scan(self._through), _ROWS_A_STEP))
        self._found += [int(row.id) for row in batch if self._keeps(tables, row)]
        self._through = int(batch[-1].id) if batch else self._through
        return len(batch) < _ROWS_A_STEP


def sifted(tables: Tables) -> Iterator[Row]:
    """What the request's sieve has kept, and all that was written since. With none, every row."""
    if not isinstance(sieve := tables.sieve, Sieve):
        return tables.scan()
    return chain(filter(None, map(tables.row, sieve._found)), tables.scan(sieve._through))
