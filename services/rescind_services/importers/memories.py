"""What the importers of other memory stores share: finding their entries, and writing them once."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from rescind_schema import limits
from rescind_schema.api import commands
from rescind_schema.api.requests import build
from rescind_schema.errors import Invalid
from rescind_schema.stored import codec
from rescind_schema.values import canonical
from rescind_services.importers import Options, Target
from rescind_services.importers.jsonfiles import Value, read_values


class Incoming(NamedTuple):
    place: str
    #: The arguments of `remember`. Equal ones are imported once, however often they are given.
    memory: dict[str, Any]
    expires: datetime | None = None


def entries(path: Path, wrappers: Sequence[str], left_out: Counter[str]) -> Iterator[Value]:
    """A file's objects: one a line, in a list, or in a list under one of the keys `wrappers`."""
    for value in read_values(path):
        if isinstance(data := value.data, dict):
            wrapper = next((key for key in wrappers if isinstance(data.get(key), list)), None)
            left_out.update(value.beside(wrapper) if wrapper else ())
        yield from value.entries(wrappers)


def has_entry(path: Path, wrappers: Sequence[str], fields: set[str], *, at_least: int) -> bool:
    """Whether any entry has enough of these fields. A broken one is then this format's error."""
    try:
        found = (entry.data for entry in entries(path, wrappers, Counter()))
        return any(
            isinstance(data, dict) and len(fields & data.keys()) >= at_least for data in found
        )
    except Invalid:
        return False


def instant(text: Any, place: str) -> datetime | None:
    """Both stores keep their times in UTC, and leave the zone out in places."""
    if text is None or text == "":
        return None
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise Invalid(f"{place}: {text!r} is not a date in the form 2026-01-31") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def write(
    incoming: Sequence[Incoming],
    options: Options,
    target: Target,
    left_out: Counter[str] | None = None,
) -> dict[str, int]:
    """Check all, then write each under a key of its own.

    So a second import adds only what is new, and brings back nothing that was revoked or erased.
    """
    for each in incoming:
        _check(each)
    target.name_left_out(left_out or Counter())
    now = datetime.now(UTC)
    current = [each for each in incoming if each.expires is None or each.expires > now]
    if expired := len(incoming) - len(current):
        target.warn(f"Left out {expired:,} that had expired.")
    space = target.open()
    agent = space.agent(options.agent)
    seen = {record.id for record in space.records(source=options.agent)}
    before, refused = len(seen), 0
    for done, each in enumerate(current, 1):
        key = "import/" + hashlib.sha256(canonical(each.memory).encode()).hexdigest()
        memory = each.memory | {"valid_until": each.expires}
        (record,) = agent.remember_many([memory], partial=True, key=key)
        refused += record.id not in seen and record.reason is not None
        seen.add(record.id)
        target.progress("Importing", done, len(current))
    if refused:
        target.warn(
            f"{refused:,} contradict the space and are in quarantine: see `rescind pending`."
        )
    return {"record": len(seen) - before}


def _check(incoming: Incoming) -> None:
    try:
        memory = build(commands.Memory, incoming.memory | {"valid_until": incoming.expires})
        size = len(codec.encode(memory))
    except Invalid as error:
        raise Invalid(f"{incoming.place}: {error}") from None
    except UnicodeError:
        raise Invalid(f"{incoming.place}: it holds a lone surrogate, not Unicode") from None
    if size > limits.RECORD_BYTES:
        raise Invalid(f"{incoming.place}: a record may hold {limits.RECORD_BYTES:,} bytes")
