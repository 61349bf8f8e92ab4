"""LangGraph's filters and namespace patterns, which differ in detail from the ledger's `where`."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from langgraph.store.base import MatchCondition

from rescind.store_items import Namespace
from rescind_schema.errors import Invalid

Test = Callable[[Any], bool]

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def compile_filter(wanted: Any) -> Test:
    """A missing field counts as None, and an object matches on the fields that the filter names."""
    if isinstance(wanted, Mapping):
        if any(str(name).startswith("$") for name in wanted):
            tests = [_comparison(name, operand) for name, operand in wanted.items()]
            return lambda value: all(test(value) for test in tests)
        fields = {name: compile_filter(inner) for name, inner in wanted.items()}
        return lambda value: (
            isinstance(value, dict) and all(test(value.get(n)) for n, test in fields.items())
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
    if (bound := _number(operand)) is None:
        raise Invalid(f"{name} takes a number, not {operand!r}")
    return lambda value: (number := _number(value)) is not None and _ORDERINGS[name](number, bound)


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
