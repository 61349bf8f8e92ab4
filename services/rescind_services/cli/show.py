"""`rescind show`."""

import json
from typing import Any

import click
from msgspec import to_builtins

import rescind
from rescind_schema.api.accounts import Explanation
from rescind_services.cli import output
from rescind_services.cli.invocation import Invocation, subcommand

_CONTENT = ("subject", "attribute", "value", "metadata", "result")
_SAID_ELSEWHERE = ("counted_all", "grounds")


@subcommand("show")
@click.argument("name", metavar="ID_OR_SESSION")
def show(invocation: Invocation, name: str) -> None:
    """Show a record on its six axes, why an action was taken, or a session with its turns."""
    space = invocation.space()
    try:
        account = space.explain(name)
    except (rescind.NotFound, rescind.Invalid):
        _show_session(invocation, space, name)
    else:
        fields = to_builtins(account)
        invocation.report(fields.pop("record") | fields, lambda: _print_record(space, account))


def _print_record(space: rescind.Space, account: Explanation) -> None:
    record = account.record
    output.say(f"{record.id}  {output.kind_of(record)}", "bold")
    output.say("(erased)" if record.erased else record.text)
    output.say()
    content = {name: getattr(record, name) for name in _CONTENT}
    rows = [
        ("" if place else axis, name.replace("_", " "), _plain(value))
        for axis, facts in {"content": content, **account.axes}.items()
        for place, (name, value) in enumerate(_worth_saying(facts))
    ]
    output.print_table(None, ("axis", "", ""), rows)
    if account.notes:
        output.say()
        notes = ((note.id, note.by, note.text) for note in account.notes)
        output.print_table("Notes", ("id", "by", "text"), notes)
    if record.kind == "action":
        if record.grounds:
            output.say()
            print_grounds(space, record)
        _print_why(account)


def print_grounds(space: rescind.Space, action: rescind.Record) -> None:
    """Where each grounded value of a call came from."""

    def row(path: str, ground: str | None) -> tuple[str, ...]:
        if ground is None:
            return path, "NONE", "", "", "no trusted source gave this value"
        record = space.get(ground)
        return path, ground, output.kind_of(record), record.source, output.excerpt(record)

    if action.grounds:
        rows = (row(*each) for each in action.grounds.items())
        output.print_table(None, ("argument", "ground", "kind", "source", "text"), rows)


def _print_why(account: Explanation) -> None:
    output.say()
    then = {True: "believed", False: "not believed", None: ""}
    rows = (
        (r.id, g.role, output.kind_of(r), then[g.held_then], output.state_of(r), output.excerpt(r))
        for g in account.why
        if (r := g.record)
    )
    title = "Why: what its agent had been given at that moment"
    output.print_table(title, ("id", "as", "kind", "then", "now", "text"), rows)
    if account.why_truncated:
        output.say("... and earlier ones; `rescind lineage --up` has them.")
    if grant := account.grant:
        output.say(output.printable(f"Allowed by grant {grant.id} from {grant.by or '(erased)'}."))


def _worth_saying(facts: dict[str, Any]) -> list[tuple[str, Any]]:
    said = {k: v for k, v in facts.items() if k not in _SAID_ELSEWHERE and not _is_unset(k, v)}
    if facts.get("counted_all") is False:
        said["descendants"] = f"over {said['descendants']:,}"
    return list(said.items()) or [("none", "")]


def _is_unset(name: str, value: Any) -> bool:
    if name in ("value", "result"):  # Here false or an empty list is what somebody said.
        return value is None
    return value is False or value in (None, (), [], {})


def _plain(value: Any) -> str:
    if value and isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return ", ".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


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
