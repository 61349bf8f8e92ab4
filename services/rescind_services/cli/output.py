"""Printing. Users' text stays text: it is never read as markup or as a terminal's controls."""

import json
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import click
from msgspec import to_builtins
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rescind_schema import messages
from rescind_schema.api.records import Record

_COLOURS = {
    "action_safe": "green",
    "committed": "green",
    "quarantined": "yellow",
    "revoked": "red",
    "superseded": "dim",
}
#: These reorder the text around them, so that a line can look like another.
_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
#: A pipe has no width of its own.
_PIPE_WIDTH = 160
_EXCERPT_CHARS = 240


def console(*, stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def printable(text: str, *, lines: bool = False) -> str:
    """Control characters, and what the terminal cannot encode, become visible escapes."""

    def shown(char: str) -> str:
        control = unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")
        if control or unicodedata.bidirectional(char) in _DIRECTION_CONTROLS:
            return char if lines and char in "\n\t" else char.encode("unicode_escape").decode()
        return char

    encoding = sys.stdout.encoding or "utf-8"
    safe = text if text.isprintable() else "".join(map(shown, text))
    return safe.encode(encoding, "backslashreplace").decode(encoding)


def excerpt(record: Record) -> str:
    text = "(erased)" if record.erased else " ".join(record.text.split())
    return text if len(text) <= _EXCERPT_CHARS else text[: _EXCERPT_CHARS - 3] + "..."


def call(action: Record) -> str:
    """A tool with all its arguments. Whoever approves a call has to see the whole of it."""
    return printable(f"{action.tool} {json.dumps(action.arguments, ensure_ascii=False)}")


def kind_of(record: Record) -> str:
    role = record.message and (record.message.get("role") or messages.role(record.message))
    return f"{record.kind}:{role}" if isinstance(role, str) else record.kind


def state_of(record: Record) -> Text:
    """An action's outcome says more than its state."""
    state = record.outcome if record.kind == "action" and record.outcome else record.state
    return Text(state, style=_COLOURS.get(record.state, ""))


def say(text: str = "", style: str = "") -> None:
    console().print(Text(printable(text, lines=True), style=style), soft_wrap=True)


def print_json(value: Any) -> None:
    """One line, in ASCII, so that it is safe in any terminal and any locale."""
    click.echo(json.dumps(to_builtins(value)))


def print_table(title: str | None, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """The first column is never cut, since it holds what the next command needs."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for place, column in enumerate(columns):
        table.add_column(column, no_wrap=place == 0, overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    if title:
        say(title, "bold")
    console().print(table)


def print_records(title: str | None, records: Iterable[Record]) -> None:
    rows = ((r.id, kind_of(r), state_of(r), r.session, excerpt(r)) for r in records)
    print_table(title, ("id", "kind", "state", "session", "text"), rows)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _cell(value: Any) -> Text:
    return (
        value if isinstance(value, Text) else Text(printable("" if value is None else str(value)))
    )
