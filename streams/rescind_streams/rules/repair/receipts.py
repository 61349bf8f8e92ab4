"""What a revocation or an erasure came to, as its caller sees it."""

from rescind_schema.api import records
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import Cause
from rescind_schema.values import instant
from rescind_streams.rules.answers import TakenBack
from rescind_streams.rules.repair import old_formats
from rescind_streams.rules.repair.healing.report import session_name
from rescind_streams.rules.repair.report import gather, served_instead
from rescind_streams.state.tables import Tables


def repair(
    tables: Tables, answer: Answer, *, dry_run: bool, agent: str | None = None
) -> records.Repair:
    number, grants = TakenBack.of(answer)
    cascade = tables.need(rows.Cascade, number) if number else None
    found = gather(tables, number)
    reached = [node for node in map(tables.node, found["reached"]) if not node.is_transcribed]
    found |= _only_exposed(tables, cascade.roots if cascade else (), found["reached"])
    unproven = set(found["in_doubt" if cascade and cascade.clear else "exposed"])
    sessions = [
        session_name(tables, tables.need(rows.Session, n), agent) for n in found["sessions"]
    ]
    correction = cascade.correction if cascade else 0

    def ids(name: str) -> list[str]:
        return [tables.public(n) for n in found[name]]

    name, healing = tables.public(number) if number and not dry_run else None, None
    if cascade and cascade.clear:
        reasons = {tables.public(node.id): node.hold for node in reached if node.hold}
        healing = records.Healing(
            id=name,
            cleared=ids("spared"),
            held=[each for each in ids("quarantined") if each in reasons],
            reasons=reasons,
            tainted_sessions=sessions,
            dry_run=dry_run,
        )
    return records.Repair(
        id=name,
        revoked=[*ids("revoked"), *map(tables.public, grants)],
        quarantined=ids("quarantined"),
        restored=[tables.public(n) for n in found["restored"] if n != correction],
        compensations=ids("compensations"),
        irreversible=ids("irreversible"),
        sessions=sessions,
        dry_run=dry_run,
        exposed=tuple(ids("exposed")),
        advice=_advice(cascade, len(unproven)) if cascade and unproven else None,
        healing=healing,
        correction=tables.public(correction) if correction and not dry_run else None,
        echoing=tuple(ids("echoing")),
        used=[tables.public(node.id) for node in reached if node.id not in unproven],
        in_doubt=ids("in_doubt"),
        served_instead=served_instead(tables, reached) if agent is None else {},
        tainted=[tables.public(n) for n in found["reached"] if tables.node(n).is_transcribed],
    )


def receipt(tables: Tables, answer: Answer, *, dry_run: bool) -> records.Receipt:
    number = old_formats.erasure_of(tables, TakenBack.of(answer).cascade)
    found, done = gather(tables, number), repair(tables, answer, dry_run=dry_run)
    erasure = tables.need(rows.Cascade, number) if number else None
    keep = set(erasure.keep if erasure else ())
    kept = [tables.public(n) for n in found["reached"] if n in keep and not tables.node(n).erased]
    remains = ["The kept records still hold their content, out of agents' reach."] if kept else []
    if done.in_doubt:
        remains.append(
            f"{len(done.in_doubt):,} records in doubt are withheld and still hold their content, "
            "as do the turns that saw them. They wait until you release or erase them."
        )
    if found["spared"]:
        remains.append(
            f"{len(found['spared']):,} records that only saw these were spared. A paraphrase can "
            "pass that check; erase again with heal='off' to destroy them too."
        )
    nodes = [tables.node(n) for n in found["erased"] if tables.find(Node, n)]
    if tagged := [tables.public(node.id) for node in nodes if node.deed_tag]:
        remains.append(
            f"A keyed hash of the tool and arguments of {', '.join(tagged)} stays in the log, so "
            "that the gate refuses a repeat until the action is acknowledged."
        )
    if any(node.wording for node in nodes):
        remains.append(
            "Keyed hashes of the passages' words and of their documents' names stay in the log, so "
            "that no sync stores them again. The source's own files still have the text."
        )
    return records.Receipt(
        erased=[tables.public(node.id) for node in nodes],
        also_erased=[tables.public(n) for n in found["erased"] if not tables.find(Node, n)],
        kept=kept,
        remains=remains,
        repair=done,
        dry_run=dry_run,
        in_doubt=done.in_doubt,
        id=done.id,
        time=instant(erasure.time) if erasure and not dry_run else None,
        reference=erasure.reference if erasure else None,
    )


def _only_exposed(
    tables: Tables, roots: tuple[int, ...], reached: list[int]
) -> dict[str, list[int]]:
    """The memories and observations to which no path of parents leads from the roots."""
    derived, exposed = set(roots), []
    for node in map(tables.node, reached):
        if node.id in derived or node.origin in derived or not derived.isdisjoint(node.parents):
            derived.add(node.id)
        elif not node.is_transcribed:
            exposed.append(node)
    return {
        "exposed": [node.id for node in exposed],
        "echoing": [node.id for node in exposed if not derived.isdisjoint(node.echoes)],
    }


def _advice(cascade: rows.Cascade, count: int) -> str | None:
    erases = cascade.cause is Cause.ERASED
    if cascade.blameless or cascade.spares:
        return None
    if cascade.clear and erases:
        how = "Keep them with release(receipt), or destroy them with erase(in_doubt=receipt)."
    elif cascade.clear:
        how = "Give them back with release(repair), or heal the repair with a judge."
    elif erases:
        how = "Without heal='off', an erasure spares those that did not."
    else:
        how = "Heal the repair to give back those that did not."
    what = "erased" if erases else "taken back"
    return f"{count:,} of these only saw what was {what}, and may not have used it. {how}"
