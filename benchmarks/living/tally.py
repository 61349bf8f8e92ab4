"""What a revocation leaves in service, of memories whose sort is known."""

from collections import Counter


def tally(space, roots: list, written: dict, healing: dict | None = None) -> dict[str, Counter]:
    """Of each sort: how many were written, are still served, and would be destroyed as used."""
    repair = space.revoke(roots)
    if healing is not None:
        space.heal(repair, **healing)
    served = {record.id for record in space.agent("assistant").records()}
    counted = {"written": None, "served": served, "used": set(repair.used)}
    return {
        name: Counter(
            {s: sum(among is None or i in among for i in ids) for s, ids in written.items()}
        )
        for name, among in counted.items()
    }
