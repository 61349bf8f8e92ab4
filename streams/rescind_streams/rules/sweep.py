"""One round of upkeep."""

from rescind_schema.api import commands
from rescind_schema.stored.rows import Answer
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.records import commit
from rescind_streams.rules.repair import cascade, retention
from rescind_streams.rules.repair.healing import steps
from rescind_streams.state.tables import Tables


def sweep(draft: Draft, actor: Actor, command: commands.Sweep) -> Answer:
    commit.abort_lapsed(draft)
    retention.erase_aged(draft)
    advance_repairs(draft)
    return Answer()


def advance_repairs(draft: Draft) -> None:
    """One step of the open cascades or, once they have ended, of a healing."""
    if draft.open_cascade():
        cascade.advance(draft)
    elif healing := steps.due(draft):
        steps.advance(draft, healing, steps.Answers(gone=True))


def has_upkeep(tables: Tables) -> bool:
    return bool(tables.open_cascade() or steps.due(tables)) or is_overdue(tables)


def is_overdue(tables: Tables) -> bool:
    """Whether a lease has run out or a record is past its age."""
    return bool(commit.lapsed(tables)) or retention.is_due(tables)


def more_upkeep(tables: Tables, command: commands.Sweep, decided: Decided) -> bool:
    return has_upkeep(tables)
