"""The one row that every process of a cluster agrees on."""

from typing import Any, NamedTuple
from uuid import UUID

from rescind_schema.errors import Invalid, Unavailable
from rescind_streams.cluster.database import Database, MissingTable

_NAME = "rescind"


class Deployment(NamedTuple):
    #: The number that spaces are spread over, whatever the topic has grown to since.
    partitions: int
    #: Kafka's id for the log's topic. Offsets mean nothing in another topic of the same name.
    log_id: str
    #: Changes whenever the views are emptied, and is None while they are being emptied.
    generation: UUID | None
    #: Counts master keys, and is the timestamp of every key that the current one wraps.
    master_epoch: int
    #: Fingerprints of the master keys that wrap anything. The first is current.
    masters: list[bytes]


_COLUMNS = ", ".join(Deployment._fields)


def find(database: Database) -> Deployment | None:
    try:
        rows = database.run(f"SELECT {_COLUMNS} FROM deployment WHERE name = ?", _NAME)
    except MissingTable:
        return None
    return Deployment(*rows[0]) if rows else None


def read(database: Database) -> Deployment:
    if (found := find(database)) is None:
        raise Invalid("this cluster has not been set up; run `rescind cluster setup`")
    return found


def create(database: Database, deployment: Deployment) -> None:
    cql = f"INSERT INTO deployment (name, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?) IF NOT EXISTS"
    database.run(cql, _NAME, *deployment)


def change(database: Database, seen: Deployment, **fields: Any) -> Deployment:
    """Set some fields, unless somebody has changed those since they were `seen`."""
    assignments = [f"{name} = ?" for name in fields]
    cql = f"UPDATE deployment SET {', '.join(assignments)} WHERE name = ? IF "
    before = (getattr(seen, name) for name in fields)
    if not database.run(cql + " AND ".join(assignments), *fields.values(), _NAME, *before)[0][0]:
        raise Unavailable("another process is changing this cluster; run this again when it ends")
    return seen._replace(**fields)
