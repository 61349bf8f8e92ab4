"""The log as subscribers see it: events with public ids, and no content."""

from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar, cast, get_args, get_origin, get_type_hints

from msgspec import Meta, Struct, structs, to_builtins

from rescind_schema import ids, limits
from rescind_schema.api.records import Event, Page, Revocation
from rescind_schema.stored import codec, events
from rescind_schema.stored.codec import Entry
from rescind_schema.stored.rows import Id
from rescind_schema.values import instant

T = TypeVar("T")

#: What means something only to the rules.
_UNPUBLISHED = frozenset(
    {"digest", "request", "deed_tag", "attempt", "held", "repeats", "repeated"}
    | {"wording", "name_tag", "chars"}
)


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
            references = {ids.public(prefix, each.id): each.text for each in event.references}
            fields.update(cause=event.cause, time=instant(entry.time), references=references)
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


@lru_cache(maxsize=64)  # The events of one entry share their time.
def time_as_text(microseconds: int) -> str:
    return cast(str, to_builtins(instant(microseconds)))


class _Layout(NamedTuple):
    """A struct's fields, by what has to be done to publish them."""

    unpublished: list[str]
    #: Each is one id, or 0.
    ids: list[str]
    #: Times, words, lists and structs, with what their numbers mean.
    others: list[tuple[str, str | None]]


def _fields(struct: Struct, prefix: str) -> dict[str, Any]:
    """As JSON's types. Processors spend much of their time here, so most fields cost no call."""
    fields, layout = structs.asdict(struct), _layout(type(struct))
    for name in layout.unpublished:
        del fields[name]
    for name in layout.ids:
        fields[name] = ids.public(prefix, number) if (number := fields[name]) else None
    for name, meaning in layout.others:
        if (value := fields[name]) is not None:
            fields[name] = [] if value == () else _public(value, meaning, prefix)
    return fields


def _public(value: Any, meaning: str | None, prefix: str) -> Any:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, tuple):
        return [_public(item, meaning, prefix) for item in value]
    if meaning == "id":
        return ids.public(prefix, value) if value else None
    if meaning == "time":
        return time_as_text(value)
    return _fields(value, prefix) if isinstance(value, Struct) else value


@cache
def _layout(struct: type[Struct]) -> _Layout:
    layout, hints = _Layout([], [], []), get_type_hints(struct, include_extras=True)
    for name in struct.__struct_fields__:
        if name in _UNPUBLISHED:
            layout.unpublished.append(name)
        elif hints[name] == Id:
            layout.ids.append(name)
        elif _title(hints[name]) or _is_not_plain(hints[name]):
            layout.others.append((name, _title(hints[name])))
    return layout


def _is_not_plain(hint: Any) -> bool:
    if get_origin(hint) is tuple or (isinstance(hint, type) and issubclass(hint, Struct | Enum)):
        return True
    return any(map(_is_not_plain, get_args(hint)))


def _title(hint: Any) -> str | None:
    if isinstance(hint, Meta):
        return hint.title
    return next(filter(None, map(_title, get_args(hint))), None)
