"""Stamps: unforgeable names for a session, or for one of its tool calls, at one moment.

A stamp is the public id of the session or the action, a time on the logical clock, and a keyed hash
of both. So giving one out writes nothing, and it holds no content. The stamp that the gate gives
for a call has the time 0, and stands for that call as it goes on.
"""

import hmac
import re
from typing import NamedTuple

from rescind_schema import ids
from rescind_schema.errors import Invalid
from rescind_schema.stored.rows import Node, Session
from rescind_streams.state.tables import Tables

_STAMP = re.compile(r"(?P<id>[a-z0-9]+-[0-9]{1,18})\.(?P<time>[0-9]{1,18})\.[0-9a-f]{32}")


class Point(NamedTuple):
    """What a stamp stands for."""

    session: Session
    action: Node | None
    time: int


def write(tables: Tables, row: Session | Node, time: int) -> str:
    # With `created`, a stamp fails after a restore that has given its id to another row.
    proof = tables.digest("stamp", row.id, row.created, time).hex()
    return f"{tables.public(row.id)}.{time}.{proof}"


def read(tables: Tables, stamp: str) -> Point:
    parts = _STAMP.fullmatch(stamp)
    row = tables.row(ids.number(tables.prefix, parts["id"])) if parts else None
    if (
        not parts
        or not isinstance(row, Session | Node)
        or (time := int(parts["time"])) > tables.last_id
        or not hmac.compare_digest(stamp, write(tables, row, time))
    ):
        raise Invalid("this is no stamp of this space; pass on what chat.stamp() gave, unchanged")
    if isinstance(row, Session):
        return Point(row, None, time)
    return Point(tables.need(Session, row.session), row, time)


def call(tables: Tables, stamp: str) -> Point:
    """As `read`, for a stamp that the gate gave."""
    if (point := read(tables, stamp)).time:
        raise Invalid("this stamp is a session's, where that of a tool call is needed")
    return point


def is_foreign(tables: Tables, stamp: str) -> bool:
    return not stamp.startswith(f"{tables.prefix}-")
