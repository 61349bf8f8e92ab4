"""Options that several subcommands take."""

from datetime import datetime

import click

from rescind_schema.stored.vocabulary import Clear

#: The levels of a healing, from the strictest.
LEVELS = [level.value for level in Clear]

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
