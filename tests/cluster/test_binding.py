"""Our packing of values against the driver's own."""

from uuid import uuid4

from rescind_streams.cluster.database import Writes

COLUMNS = {
    "id bigint": (-(2**63), 0, 2**63 - 1),
    "small int": (1, -(2**31), 2**31 - 1),
    "words text": ("", "naïve 猫 '; --", "\0"),
    "data blob": (b"\xff", b"", bytes(70_000)),
    "flag boolean": (True, False, True),
    "share double": (0.1, -1e300, 1),
    "moment timestamp": (0, 1_700_000_000_123, -1),
    "token_id uuid": (uuid4(), uuid4(), uuid4()),
    "parents frozen<list<bigint>>": ((), (1,), (3, 2**62)),
    "elements map<text, blob>": ({"a": b"1"}, {"é": b""}, {"b": b"2", "c": b"3"}),
}


def test_a_batch_stores_what_single_statements_do(quiet):
    database, names = quiet.database, ", ".join(column.split()[0] for column in COLUMNS)
    database.define(
        f"CREATE TABLE IF NOT EXISTS bound (way text, {', '.join(COLUMNS)}, PRIMARY KEY (way, id))"
    )
    insert = f"INSERT INTO bound (way, {names}) VALUES (?{', ?' * len(COLUMNS)})"
    writes = Writes()
    for values in zip(*COLUMNS.values(), strict=True):
        database.run(insert, "alone", *values)
        writes.add(insert, "together", ("together", *values))
    database.write(writes)
    alone, together = (
        database.run(f"SELECT {names} FROM bound WHERE way = ?", way)
        for way in ("alone", "together")
    )
    assert together == alone and len(alone) == 3
