"""Checks and conversions for the values that users hand in: JSON, names and instants."""

import json
import math
import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import islice, repeat
from operator import length_hint
from types import GeneratorType
from typing import Any

from rescind_schema import limits
from rescind_schema.errors import Invalid

_CONTAINERS = (dict, list, tuple)
_SCALARS = frozenset({str, int, float, bool, type(None)})
_BUILT_IN = _SCALARS | {*_CONTAINERS}
_SUBCLASSED: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    dict: dict,
    list: list,
    tuple: tuple,
    datetime: lambda moment: datetime.combine(moment.date(), moment.timetz()),
}
#: No write of this size fits an entry, and encoding one whole could exhaust the memory.
_REQUEST_BYTES = 2 * limits.ENTRY_BYTES
#: In JSON: a string, the start of a list or an object, or any other value. Each byte is read once.
_JSON_VALUE = re.compile(rb'"(?>[^"\\]++|\\.?)*+"?|[\[{]|[^\s,:"\[\]{}]++', re.DOTALL)
#: Values and keys in one request. Each takes up to 256 bytes of memory while it is handled, and all
#: of them hold up their space for about a second.
REQUEST_VALUES = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# Lower case only, because a space is a file and some file systems ignore case.
_SPACE = re.compile(rf"[a-z0-9][a-z0-9._-]{{0,{limits.SPACE_CHARS - 1}}}")


def fold_case(text: str) -> str:
    """The form in which texts are compared when case, width and ligatures make no difference."""
    return unicodedata.normalize("NFKC", text).casefold()


def is_space(name: object) -> bool:
    return isinstance(name, str) and bool(_SPACE.fullmatch(name))


def check_space(name: str) -> str:
    if not is_space(name):
        raise Invalid(
            f"{name!r} cannot name a space: use up to {limits.SPACE_CHARS} lower-case letters, "
            "digits, '.', '_' and '-', starting with a letter or digit"
        )
    return str.__str__(name)


def native(value: Any) -> Any:
    """The built-in value that a subclass, a numpy value or a pydantic model stands for, if any."""
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        if value.nbytes > _REQUEST_BYTES:
            raise _too_large("an array")
        # The widest floats have no built-in equal, and would come back as they are.
        return (value.astype(float) if value.dtype.kind == "f" else value).tolist()
    if hasattr(type(value), "model_dump"):
        return value.model_dump(mode="json")
    for base, exactly in _SUBCLASSED.items():
        if isinstance(value, base) and type(value) not in (base, bool):
            return exactly(value)
    return value


def plain(value: Any, what: str) -> Any:
    """A copy made of `native` values. What is far too large is refused before it is all read."""
    return _Copier(what).copy(value, 0)


class _Copier:
    __slots__ = ("_left", "_values_left", "_what")

    def __init__(self, what: str) -> None:
        self._what, self._left, self._values_left = what, _REQUEST_BYTES, REQUEST_VALUES

    def copy(self, item: Any, depth: int) -> Any:
        if (kind := type(item)) not in _BUILT_IN and not (kind is GeneratorType and depth == 1):
            kind = type(item := native(item))
        self._left -= len(item) + 1 if kind is str or kind is bytes else 1
        if self._left < 0:
            raise _too_large(self._what)
        if kind in _SCALARS:
            return item
        if depth > 2 * limits.JSON_DEPTH:
            raise Invalid(f"{self._what} is nested more than {limits.JSON_DEPTH} deep")
        if kind in _CONTAINERS:
            self._values_left -= len(item) * (2 if kind is dict else 1)
            if self._values_left < 0:
                raise too_many_values(self._what)
        if kind is dict:
            return self._fields(item, depth + 1)
        if kind is list or kind is tuple or (kind is GeneratorType and depth == 1):
            copied = list(map(self.copy, item, repeat(depth + 1)))
            return tuple(copied) if kind is tuple else copied
        return item

    def _fields(self, item: dict[Any, Any], depth: int) -> dict[Any, Any]:
        copied = {}
        for key, each in item.items():
            if type(key) is str and type(each) is str:  # Most are, and need no call.
                copied[key] = each
                self._left -= len(key) + len(each) + 1
            else:
                self._left -= length_hint(key)
                copied[_as_key(key)] = self.copy(each, depth)
        if self._left < 0:
            raise _too_large(self._what)
        return copied


def _as_key(key: Any) -> Any:
    return str.__str__(key) if isinstance(key, str) else key


def _too_large(what: str) -> Invalid:
    return Invalid(f"{what} takes more than {_REQUEST_BYTES:,} bytes; split it")


def too_many_values(what: str) -> Invalid:
    return Invalid(f"{what} has more than {REQUEST_VALUES:,} values; split it, or send it as text")


def count_values(data: bytes | bytearray) -> int:
    """The values and keys in some JSON, without decoding it. It stops just past the limit."""
    return sum(1 for _ in islice(_JSON_VALUE.finditer(data), REQUEST_VALUES + 1))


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
