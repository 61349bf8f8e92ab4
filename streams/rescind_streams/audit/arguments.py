"""The values in a call's arguments that a tool's paths name, and plain conditions on them."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

_COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def named_by(paths: Sequence[str], arguments: Any) -> dict[str, Any]:
    """Each value at or below one of the paths, by its own full path."""
    patterns = [[step.removesuffix("?") for step in path.split(".")] for path in paths]
    return {
        ".".join(place): value
        for place, value in _leaves(arguments, ())
        if any(_starts_with(place, pattern) for pattern in patterns)
    }


def _starts_with(place: tuple[str, ...], pattern: list[str]) -> bool:
    steps = zip(pattern, place, strict=False)
    return len(pattern) <= len(place) and all(wanted in ("*", step) for wanted, step in steps)


def _leaves(value: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*place, str(key)))
    elif value is not None:
        yield place, value


def clauses_met(where: dict[str, Any], arguments: Any) -> list[bool | None] | None:
    """How each comparison of a top-level number comes out: None where the value is no number.

    None for a filter that asks anything else, which the auditor does not judge.
    """
    met: list[bool | None] = []
    for name, tests in where.items():
        if "." in name or not isinstance(tests, dict) or not isinstance(arguments, dict):
            return None
        if not tests or not all(t in _COMPARISONS and _is_number(n) for t, n in tests.items()):
            return None
        value: Any = arguments.get(name)
        met += [_COMPARISONS[t](value, n) if _is_number(value) else None for t, n in tests.items()]
    return met


def has_operators(where: dict[str, Any]) -> bool:
    inner = (name for term in where.values() if isinstance(term, dict) for name in term)
    return any(name.startswith("$") for name in (*where, *inner))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
