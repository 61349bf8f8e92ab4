"""`rescind search`, `lineage` and `events`."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import Literal

import click
from rich.text import Text

import rescind
from rescind_schema.api.records import Edge, Event
from rescind_services.cli import output
from rescind_services.cli.invocation import Invocation, subcommand

#: Past this depth a tree shows depths as numbers, or a long chain would leave the screen.
_MOST_INDENT = 16


@subcommand("search")
@click.argument("words", nargs=-1, required=True)
@click.option("--limit", default=10, show_default=True, help="How many results.")
@click.option("--owner", help="Only this owner's records and unowned ones.")
@click.option("--kind", "kinds", multiple=True, help="Only this kind. May be repeated.")
@click.option("--all", "any_state", is_flag=True, help="Also what is revoked or quarantined.")
def search(
    invocation: Invocation,
    words: tuple[str, ...],
    limit: int,
    owner: str | None,
    kinds: tuple[str, ...],
    any_state: bool,
) -> None:
    """Find memories, observations and turns."""
    found = invocation.space().search(
        " ".join(words), limit=limit, owner=owner, kinds=kinds or None, any_state=any_state
    )
    invocation.report(
        found, lambda: output.print_records(None, found) if found else output.say("Nothing found.")
    )


@subcommand("lineage")
@click.argument("record")
@click.option("--up", "direction", flag_value="up", help="What it came from.")
@click.option("--down", "direction", flag_value="down", help="What came from it.")
@click.option("--depth", type=click.IntRange(min=1), help="Follow at most this many edges.")
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    default=1000,
    show_default=True,
    help="The most edges to show in each direction.",
)
def lineage(
    invocation: Invocation,
    record: str,
    direction: Literal["up", "down"] | None,
    depth: int | None,
    limit: int,
) -> None:
    """Draw what a record came from and what came from it, as trees."""
    space = invocation.space()
    root = space.get(record)
    directions: list[Literal["up", "down"]] = [direction] if direction else ["up", "down"]
    found = {way: space.lineage(root, way, depth=depth, limit=limit + 1) for way in directions}
    if cut := [way for way, edges in found.items() if len(edges) > limit]:
        click.echo(f"Cut at {limit:,} edges ({', '.join(cut)}); raise --limit for more.", err=True)

    def draw() -> None:
        for way, edges in found.items():
            output.say("Came from" if way == "up" else "Led to", "bold")
            _print_tree(space, root.id, edges[:limit], up=way == "up")

    invocation.report([edge for edges in found.values() for edge in edges[:limit]], draw)


def _print_tree(space: rescind.Space, root: str, edges: list[Edge], *, up: bool) -> None:
    branches = defaultdict(list)
    for edge in edges:
        near, far = (edge.child, edge.parent) if up else (edge.parent, edge.child)
        branches[near].append((far, edge.kind))
    console = output.console()
    tee, elbow, bar = ("|-", "`-", "| ") if console.options.ascii_only else ("├─", "└─", "│ ")
    drawn: set[str] = set()
    stack = [(root, "", "", "", 1)]
    while stack:
        record_id, kind, lead, indent, depth = stack.pop()
        line = Text.assemble((lead, "dim"), (f"{kind} " if kind else "", "cyan"), record_id, " ")
        if record_id in drawn:
            console.print(line.append("(above)", "dim"), no_wrap=True)
            continue
        drawn.add(record_id)
        record = space.get(record_id)
        line.append(output.printable(output.kind_of(record)) + " ").append(output.state_of(record))
        console.print(
            line.append("  " + output.printable(output.excerpt(record))),
            no_wrap=True,
            overflow="crop",
        )
        for place, (far, edge_kind) in enumerate(reversed(branches[record_id])):
            joint, below = (tee, bar) if place else (elbow, "  ")
            if depth > _MOST_INDENT:
                joint, below = f"[{depth}] ", ""
            stack.append((far, edge_kind, indent + joint, indent + below, depth + 1))


@subcommand("events")
@click.option("--after", default=0, help="Start after this entry.")
@click.option("--follow", is_flag=True, help="Wait for more, until Ctrl-C.")
def events(invocation: Invocation, after: int, follow: bool) -> None:
    """Print the log, which holds no content. With --json, one object a line."""
    with suppress(KeyboardInterrupt):
        for event in invocation.space().events(after, follow=follow):
            if invocation.json:
                output.print_json(event)
            else:
                click.echo(output.printable(_line(event)))


def _line(event: Event) -> str:
    details = " ".join(
        f"{name}={value if isinstance(value, str) else json.dumps(value)}"
        for name, value in event.data.items()
        if value
    )
    place = f"{event.seq}.{event.index}"
    return f"{place:<9} {event.time:%Y-%m-%d %H:%M:%S}Z  {event.type:<19} {details}"
