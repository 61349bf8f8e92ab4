"""What a healing came to, gathered from its steps."""

from collections.abc import Iterator

from rescind_schema.api.healing import Case
from rescind_schema.api.records import Healing
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import MEMORIES, Clear, State
from rescind_streams.rules.context.sources import readable
from rescind_streams.rules.repair.report import gather, listed, served_instead
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables


def steps_of(tables: Tables, healing: int, *, reverse: bool = False) -> Iterator[rows.HealingStep]:
    numbers = tables.members(Index.STEPS, healing, reverse=reverse)
    return (tables.need(rows.HealingStep, number) for number in numbers)


def healed(
    tables: Tables, healing: rows.Healing, *, dry_run: bool, agent: str | None = None
) -> Healing:
    steps = list(steps_of(tables, healing.id))
    reasons = {
        tables.public(held.id): held.why
        for step in steps
        for held in step.held
        if (node := tables.node(held.id)).tainted
        and node.state is State.QUARANTINED
        and not node.erased
    }
    if healing.causes:
        reached = sorted({n for cause in healing.causes for n in gather(tables, cause)["sessions"]})
    else:
        reached = list(tables.members(Index.PENDING))
    still = (row for n in reached if (row := tables.find(rows.Session, n)) and row.tainted_by)
    untainted = (tables.need(rows.Session, n) for step in steps for n in step.sessions)
    cleared = sorted({n for step in steps for n in step.cleared})
    return Healing(
        id=None if dry_run else tables.public(healing.id),
        cleared=[tables.public(n) for n in cleared],
        rebuilt=[tables.public(n) for step in steps for n in step.rebuilt],
        held=list(reasons),
        reasons=reasons,
        sessions=[session_name(tables, row, agent) for row in untainted],
        tainted_sessions=[session_name(tables, row, agent) for row in still if not row.erased],
        dry_run=dry_run,
        served_instead=served_instead(tables, map(tables.node, cleared)),
        displaced=[tables.public(node.id) for node in _displaced(tables, healing, steps)],
    )


def _displaced(tables: Tables, healing: rows.Healing, steps: list[rows.HealingStep]) -> list[Node]:
    """What lost its slot to a record that came back, and what was declared to derive from that."""
    found = {number for step in steps for number in step.displaced}
    for cascade in (cascades := list(tables.members(Index.WITHIN, healing.id))):
        cascades += tables.members(Index.WITHIN, cascade)
        found.update(listed(tables, cascade, "reached"))
    return [node for node in map(tables.node, sorted(found)) if node.held and not node.live]


def session_name(tables: Tables, row: rows.Session, agent: str | None) -> str:
    """A session's name is content. An agent learns those of its own, and ids for the rest."""
    return (agent in (None, row.agent) and tables.body(row).name) or tables.public(row.id)


def cases(tables: Tables, step: rows.HealingStep) -> list[Case]:
    def texts(numbers: tuple[int, ...]) -> list[str]:
        return [readable(tables, tables.node(number)) for number in numbers]

    return [
        Case(
            id=tables.public(case.id),
            text=texts((case.id,))[0],
            clean=texts(case.clean),
            tainted=texts(case.tainted),
            hold=case.hold,
            needs_support=tables.need(rows.Healing, step.healing).clear is Clear.SUPPORTED
            and tables.node(case.id).kind in MEMORIES,
        )
        for case in step.to_judge
    ]
