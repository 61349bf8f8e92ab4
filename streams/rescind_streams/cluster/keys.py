"""The table of wrapped keys.

No clock decides what it holds. A key is written with its master's epoch as its timestamp and
deleted with a higher one than any epoch, so a deletion beats every write of that key: one that
was delayed, one that a rotation makes, and one restored from a back-up.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from rescind_schema import limits
from rescind_streams.cluster.database import BUCKET, Database, Statement, Writes
from rescind_streams.cluster.keyring import FINGERPRINT_BYTES, Keyring, Master

FOR_EVER = 2**62
#: How long Cassandra remembers a deletion: its `gc_grace_seconds`, at the most that it allows.
REMEMBERED_SECONDS = 20 * 365 * 86400
_PUT = "INSERT INTO keys (space, bucket, id, nonce, wrapped) VALUES (?,?,?,?,?) USING TIMESTAMP ?"
_GET = "SELECT id, nonce, wrapped FROM keys WHERE space = ? AND bucket = ? AND id >= ? AND id <= ?"
_ERASE = f"DELETE FROM keys USING TIMESTAMP {FOR_EVER} WHERE space = ? AND bucket = ? AND id = ?"
_DISCARD = f"{_ERASE} AND nonce = ?"
_DESTROY = f"DELETE FROM keys USING TIMESTAMP {FOR_EVER} WHERE space = ? AND bucket = ?"
#: An entry that lost its race may have brought keys for this many ids past the log's last.
_RIVALS_IDS = 10 * limits.TRANSACTION_RECORDS
#: Keys that a rotation writes at a time.
_REWRAP_BATCH = 5_000


class Keys:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self.database, self._keyring = database, keyring

    def put(self, space: str, nonce: bytes, keys: Mapping[int, bytes]) -> None:
        # If a rotation began meanwhile, it may have gone past before these were written.
        used = None
        while (master := self._keyring.current()) != used:
            if len(keys) == 1:
                [(row, key)] = keys.items()
                self.database.write_small(_PUT, self._values(master, space, row, nonce, key))
            else:
                writes = Writes()
                for row, key in keys.items():
                    self._add(writes, master, space, row, nonce, key)
                self.database.write(writes)
            used = master

    def get(self, space: str, rows: Iterable[int]) -> Iterator[tuple[int, bytes, bytes]]:
        """Every row, nonce and key that is held for these rows, rivals' included."""
        buckets: dict[int, set[int]] = defaultdict(set)
        for row in rows:
            buckets[row // BUCKET].add(row)
        reads = (Statement(_GET, (space, b, min(ids), max(ids))) for b, ids in buckets.items())
        for wanted, found in zip(buckets.values(), self.database.gather(reads), strict=True):
            for row, nonce, wrapped in found:
                if row in wanted:
                    yield row, nonce, self._keyring.unwrap(space, row, wrapped)

    def rewrap(self, master: Master) -> int:
        """Put every key under `master`. Returns how many were not."""
        writes, count = Writes(), 0
        everything = self.database.scan(
            "SELECT space, id, nonce, wrapped FROM keys", "space, bucket"
        )
        for space, row, nonce, wrapped in everything:
            if wrapped[:FINGERPRINT_BYTES] != master.fingerprint:
                key = self._keyring.unwrap(space, row, wrapped)
                self._add(writes, master, space, row, nonce, key)
                count += 1
                if count % _REWRAP_BATCH == 0:
                    self.database.write(writes)
                    writes = Writes()
        self.database.write(writes)
        return count

    def _add(
        self, writes: Writes, master: Master, space: str, row: int, nonce: bytes, key: bytes
    ) -> None:
        writes.add(_PUT, (space, row // BUCKET), self._values(master, space, row, nonce, key))

    def _values(
        self, master: Master, space: str, row: int, nonce: bytes, key: bytes
    ) -> tuple[object, ...]:
        wrapped = self._keyring.wrap(master, space, row, key)
        return space, row // BUCKET, row, nonce, wrapped, master.epoch


class CassandraSecrets:
    """Each is filed as the only key of a space that cannot exist, so a rotation wraps it again."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    def get(self, name: str) -> bytes | None:
        return next((secret for _, _, secret in self._keys.get(f"secret/{name}", [0])), None)

    def put(self, name: str, secret: bytes) -> None:
        self._keys.put(f"secret/{name}", b"", {0: secret})

    def delete(self, name: str) -> None:
        writes = Writes()
        erase(writes, f"secret/{name}", [0])
        self._keys.database.write(writes)


def erase(writes: Writes, space: str, rows: Iterable[int]) -> None:
    """Only for rows whose erasure is in the log. Rivals' keys for the same ids go too."""
    for row in rows:
        place = (space, row // BUCKET)
        writes.add(_ERASE, place, (*place, row))


def discard(writes: Writes, space: str, nonce: bytes, rows: Iterable[int]) -> None:
    """Only for an entry whose place is known to be taken by one with another nonce.

    Its sealed content stays in Kafka, and may be the very text that is erased some day.
    """
    for row in rows:
        place = (space, row // BUCKET)
        writes.add(_DISCARD, place, (*place, row, nonce))


def destroy(writes: Writes, space: str, rows: int) -> None:
    """Every key of a space whose log is closed, and which has so many rows."""
    for bucket in range((rows + _RIVALS_IDS) // BUCKET + 1):
        writes.add(_DESTROY, (space, bucket), (space, bucket))
