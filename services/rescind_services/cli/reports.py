"""What a revocation or a healing came to, for people."""

from collections.abc import Container, Sequence

import rescind
from rescind_services.cli import output

#: A repair can reach a million records. `--json` has them all.
ROWS_SHOWN = 20

_DRY_RUN = "Dry run: nothing was changed. This is what would happen.\n"


def print_repair(space: rescind.Space, repair: rescind.Repair) -> None:
    if repair.dry_run:
        output.say(_DRY_RUN, "bold")
    doubtful = set(repair.in_doubt)
    headings = {
        "Revoked": repair.revoked,
        "Corrected to": [repair.correction] if repair.correction else [],
        "Quarantined": [each for each in repair.quarantined if each not in doubtful],
        "In doubt, and withheld": repair.in_doubt,
        "Restored": repair.restored,
        "Compensation owed": repair.compensations,
        "Irreversible, already in the outside world": repair.irreversible,
    }
    grants = {grant.id: grant for grant in space.grants()}
    for heading, ids in headings.items():
        print_reached(space, heading, ids, grants)
    for grant in filter(None, map(grants.get, repair.revoked)):
        output.say(f"Grant {grant.id} for {grant.tool} is revoked.")
    print_names("Slots left empty by", [k for k, now in repair.served_instead.items() if not now])
    print_names("Tainted sessions", repair.sessions)
    if not repair.sessions and not any(headings.values()):
        output.say("Nothing to repair: nothing matches, or it was taken back before.")
    if repair.id:
        output.say(f"Repair: {repair.id}", "bold")
    name = repair.id or "REPAIR"
    print_spared(repair)
    if repair.in_doubt:
        output.say(f"`rescind release {name}` gives back what is in doubt.")
    elif repair.exposed and not repair.healing:
        exposed = output.count(len(repair.exposed), "record")
        output.say(f"Only exposed: {exposed}. `rescind heal {name}` gives back the innocent ones.")


def print_spared(repair: rescind.Repair) -> None:
    if repair.healing and repair.healing.cleared:
        spared = output.count(len(repair.healing.cleared), "record")
        verb = "Would spare" if repair.dry_run else "Spared"
        output.say(f"{verb} {spared} that saw it and did not use it.")


def print_healing(space: rescind.Space, healing: rescind.Healing) -> None:
    if healing.repair:
        print_repair(space, healing.repair)
    elif healing.dry_run:
        output.say(_DRY_RUN, "bold")
    back = [each for each in healing.cleared if each not in healing.served_instead]
    print_reached(space, "Cleared", back)
    print_reached(space, "Cleared, and still not served", list(healing.served_instead))
    holders = {each: None for now in healing.served_instead.values() for each in now}
    print_reached(space, "Served in their place", list(holders))
    print_reached(space, "No longer served", healing.displaced)
    print_reached(space, "Rebuilt", healing.rebuilt)
    if healing.held:
        held = map(space.get, healing.held[:ROWS_SHOWN])
        rows = ((r.id, r.kind, healing.reasons[r.id], r.session, output.excerpt(r)) for r in held)
        columns = ("id", "kind", "why", "session", "text")
        output.print_table(f"Held in quarantine ({len(healing.held):,})", columns, rows)
        _end_table(len(healing.held))
    print_names("Sessions that are clean again", healing.sessions)
    print_names("Sessions that need a rebuild", healing.tainted_sessions)
    if not (healing.cleared or healing.rebuilt or healing.sessions):
        output.say("Nothing to give back.")


def print_reached(
    space: rescind.Space, heading: str, ids: Sequence[str], grants: Container[str] = ()
) -> None:
    """The first of these records. Grants are counted, but have no row."""
    if shown := [space.get(each) for each in ids[:ROWS_SHOWN] if each not in grants]:
        output.print_records(f"{heading} ({len(ids):,})", shown)
        _end_table(len(ids))


def print_names(heading: str, names: Sequence[str]) -> None:
    if names:
        output.say(f"{heading} ({len(names):,})", "bold")
        output.say(output.printable(", ".join(names[:ROWS_SHOWN])))
        _end_table(len(names))


def _end_table(total: int) -> None:
    if total > ROWS_SHOWN:
        output.say(f"... and {total - ROWS_SHOWN:,} more")
    output.say()
