"""Contexts and scopes from `KEY=VALUE` options. A shell has only text, and a context has types."""

from collections.abc import Iterable, Iterator

from rescind_schema.errors import Invalid
from rescind_schema.stored.scope import Context, ContextValue

_INT64_DIGITS = 19


def as_context(given: Iterable[str]) -> Context:
    """A key has one value, so `tier=2` is the number, and `tier="2"` the string."""
    return {key: readings[-1] for key, readings in _read(given)}


def as_choices(given: Iterable[str]) -> dict[str, list[ContextValue]]:
    """A key has many values, so `tier=2` stands for the number as well as the string."""
    values: dict[str, list[ContextValue]] = {}
    for key, readings in _read(given):
        values.setdefault(key, []).extend(readings)
    return values


def _read(given: Iterable[str]) -> Iterator[tuple[str, list[ContextValue]]]:
    for pair in given:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise Invalid(f"expected KEY=VALUE, not {pair!r}")
        yield key, _readings(value)


def _readings(text: str) -> list[ContextValue]:
    if len(text) > 1 and text[0] == text[-1] == '"':
        return [text[1:-1]]
    if text in ("true", "false"):
        return [text, text == "true"]
    # "007" is a name: as a number it would be spelt otherwise.
    numeral = text.removeprefix("-").isdecimal() and len(text) < _INT64_DIGITS
    return [text, int(text)] if numeral and str(int(text)) == text else [text]
