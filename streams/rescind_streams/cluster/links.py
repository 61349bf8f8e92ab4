"""Reading an index of content, however many of its links have been erased.

An erased link leaves a tombstone, and Cassandra fails a read that passes 100,000 of them. So a read
that fails is tried again over fewer ids. And a read that Cassandra warns about, which it does from
1,000, is followed by one deletion over each gap between the links that it found. That deletion
stands for all the tombstones beneath it, so later reads pay for live links only.

A link is made with its row and never later. So among the ids that a checkpoint covers, a gap stays
empty for good, and deleting it loses nothing.
"""

from itertools import pairwise
from typing import NamedTuple

from rescind_streams.cluster.database import Database, ReadTooLarge, Writes
from rescind_streams.cluster.keys import FOR_EVER
from rescind_streams.cluster.pages import PLACE

#: With a deletion in every gap between so many links, a read still draws no warning.
_LINKS_A_READ = 400
#: If a read of so few ids fails, tombstones are not the cause.
_FEWEST_IDS = 4096

_WITHIN = f"{PLACE} AND key = ? AND block >= ? AND block <= ?"
_UP = f"SELECT block FROM pages WHERE {_WITHIN} LIMIT {_LINKS_A_READ}"
_DOWN = (
    f"SELECT block FROM pages WHERE {_WITHIN}"
    f" ORDER BY kind DESC, key DESC, block DESC LIMIT {_LINKS_A_READ}"
)
_COVER = f"DELETE FROM pages USING TIMESTAMP ? WHERE {_WITHIN}"

#: The space, the shard, the index and its key.
Place = tuple[str, int, int, int]


class Stretch(NamedTuple):
    ids: range
    #: Every link among those ids, in rising order.
    members: list[int]
    many_tombstones: bool


def read(database: Database, place: Place, ids: range, *, reverse: bool) -> Stretch:
    """As many of `ids` as one read can take, from the lowest or with `reverse` the highest."""
    try:
        found, warned = database.run_warned(_DOWN if reverse else _UP, *place, ids[0], ids[-1])
    except ReadTooLarge:
        if len(ids) <= _FEWEST_IDS:
            raise
        quarter = ids[-(len(ids) // 4) :] if reverse else ids[: len(ids) // 4]
        return read(database, place, quarter, reverse=reverse)._replace(many_tombstones=True)
    members = sorted({member for (member,) in found})
    if len(found) == _LINKS_A_READ:
        ids = range(members[0], ids.stop) if reverse else range(ids.start, members[-1] + 1)
    return Stretch(ids, members, warned)


def cover_gaps(database: Database, place: Place, stretch: Stretch) -> None:
    """Only once it is certain that the views were not emptied under the read."""
    writes = Writes()
    for before, after in pairwise([stretch.ids.start - 1, *stretch.members, stretch.ids.stop]):
        if (width := after - before - 1) > 1:
            # A wider deletion gets a later timestamp, or Cassandra would keep both.
            writes.add(_COVER, place, (FOR_EVER + width, *place, before + 1, after - 1))
    database.write_unheeded(writes)
