"""What a revocation or an erasure came to, as its caller sees it."""

from rescind_schema.api import records
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import Cause
from rescind_streams.rules.answers import TakenBack
from rescind_streams.rules.lifecycle import TRANSCRIBED
from rescind_streams.rules.repair.healing import report
from rescind_streams.rules.repair.report import gather
from rescind_streams.state.tables import Tables

_SEEN = "{:,} of these only saw what was {}, and may not have used it. "


def repair(
    tables: Tables, answer: Answer, *, dry_run: bool, agent: str | None = None
) -> records.Repair:
    number, grants = TakenBack.of(answer)
    cascade = tables.need(rows.Cascade, number) if number else None
    found, healing = gather(tables, number), report.that_followed(tables, number)
    correction = cascade.correction if cascade else 0
    found |= _only_exposed(tables, cascade.roots if cascade else (), found["reached"])
    sessions = [tables.need(rows.Session, n) for n in found["sessions"]]

    def ids(name: str) -> list[str]:
        standing = (n for n in found[name] if not healing or tables.node(n).tainted)
        return [tables.public(n) for n in standing]

    exposed = ids("exposed")
    restored = (n for n in found["restored"] if not healing or tables.node(n).live)
    return records.Repair(
        id=tables.public(number) if number and not dry_run else None,
        revoked=[*ids("revoked"), *map(tables.public, grants)],
        quarantined=ids("quarantined"),
        restored=[tables.public(n) for n in restored if n != correction],
        compensations=ids("compensations"),
        irreversible=ids("irreversible"),
        sessions=[
            report.session_name(tables, s, agent) for s in sessions if s.tainted_by or not healing
        ],
        dry_run=dry_run,
        exposed=tuple(exposed),
        advice=_advice(cascade, len(exposed), dry_run)
        if cascade and exposed and not healing
        else None,
        healing=report.healed(tables, healing, dry_run=dry_run, agent=agent) if healing else None,
        correction=tables.public(correction) if correction and not dry_run else None,
        echoing=tuple(ids("echoing")),
    )


def receipt(tables: Tables, answer: Answer, *, dry_run: bool) -> records.Receipt:
    number = TakenBack.of(answer).cascade
    if healing := report.that_followed(tables, number):
        number = next(report.steps_of(tables, healing.id, reverse=True)).erasure
    found, done = gather(tables, number), repair(tables, answer, dry_run=dry_run)
    kept = [tables.public(n) for n in found["reached"] if not tables.node(n).erased]
    remains = ["The kept records still hold their content, out of agents' reach."] if kept else []
    if done.healing and done.healing.cleared:
        remains.append(
            f"A healing spared {len(done.healing.cleared):,} records that came after these. A "
            "paraphrase can pass its check; erase again with heal='off' to destroy them too."
        )
    nodes = [tables.node(n) for n in found["erased"] if tables.find(Node, n)]
    if tagged := [tables.public(node.id) for node in nodes if node.deed_tag]:
        remains.append(
            f"A keyed hash of the tool and arguments of {', '.join(tagged)} stays in the log, so "
            "that the gate refuses a repeat until the action is acknowledged."
        )
    return records.Receipt(
        erased=[tables.public(node.id) for node in nodes],
        also_erased=[tables.public(n) for n in found["erased"] if not tables.find(Node, n)],
        kept=kept,
        remains=remains,
        repair=done,
        dry_run=dry_run,
    )


def _only_exposed(
    tables: Tables, roots: tuple[int, ...], reached: list[int]
) -> dict[str, list[int]]:
    """The memories and observations to which no path of parents leads from the roots."""
    derived, exposed = set(roots), []
    for node in map(tables.node, reached):
        if node.id in derived or node.origin in derived or not derived.isdisjoint(node.parents):
            derived.add(node.id)
        elif node.kind not in TRANSCRIBED:
            exposed.append(node)
    return {
        "exposed": [node.id for node in exposed],
        "echoing": [node.id for node in exposed if not derived.isdisjoint(node.echoes)],
    }


def _advice(cascade: rows.Cascade, count: int, dry_run: bool) -> str:
    if cascade.cause is not Cause.ERASED:
        return (
            _SEEN.format(count, "taken back") + "Heal the repair to give back those that did not."
        )
    how = (
        "Erase with heal='supported' to spare" if dry_run else "heal='supported' would have spared"
    )
    return _SEEN.format(count, "erased") + f"{how} those that did not."
