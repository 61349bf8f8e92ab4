"""The stored form of the search index: segments of a few hundred records, sealed.

A segment's key is not kept anywhere. It is computed from the vault's keys of all the records in
it. So erasing one of them makes the segment unreadable at once and everywhere, in a snapshot as in
the hands of a process that was just about to store it, and no erasure has to find it. The next
search that needs it builds it afresh from the records that are left. A segment that is lost,
damaged or from another release is treated in the same way.
"""

import sys
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from itertools import islice

import Stemmer
from msgspec import Struct, msgpack

from rescind_schema import limits
from rescind_schema.errors import Corrupt
from rescind_schema.stored import codec, sealing
from rescind_schema.stored.codec import Sealed

#: Raise it with any change to `Segment` or to the terms that a text gives.
_VERSION = 3
#: A segment ends at about one id in so many, and at the latest with this many.
_USUAL_IDS, _MOST_IDS = 512, 1024
#: Their ratio is the golden one, which spreads any regular run of ids evenly.
_SCATTER, _PRIME = 40_503, 65_537
#: Cassandra takes no larger write. A segment of very long texts is built each time instead.
MOST_BYTES = 14 * limits.MIB
_LAST_BYTES = 8


class Postings(Struct, array_like=True, gc=False):
    """An inverted index in three flat fields, which take no time to decode.

    Attributes:
        terms: The terms, with a line break before and after each.
        ends: Where each term's postings end in `data`, as int32.
        data: The postings, as int32.
    """

    terms: str
    ends: bytes
    data: bytes


class Segment(Struct, array_like=True, gc=False):
    """Some records as the index holds them, in columns.

    Attributes:
        ids: The records, in ascending order. A long one comes again for each of its passages.
        lengths: Their lengths in words.
        wordings: The same number for those that are copies of each other.
        sessions: Their sessions, or 0.
        owners: Their owners.
        turns: Whether each is a turn or an action, and not a memory.
        postings: Their terms.
        shares: For each long record, by id, how much its best passage counts.
    """

    ids: list[int]
    lengths: list[int]
    wordings: list[int]
    sessions: list[int]
    owners: list[str | None]
    turns: list[bool]
    postings: Postings
    shares: dict[int, float] = {}


#: For each record that should have vectors: whether it is a turn, how many, and their part if any.
VectorParts = dict[int, tuple[bool, int, bytes | None]]

decode_segment = msgpack.Decoder(Segment).decode
decode_vectors = msgpack.Decoder(VectorParts).decode


def fill(ids: list[int], more: Iterable[int]) -> bool:
    """Add to a segment's ids until it is whole, and say whether it is.

    The ids themselves decide where it ends, so an erasure does not shift later segments.
    """
    for number in islice(more, _MOST_IDS - len(ids)):
        ids.append(number)
        if number * _SCATTER % _PRIME < _PRIME // _USUAL_IDS:
            return True
    return len(ids) == _MOST_IDS


def seal(name: int, last: int, keys: Mapping[int, bytes], content: Segment | VectorParts) -> bytes:
    """`keys` are those of its records, and `last` is the highest id that it covers."""
    [sealed] = sealing.seal({name: _key(last, keys)}, {name: {"segment": codec.encode(content)}})
    return last.to_bytes(_LAST_BYTES) + sealed.data


def last_in(data: bytes) -> int:
    return int.from_bytes(data[:_LAST_BYTES])


def unseal(name: int, keys: Mapping[int, bytes], data: bytes) -> bytes | None:
    """None unless these are exactly the keys that it was sealed with."""
    try:
        key = _key(last_in(data), keys)
        return sealing.unseal(key, Sealed(name, "segment", data[_LAST_BYTES:]))
    except Corrupt:
        return None


def _key(last: int, keys: Mapping[int, bytes]) -> bytes:
    made_by = f"segment {_VERSION} {Stemmer.version()} {sys.byteorder} {last}".encode()
    material = b"".join(map(keys.__getitem__, sorted(keys)))
    return blake2b(made_by + material, digest_size=sealing.KEY_BYTES).digest()
