"""LangGraph's filters and namespace patterns, which differ in detail from the ledger's `where`."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import asdict, is_dataclass
from datetime import date, time
from enum import Enum
from typing import Any
from uuid import UUID

from langgraph.store.base import MatchCondition

from rescind._adapters.store_items import Namespace
from rescind_schema import limits
from rescind_schema.errors import Invalid

Test = Callable[[Any], bool]

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def as_json(value: Any, depth: int = 0) -> Any:
    """A value as LangGraph's SQL stores give it back: a UUID or a time as text, and so on."""
    if depth > limits.JSON_DEPTH:
        return value
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {name: as_json(inner, depth + 1) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(inner, depth + 1) for inner in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Enum):
        return as_json(value.value, depth + 1)
    return str(value) if isinstance(value, UUID) else value


def compile_filter(wanted: Any) -> Test:
    """A missing field counts as None, and an object matches on the fields that the filter names."""
    if isinstance(wanted, Mapping):
        if any(str(name).startswith("$") for name in wanted):
            tests = [_comparison(name, operand) for name, operand in wanted.items()]
            return lambda value: all(test(value) for test in tests)
        fields = {name: compile_filter(inner) for name, inner in wanted.items()}
        return lambda value: (
            isinstance(value, dict) and all(test(_field(value, n)) for n, test in fields.items())
        )
    if isinstance(wanted, list | tuple):
        places = [compile_filter(inner) for inner in wanted]
        return lambda value: (
            isinstance(value, list)
            and len(value) == len(places)
            and all(test(inner) for test, inner in zip(places, value, strict=True))
        )
    return lambda value: bool(value == wanted)


def _comparison(name: str, operand: Any) -> Test:
    if name in _EQUALITIES:
        return lambda value: bool(_EQUALITIES[name](value, operand))
    if name not in _ORDERINGS:
        known = ", ".join([*_EQUALITIES, *_ORDERINGS])
        raise Invalid(f"{name!r} is not an operator of a store's filter; there are {known}")
    compare = _ORDERINGS[name]
    if (bound := _number(operand)) is not None:
        return lambda value: (number := _number(value)) is not None and compare(number, bound)
    if isinstance(operand, str):
        return lambda value: isinstance(value, str) and compare(value, operand)
    raise Invalid(f"{name} takes a number, a text or a time, not {operand!r}")


def _field(value: Any, name: str) -> Any:
    """The field of that name, or else the one that its periods lead to."""
    if name in value:
        return value[name]
    for step in name.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def fits(namespace: Namespace, condition: MatchCondition) -> bool:
    size = len(condition.path)
    if size > len(namespace):
        return False
    start = 0 if condition.match_type == "prefix" else len(namespace) - size
    labels = namespace[start : start + size]
    return all(wanted in ("*", label) for wanted, label in zip(condition.path, labels, strict=True))
