"""Options that several subcommands take, and the reading of their values."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import click

from rescind_schema.errors import Invalid
from rescind_schema.stored.scope import Context, ContextValue
from rescind_schema.stored.vocabulary import Clear

#: The levels of a healing, from the strictest.
LEVELS = [level.value for level in Clear]
_INT64_DIGITS = 19

note = click.option("--note", help="Why. It is stored encrypted, and erased with the records.")
by = click.option("--by", help="Who decided.")
dry_run = click.option("--dry-run", is_flag=True, help="Show what it would do, and change nothing.")
model = click.option("--model", help="With --rebuild: the model's name or folder.")
endpoint = click.option(
    "--endpoint", metavar="URL", help="With --rebuild: the API that serves the model."
)


def instant(text: str) -> datetime:
    """The type of an option that takes a time."""
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        parsed = None
    if parsed is None or parsed.tzinfo is None:
        raise click.BadParameter("give a time with its zone, such as 2026-03-01T14:00Z")
    return parsed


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
