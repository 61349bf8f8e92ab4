"""The table `pages`: a space's tables, as the changes that each batch of entries made.

A *change* is what one batch did to one *place*, and is filed under the batch's last entry. The
place as of entry N is its changes up to N, laid over one another. A change says only what was true
at its entry, so it is never rewritten, and processors that cut their batches differently, or repeat
one, cannot contradict each other.

    kind                  key                   block                a change holds
    ROWS                  0                     id // PAGE           rows, and their sealed content
    SETTINGS              a hash of the name    0                    one named row
    OUTCOMES              a hash of the name    the era              one named row
    an index              the index's key       member // BLOCK      members; negative if removed
    an index of content   the index's key       the member           that member

The keys of an index of content are keyed hashes of what users typed. Each of those links is filed
alone, so that an erasure can delete it. Key 0, of the records with no owner, is no hash, and is
filed as any other index is. The indexes that every write asks for are in the checkpoint instead.

What is filed by a hash is spread over 16 partitions for each *era* of ids. So no partition grows
with the space, and a hash that is not there costs one read for each era.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import NamedTuple

from msgspec import Struct, msgpack

from rescind_schema.limits import MIB
from rescind_schema.stored import codec
from rescind_schema.stored.codec import Sealed
from rescind_schema.stored.rows import Answer, Progress, Row
from rescind_streams.cluster.database import BUCKET, Writes
from rescind_streams.cluster.keys import FOR_EVER
from rescind_streams.state.indexes import ALWAYS_ASKED, UNOWNED, is_of_content
from rescind_streams.state.store import Changes, Index

# All of these numbers are stored.
ROWS, SETTINGS, OUTCOMES = 0, -1, -2
#: Ids on a page, which divides a bucket, and members in a block.
PAGE, BLOCK = 25, 256
#: Hashes are spread over 2**SHARD_BITS partitions, by their first bits.
HASH_BITS, SHARD_BITS = 63, 4
#: Ids in an era, a whole number of blocks. That makes about a million rows in a partition.
ERA = 2**22

#: A page of large records is written in pieces.
_PIECE_BYTES = 1 * MIB
_OUTCOME_NAMES = (Answer().id, Progress(0).id.rstrip("0"))

PLACE = "space = ? AND shard = ? AND kind = ?"
_INSERT = (
    "INSERT INTO pages (space, shard, kind, key, block, seq, digest, data)"
    " VALUES (?, ?, ?, ?, ?, ?, ?, ?) USING TIMESTAMP ?"
)
_DELETE = f"DELETE FROM pages USING TIMESTAMP {FOR_EVER} WHERE {PLACE} AND key = ? AND block = ?"


class PageChange(Struct, array_like=True):
    #: None for an id that was given out and has no row, so that a lost row can be told from it.
    rows: dict[int, Row | None]
    sealed: list[Sealed]


class Name(NamedTuple):
    """A link of an index of content."""

    of: Index
    key: int
    member: int


decode_page = msgpack.Decoder(PageChange).decode
decode_members = msgpack.Decoder(list[int]).decode


def block_of(index: Index, key: int, member: int) -> int:
    return member if is_of_content(index, key) else member // BLOCK


def place_of_name(name: str) -> tuple[int, int]:
    """Its kind and its key. Settings are few and read together, so they are kept apart."""
    key = int.from_bytes(blake2b(name.encode(), digest_size=8).digest()) >> (64 - HASH_BITS)
    return (OUTCOMES if name.startswith(_OUTCOME_NAMES) else SETTINGS), key


def shard_of(kind: int, key: int, block: int) -> int:
    """Its partition. A batch writes to few, since Cassandra takes those far faster."""
    if kind == ROWS:
        return block * PAGE // BUCKET
    if kind == SETTINGS:
        return -1
    if 0 < kind < Index.GRANTS:
        return key // BUCKET
    era = block if kind == OUTCOMES else block // _blocks_in_an_era(kind, key)
    return -2 - (era << SHARD_BITS) - (key >> (HASH_BITS - SHARD_BITS)) % (1 << SHARD_BITS)


def blocks_beside(index: Index, key: int, block: int, last_id: int) -> range:
    """The blocks of an index, up to that of `last_id`, that share this one's partition."""
    end = block_of(index, key, last_id) + 1
    if index < Index.GRANTS:
        return range(end)
    size = _blocks_in_an_era(index, key)
    return range(block - block % size, min(block - block % size + size, end))


def _blocks_in_an_era(kind: int, key: int) -> int:
    return block_of(Index(kind), key, ERA)


def shards(rows: int) -> range:
    """The partitions of a space that has so many rows."""
    return range(-1 - ((rows // ERA + 1) << SHARD_BITS), rows // BUCKET + 1)


def write(
    writes: Writes, space: str, seq: int, changes: Changes, sealed: Iterable[Sealed], born: range
) -> None:
    """What a batch that ends at entry `seq` changed. `born` is the ids that it gave out."""
    for kind, key, block, data in (*_of_rows(changes, sealed, born), *_of_links(changes)):
        shard = shard_of(kind, key, block)
        # Two batches may end at one entry and begin at different ones, and both must be kept.
        digest = blake2b(data, digest_size=8).digest()
        values = (space, shard, kind, key, block, seq, digest, data, seq)
        writes.add(_INSERT, (space, shard), values, len(data))


def erased_names(changes: Changes) -> Iterator[Name]:
    for (index, key), members in changes.links.items():
        if is_of_content(index, key):
            yield from (Name(index, key, member) for member, kept in members.items() if not kept)


def erase(writes: Writes, space: str, names: Iterable[Name]) -> None:
    """Write this before deleting the rows' keys, without which nobody can find these again."""
    for index, key, member in names:
        shard = shard_of(index, key, member)
        writes.add(_DELETE, (space, shard), (space, shard, int(index), key, member))


def _of_rows(
    changes: Changes, sealed: Iterable[Sealed], born: range
) -> Iterator[tuple[int, int, int, bytes]]:
    changed: dict[int, PageChange] = defaultdict(lambda: PageChange({}, []))
    for number in born:
        changed[number // PAGE].rows[number] = None
    for key, row in changes.rows.items():
        if isinstance(key, str):
            kind, hashed = place_of_name(key)
            yield kind, hashed, (born.stop - 1) // ERA if kind == OUTCOMES else 0, codec.encode(row)
        else:
            changed[key // PAGE].rows[key] = row
    for part in {(part.id, part.part): part for part in sealed}.values():
        changed[part.id // PAGE].sealed.append(part)
    for page, change in changed.items():
        yield from ((ROWS, 0, page, data) for data in _pieces(change))


def _pieces(change: PageChange) -> list[bytes]:
    if len(whole := codec.encode(change)) <= _PIECE_BYTES:
        return [whole]
    pieces = [PageChange({number: row}, []) for number, row in change.rows.items()]
    pieces += [PageChange({}, [part]) for part in change.sealed]
    return list(map(codec.encode, pieces))


def _of_links(changes: Changes) -> Iterator[tuple[int, int, int, bytes]]:
    # An erased row's key may be gone already, and then nothing says whether it had an owner.
    unowned = changes.links.get(UNOWNED, {}) | dict.fromkeys(changes.erased, False)
    for (index, key), members in (changes.links | {UNOWNED: unowned}).items():
        blocks = defaultdict(list)
        for member, kept in members.items() if index not in ALWAYS_ASKED else ():
            if kept or not is_of_content(index, key):
                blocks[block_of(index, key, member)].append(member if kept else -member)
        yield from ((int(index), key, n, codec.encode(signed)) for n, signed in blocks.items())
