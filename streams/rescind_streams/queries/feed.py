"""The log as subscribers see it: events with public ids, and no content."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from msgspec import Meta, Struct, structs, to_builtins

from rescind_schema import codec, events, ids, limits
from rescind_schema.codec import Entry
from rescind_schema.records import Event, Page, Revocation
from rescind_schema.values import instant

T = TypeVar("T")

#: What means something only to the rules.
_UNPUBLISHED = frozenset({"digest", "attempt", "held"})


def events_of(entry: Entry, prefix: str) -> Iterator[Event]:
    time = instant(entry.time)
    for index, event in enumerate(entry.events):
        name = str(event.__struct_config__.tag)
        row = getattr(event, "row", None)
        data = _fields(row or event, prefix)
        if isinstance(event, events.Configured):
            data["setting"] = event.row.__struct_config__.tag
        yield Event(space=entry.space, seq=entry.seq, index=index, time=time, type=name, data=data)


def revocations_of(entry: Entry, prefix: str) -> Iterator[Revocation]:
    for index, event in enumerate(entry.events):
        if isinstance(event, events.Repaired):
            fields = _fields(event, prefix)
            fields.update(cause=event.cause, time=instant(entry.time))
            yield Revocation(space=entry.space, seq=entry.seq, index=index, **fields)


def page(
    entries: Iterable[bytes],
    items_of: Callable[[Entry, str], Iterator[T]],
    prefix: str,
    *,
    after: int,
    limit: int,
) -> Page[T]:
    """Whole entries, until there are `limit` items. The cursor stays at `after` at the end."""
    items: list[T] = []
    looked_at = 0
    for entry in map(codec.decode_entry, entries):
        items += items_of(entry, prefix)
        after = entry.seq
        looked_at += len(entry.events)
        if len(items) >= limit or looked_at >= limits.PAGE_SCAN:
            break
    return Page(items, after)


def _fields(struct: Struct, prefix: str) -> dict[str, Any]:
    """Processors spend much of their time here, so a plain value costs no Python call."""
    fields = structs.asdict(struct)
    unpublished, meanings = _layout(type(struct))
    for name in unpublished:
        del fields[name]
    for name, meaning in meanings:
        if (value := fields[name]) == 0 and meaning == "id":
            fields[name] = None
        elif value is not None:
            fields[name] = [] if value == () else _public(value, meaning, prefix)
    return cast(dict[str, Any], to_builtins(fields))


def _public(value: Any, meaning: str | None, prefix: str) -> Any:
    if isinstance(value, tuple):
        return [_public(item, meaning, prefix) for item in value]
    if meaning == "id":
        return ids.public(prefix, value) if value else None
    if meaning == "time":
        return instant(value)
    return _fields(value, prefix) if isinstance(value, Struct) else value


@cache
def _layout(struct: type[Struct]) -> tuple[list[str], list[tuple[str, str | None]]]:
    """From the annotations: the fields to leave out, and those that are ids, times or nested."""
    hints = get_type_hints(struct, include_extras=True)
    shown = {n: hints[n] for n in struct.__struct_fields__ if n not in _UNPUBLISHED}
    meanings = [(n, _title(hint)) for n, hint in shown.items() if _title(hint) or _nests(hint)]
    return [n for n in struct.__struct_fields__ if n not in shown], meanings


def _nests(hint: Any) -> bool:
    if get_origin(hint) is tuple or (isinstance(hint, type) and issubclass(hint, Struct)):
        return True
    return any(map(_nests, get_args(hint)))


def _title(hint: Any) -> str | None:
    if isinstance(hint, Meta):
        return hint.title
    return next(filter(None, map(_title, get_args(hint))), None)
