"""Filters on a call's arguments. Unlike a search, the gate has to know when one cannot tell."""

from collections.abc import Mapping
from typing import Any

from rescind_streams.rules.text.where import compile_where

_JOINS = ("$and", "$or")


def is_filter(terms: Mapping[str, Any]) -> bool:
    """Whether some terms use an operator, and so are more than the arguments of one call."""
    inner = (name for term in terms.values() if isinstance(term, Mapping) for name in term)
    return any(name.startswith("$") for name in (*terms, *inner))


def meets(where: Mapping[str, Any], arguments: Mapping[str, Any]) -> bool | None:
    """None if the answer turns on a value that is absent or of another type, as "900" is to 500."""
    return _all([_clause(key, wanted, arguments) for key, wanted in where.items()])


def _clause(key: str, wanted: Any, arguments: Mapping[str, Any]) -> bool | None:
    if key in _JOINS:
        answers = [meets(inner, arguments) for inner in wanted]
        return _all(answers) if key == "$and" else _any(answers)
    operators = wanted if isinstance(wanted, Mapping) and is_filter(wanted) else {"$eq": wanted}
    value = arguments[key] if key in arguments else _follow(arguments, key)
    if not all(_compares(value, name, operand) for name, operand in operators.items()):
        return None
    return compile_where({key: wanted})(arguments)


def _all(answers: list[bool | None]) -> bool | None:
    return False if False in answers else None if None in answers else True


def _any(answers: list[bool | None]) -> bool | None:
    return True if True in answers else None if None in answers else False


def _follow(value: Any, path: str) -> Any:
    for step in path.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def _compares(value: Any, operator: str, operand: Any) -> bool:
    if operator == "$exists":
        return True
    if operator == "$contains":
        return _type(value) is list
    operands = operand if operator in ("$in", "$nin") else [operand]
    return not operands or _type(value) in map(_type, operands)


def _type(value: Any) -> type:
    return {int: float, tuple: list}.get(type(value), type(value))
