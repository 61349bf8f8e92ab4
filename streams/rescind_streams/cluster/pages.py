"""The table `numbered_rows`, in which rows with neighbouring ids share a page.

A page is a pair of maps. Each element of a map has a timestamp of its own, as a row of its own
would, and Cassandra takes a third of the time to write it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from rescind_schema import codec
from rescind_schema.codec import Sealed
from rescind_schema.limits import MIB
from rescind_schema.rows import Row
from rescind_streams.cluster.database import BUCKET, Statement, Writes

#: Ids on a page. It is stored, and divides a bucket.
_PAGE = 25
#: Pages in one answer. Each may hold full records.
_PAGES_AN_ANSWER = 20
#: A page of large records is written in pieces.
_PIECE_BYTES = 1 * MIB

_WHERE = "WHERE space = ? AND bucket = ? AND page"
_ALL = f"SELECT rows, sealed FROM numbered_rows {_WHERE} <= ?"
_SOME = f"SELECT rows FROM numbered_rows {_WHERE} IN ?"


def write_rows(writes: Writes, space: str, stamp: int, rows: dict[int, bytes]) -> None:
    _write(writes, space, stamp, "rows", ((number, number, data) for number, data in rows.items()))


def write_content(writes: Writes, space: str, stamp: int, content: Iterable[Sealed]) -> None:
    # Of two versions of a part only the later is written, since they would have one stamp.
    latest = {f"{sealed.id}/{sealed.part}": sealed for sealed in content}
    _write(writes, space, stamp, "sealed", ((s.id, name, s.data) for name, s in latest.items()))


def _write(
    writes: Writes, space: str, stamp: int, column: str, items: Iterable[tuple[int, Any, bytes]]
) -> None:
    cql = f"UPDATE numbered_rows USING TIMESTAMP ? SET {column} = {column} + ? {_WHERE} = ?"
    pages: dict[int, dict[Any, bytes]] = defaultdict(dict)
    for number, key, data in items:
        pages[number // _PAGE][key] = data
    for page, elements in pages.items():
        bucket = page * _PAGE // BUCKET
        whole = sum(map(len, elements.values())) <= _PIECE_BYTES
        for piece in [elements] if whole else [{key: data} for key, data in elements.items()]:
            size = sum(map(len, piece.values()))
            writes.add(cql, (space, bucket), (stamp, piece, space, bucket, page), size)


def of_bucket(space: str, bucket: int, last_id: int) -> Statement:
    return Statement(_ALL, (space, bucket, last_id // _PAGE), _PAGES_AN_ANSWER)


def unpack(
    found: Iterable[tuple[Any, ...]], last_id: int
) -> tuple[list[Row], dict[int, list[Sealed]]]:
    """The rows up to `last_id` in an answer to `of_bucket`, in order, and their content."""
    rows, content = [], defaultdict(list)
    for page, sealed in found:
        rows += [codec.decode_row(data) for number, data in items(page) if number <= last_id]
        for name, data in items(sealed):
            digits, _, part = name.partition("/")
            if (number := int(digits)) <= last_id:
                content[number].append(Sealed(number, part, data))
    return rows, dict(content)


def holding(space: str, numbers: Iterable[int]) -> Iterator[Statement]:
    """Questions for the pages of these rows, without their content."""
    buckets: dict[int, set[int]] = defaultdict(set)
    for number in numbers:
        buckets[number // BUCKET].add(number // _PAGE)
    return (Statement(_SOME, (space, bucket, sorted(on))) for bucket, on in buckets.items())


def items(column: Any) -> Iterable[tuple[Any, bytes]]:
    """The elements of a map, which the driver gives as None if it has none."""
    return column.items() if column else ()
