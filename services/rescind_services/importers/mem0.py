"""What mem0's `get_all` returns, saved as JSON."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

from rescind_schema.errors import Invalid
from rescind_services.importers import Options, Target, memories
from rescind_services.importers.jsonfiles import Value

_WRAPPERS = ("results", "memories")
#: These go elsewhere in the record, or say nothing once it has left mem0.
_NOT_KEPT = {"memory", "metadata", "user_id", "hash", "score"}


def recognises(path: Path) -> bool:
    return memories.has_entry(path, _WRAPPERS, {"id", "memory"}, at_least=2)


def load(paths: Sequence[Path], options: Options, target: Target) -> dict[str, int]:
    left_out: Counter[str] = Counter()
    entries = (entry for path in paths for entry in memories.entries(path, _WRAPPERS, left_out))
    read = [_read(entry, options) for entry in entries]
    found = [each for each in read if each.memory["text"].strip()]
    left_out["memories with no text"] = len(read) - len(found)
    return memories.write(found, options, target, left_out)


def _read(entry: Value, options: Options) -> memories.Incoming:
    place, data = entry
    if not (isinstance(data, dict) and isinstance(data.get("memory"), str) and data.get("id")):
        raise Invalid(f"{place}: a memory of mem0 is an object with an 'id' and text in 'memory'")
    metadata = data.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise Invalid(f"{place}: 'metadata' must be an object")
    user = data.get("user_id")
    user = None if user in (None, "") else str(user)
    if options.owner and user not in (None, options.owner):
        raise Invalid(f"{place}: it belongs to {user!r}, and --owner would give it to another")
    rest = {name: v for name, v in data.items() if name not in _NOT_KEPT and v is not None}
    memory = {
        "text": data["memory"],
        # In a slot, so that a memory which mem0 has since rewritten replaces its old text.
        "subject": f"mem0:{data['id']}",
        "attribute": "memory",
        "owner": user or options.owner,
        "metadata": metadata | {"mem0": rest},
    }
    last_day = memories.instant(data.get("expiration_date"), place)
    if last_day is None or last_day.date() == date.max:
        return memories.Incoming(place, memory)
    return memories.Incoming(place, memory, last_day + timedelta(days=1))
