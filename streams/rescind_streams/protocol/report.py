"""What a cascade came to, gathered from its steps."""

from rescind_schema import events, limits, rows
from rescind_streams.protocol.draft import Draft
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

LISTS = ("revoked", "quarantined", "restored", "sessions", "compensations", "irreversible")


def gather(tables: Tables, cascade: int) -> dict[str, list[int]]:
    """The ids under each of a step's headings, in log order."""
    found: dict[str, set[int]] = {name: set() for name in (*LISTS, "erased", "reached")}
    cascades = [cascade]
    for number in cascades:
        cascades += tables.members(Index.WITHIN, number)
        for step in tables.members(Index.STEPS, number):
            row = tables.need(rows.Step, step)
            for name in found if number == cascade else ("restored",):
                found[name].update(getattr(row, name))
    found["quarantined"] -= found["revoked"]
    return {name: sorted(numbers) for name, numbers in found.items()}


def announce(draft: Draft, cascade: rows.Cascade) -> None:
    found = gather(draft, cascade.id)
    whole = [cascade.roots, *(found[name] for name in LISTS)]
    roots, *lists = (tuple(numbers[: limits.NOTICE_IDS]) for numbers in whole)
    truncated = any(len(numbers) > limits.NOTICE_IDS for numbers in whole)
    named = dict(zip(LISTS, lists, strict=True))
    draft.emit(events.Repaired(cascade.id, cascade.cause, roots, truncated=truncated, **named))
