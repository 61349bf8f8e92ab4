"""How an item of a LangGraph store is written as a record. It needs no LangGraph, for importers."""

import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from rescind_schema.api.records import Record

Namespace = tuple[str, ...]

#: A label cannot hold a period, so joining on one loses nothing.
_SEPARATOR = "."
_PREFIX = "langgraph:"
#: An attribute cannot be empty, and a key can.
_EMPTY_KEY = "\0"
_SIGNS = str.maketrans("0123456789", "!#%&*<=>^~")


class Version(NamedTuple):
    """What one put or delete left in an item's slot."""

    record: Record
    namespace: Namespace
    key: str
    #: None after a delete.
    value: dict[str, Any] | None
    ttl_minutes: float | None


def subject_of(namespace: Namespace) -> str:
    return _PREFIX + _SEPARATOR.join(namespace)


def attribute_of(key: str) -> str:
    return key or _EMPTY_KEY


def describe(
    namespace: Namespace,
    key: str,
    value: Mapping[str, Any] | None,
    text: str,
    ttl_minutes: float | None = None,
) -> dict[str, Any]:
    """The arguments of `remember` for a put, or without a value for a delete.

    The item goes in the metadata, which is not searched, so that `text` alone says what is. The
    record's value is the time of the put: it differs from the holder's, and so always displaces it.

    If `text` has all of the item, that time is written in signs. The ledger then sees no value that
    the owner did not say, and can take the item for their own later word.
    """
    is_whole = value is not None and set(words(value).split()) <= set(text.split())
    now = time.time_ns()
    metadata = {"item": None if value is None else dict(value), "indexed": bool(text)}
    return {
        "text": text,
        "subject": subject_of(namespace),
        "attribute": attribute_of(key),
        "value": str(now).translate(_SIGNS) if is_whole else now,
        "metadata": metadata if ttl_minutes is None else metadata | {"ttl": ttl_minutes},
    }


def read(record: Record | None) -> Version | None:
    """None for a record that no store wrote."""
    if not (record and record.subject and record.attribute and "item" in record.metadata):
        return None
    namespace = tuple(record.subject.removeprefix(_PREFIX).split(_SEPARATOR))
    key = "" if record.attribute == _EMPTY_KEY else record.attribute
    return Version(record, namespace, key, record.metadata["item"], record.metadata.get("ttl"))


def words(value: Any) -> str:
    """What is searched of an item when no fields are named: its values, and not their keys."""
    return "\n".join(_leaves(value))


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(inner)
    elif value is not None:
        yield str(value)
