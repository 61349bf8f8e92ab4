"""A LangGraph store: its items saved as JSON, or the file of a `SqliteStore`."""

import json
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from rescind._adapters import store_items
from rescind_schema.errors import Invalid
from rescind_services.importers import Options, Target, memories
from rescind_services.importers.jsonfiles import Value, starts_with

_WRAPPERS = ("items",)
_FIELDS = {"namespace", "key", "value"}
_SQLITE = b"SQLite format 3\0"


def recognises(path: Path) -> bool:
    return _is_sqlite(path) or memories.has_entry(path, _WRAPPERS, _FIELDS, at_least=2)


def load(paths: Sequence[Path], options: Options, target: Target) -> dict[str, int]:
    left_out: Counter[str] = Counter()
    found = [
        _read(entry, options)
        for path in paths
        for entry in (
            _rows(path) if _is_sqlite(path) else memories.entries(path, _WRAPPERS, left_out)
        )
    ]
    return memories.write(found, options, target, left_out)


def _is_sqlite(path: Path) -> bool:
    return starts_with(path, _SQLITE)


def _rows(path: Path) -> Iterator[Value]:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            rows = database.execute("SELECT * FROM store ORDER BY updated_at, rowid").fetchall()
        for number, row in enumerate(rows, 1):
            item = {"namespace": row["prefix"].split("."), "value": json.loads(row["value"])}
            yield Value(f"{path}, row {number}", dict(row) | item)
    except (sqlite3.Error, IndexError, ValueError) as error:
        raise Invalid(f"{path}: this is not the file of a LangGraph store ({error})") from None


def _read(entry: Value, options: Options) -> memories.Incoming:
    place, data = entry
    if not (isinstance(data, dict) and isinstance(data.get("value"), dict)):
        raise Invalid(f"{place}: an item has a 'namespace', a 'key' and an object in 'value'")
    labels, key, value = data.get("namespace"), data.get("key"), data["value"]
    if not (isinstance(labels, list) and labels and all(map(_is_label, labels))):
        raise Invalid(f"{place}: 'namespace' must be a list of names without periods")
    if not isinstance(key, str):
        raise Invalid(f"{place}: 'key' must be a string")
    try:
        text = store_items.words(json.loads(json.dumps(value, sort_keys=True)))
    except RecursionError:
        raise Invalid(f"{place}: the value is nested too deeply") from None
    memory = store_items.describe(tuple(labels), key, value, text)
    # Unlike the time of a put, this is the same in each import of one version of the item.
    put = json.dumps([data.get("updated_at"), value], sort_keys=True)
    memory |= {"value": zlib.crc32(put.encode()), "owner": options.owner}
    return memories.Incoming(place, memory, memories.instant(data.get("expires_at"), place))


def _is_label(label: object) -> bool:
    return isinstance(label, str) and bool(label) and "." not in label
