"""Filters over a record's metadata, in the notation that document stores share."""

import operator
import re
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from rescind_schema.errors import Invalid
from rescind_schema.values import check_json

Filter = Callable[[Mapping[str, Any]], bool]
_Test = Callable[[Any], bool]

_MISSING = object()
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = "$eq, $ne, $gt, $gte, $lt, $lte, $in, $nin, $contains and $exists"
_ZONED_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-][\d:]+)")


def compile_where(where: Mapping[str, Any] | None) -> Filter:
    """Check the whole filter now, so that a bad one fails even when nothing would match."""
    if where is None:
        return lambda metadata: True
    check_json(where, "where")
    return _filter(where)


def _filter(where: Any) -> Filter:
    if not isinstance(where, Mapping):
        raise Invalid(f'where takes a mapping such as {{"tier": 2}}, not a {type(where).__name__}')
    clauses = [_clause(key, wanted) for key, wanted in where.items()]
    return lambda metadata: all(clause(metadata) for clause in clauses)


def _clause(key: str, wanted: Any) -> Filter:
    if key in ("$and", "$or"):
        if not isinstance(wanted, list | tuple) or not wanted:
            raise Invalid(f"{key} takes a list of one or more filters")
        filters, combine = [_filter(inner) for inner in wanted], all if key == "$and" else any
        return lambda metadata: combine(inner(metadata) for inner in filters)
    if key.startswith("$"):
        raise Invalid(f"where has {key!r} in place of a field; only $and and $or may stand there")
    if not (isinstance(wanted, Mapping) and any(name.startswith("$") for name in wanted)):
        wanted = {"$eq": wanted}
    tests = [_test(key, name, operand) for name, operand in wanted.items()]
    path = key.split(".")

    def clause(metadata: Mapping[str, Any]) -> bool:
        value = metadata[key] if key in metadata else _follow(metadata, path)
        return all(test(value) for test in tests)

    return clause


def _test(field: str, name: str, operand: Any) -> _Test:
    match name:
        case "$eq" | "$ne":
            key = _key(operand)
            return lambda value: (_key(value) == key) == (name == "$eq")
        case "$in" | "$nin":
            if not isinstance(operand, list | tuple):
                raise Invalid(f"{name} on {field!r} takes a list")
            keys = set(map(_key, operand))
            return lambda value: (_key(value) in keys) == (name == "$in")
        case "$contains":
            key = _key(operand)
            return lambda value: isinstance(value, list | tuple) and key in map(_key, value)
        case "$exists":
            if not isinstance(operand, bool):
                raise Invalid(f"$exists on {field!r} takes true or false")
            return lambda value: (value is not _MISSING) == operand
        case _ if name in _ORDERINGS:
            if isinstance(operand, bool) or not isinstance(operand, int | float | str):
                raise Invalid(f"{name} on {field!r} takes a number or a string")
            compare = _ORDERINGS[name]
            kind = str if isinstance(operand, str) else (int, float)
            return lambda value: (
                isinstance(value, kind)
                and not isinstance(value, bool)
                and compare(*_comparable(value, operand))
            )
    raise Invalid(f"{name!r} on {field!r} is not an operator; there are {_OPERATORS}")


def _follow(value: Any, path: list[str]) -> Any:
    for step in path:
        if not isinstance(value, Mapping) or step not in value:
            return _MISSING
        value = value[step]
    return value


def _key(value: Any) -> Hashable:
    """The same for values that are equal as JSON has it: Python's own would take true for 1.

    Two ISO 8601 times that name their offsets are equal if they are the same instant.
    """
    if isinstance(value, list | tuple):
        return list, tuple(map(_key, value))
    if isinstance(value, Mapping):
        return dict, frozenset((name, _key(inner)) for name, inner in value.items())
    return isinstance(value, bool), *_comparable(value)


def _comparable(*values: Any) -> tuple[Any, ...]:
    """As instants if all are ISO 8601 times that name their offsets, and otherwise as they are."""
    if all(isinstance(one, str) and _ZONED_TIME.fullmatch(one) for one in values):
        with suppress(ValueError):
            return tuple(map(datetime.fromisoformat, values))
    return values
