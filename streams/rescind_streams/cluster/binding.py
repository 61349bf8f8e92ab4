"""Values as the bytes that Cassandra takes.

The driver's own `bind` takes several times as long, which is most of what a batch of rows costs.
"""

from collections.abc import Callable, Sequence
from operator import call
from struct import Struct
from typing import Any

from cassandra import query

_INT, _BIGINT = Struct(">i").pack, Struct(">q").pack
_SIMPLE: dict[str, Callable[[Any], bytes]] = {
    "bigint": _BIGINT,
    "blob": bytes,
    "boolean": Struct("?").pack,
    "double": Struct(">d").pack,
    "int": _INT,
    "timestamp": _BIGINT,  # Given in milliseconds.
    "varchar": str.encode,
}


class Binder:
    """For one prepared statement, none of whose values is None."""

    def __init__(self, prepared: Any) -> None:
        self._prepared = prepared
        version = prepared.protocol_version
        self._packers = [_packer(column.type, version) for column in prepared.column_metadata]

    def statement(self, rows: Sequence[Sequence[Any]]) -> Any:
        """One request that runs the statement for each row. It goes to the first one's replica."""
        first = self._prepared.bind(rows[0])
        if len(rows) == 1:
            return first
        batch = query.BatchStatement(query.BatchType.UNLOGGED).add(first)
        for values in rows[1:]:
            # A batch keeps the values of what it is given, and not the statement.
            first.values = list(map(call, self._packers, values))
            batch.add(first)
        return batch


def _packer(kind: Any, version: int) -> Callable[[Any], bytes]:
    return _SIMPLE.get(kind.typename) or (lambda value: kind.serialize(value, version))
