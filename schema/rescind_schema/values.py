"""Checks and conversions for the values that users hand in: JSON, names and instants."""

import json
import math
import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from rescind_schema import limits
from rescind_schema.errors import Invalid
from rescind_schema.fields import Count, Fraction, Label, Name, Ref  # noqa: F401 - released here

_CONTAINERS = (dict, list, tuple)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# Lower case only, because a space is a file and some file systems ignore case.
_SPACE = re.compile(rf"[a-z0-9][a-z0-9._-]{{0,{limits.SPACE_CHARS - 1}}}")


def is_space(name: object) -> bool:
    return isinstance(name, str) and bool(_SPACE.fullmatch(name))


def check_space(name: str) -> str:
    if not is_space(name):
        raise Invalid(
            f"{name!r} cannot name a space: use up to {limits.SPACE_CHARS} lower-case letters, "
            "digits, '.', '_' and '-', starting with a letter or digit"
        )
    return name


def check_json(value: object, field: str, depth: int = 0) -> None:
    """Raise unless `value` would come back unchanged from a trip through JSON and msgpack."""
    if value is None or isinstance(value, str):
        return
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise Invalid(f"{field} holds an integer beyond 64 bits; pass it as a string")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise Invalid(f"{field} holds {value}, which JSON cannot express")
    elif isinstance(value, _CONTAINERS):
        if depth >= limits.JSON_DEPTH:
            raise Invalid(f"{field} is nested more than {limits.JSON_DEPTH} deep")
        if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
            raise Invalid(f"{field} has a key that is not a string")
        for item in value.values() if isinstance(value, dict) else value:
            check_json(item, field, depth + 1)
    else:
        raise Invalid(f"{field} holds a {type(value).__name__}, which is not JSON")


def canonical(value: Any) -> str:
    """One spelling for equal JSON values: key order is ignored, 40 is 40.0, and true is not 1."""
    return json.dumps(_whole(value), sort_keys=True, separators=(",", ":"))


def _whole(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_whole(item) for item in value]
    return value


def check_instant(moment: datetime | None, field: str) -> None:
    if moment is None:
        return
    if moment.utcoffset() is None:
        raise Invalid(f"{field} has no time zone, so it names no instant; add one, such as UTC")
    try:
        moment.astimezone(UTC)
    except OverflowError:
        raise Invalid(f"{field} is outside the years 1 to 9999 in UTC") from None


def micros(moment: datetime) -> int:
    """The ledger's form of an instant: microseconds since 1970."""
    return (moment - _EPOCH) // _MICROSECOND


@lru_cache(maxsize=64)  # The records of one write share their time.
def instant(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def snake_case(class_name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", class_name).lower()
