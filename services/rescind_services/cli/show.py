"""`rescind show`."""

import json

import click
from msgspec import to_builtins

import rescind
from rescind_services.cli import output
from rescind_services.cli.invocation import Invocation, subcommand


@subcommand("show")
@click.argument("name", metavar="ID_OR_SESSION")
def show(invocation: Invocation, name: str) -> None:
    """Show a record in full, or a session with its turns."""
    space = invocation.space()
    try:
        record = space.get(name)
    except (rescind.NotFound, rescind.Invalid):
        _show_session(invocation, space, name)
    else:
        invocation.report(record, lambda: _print_record(record))


def _print_record(record: rescind.Record) -> None:
    fields = to_builtins(record)
    text = fields.pop("text")
    rows = [
        (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for name, value in fields.items()
        if name != "message" and value is not False and value not in (None, (), [], {})
    ]
    output.print_table(None, ("field", "value"), rows)
    output.say(f"\n{text}")


def _show_session(invocation: Invocation, space: rescind.Space, name: str) -> None:
    try:
        session = space.session(name)
    except rescind.NotFound:
        raise rescind.NotFound(
            f"space '{space.name}' has no record or session {name!r}; try `rescind search`"
        ) from None
    info, turns = session.info(), session.turns()
    state = "tainted" if info.tainted else "rebuilt" if info.rebuilt else "clean"
    title = f"Session {info.name} of agent {info.agent}: {state}"
    invocation.report(
        to_builtins(info) | {"turns": turns}, lambda: output.print_records(title, turns)
    )
