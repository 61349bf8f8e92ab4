"""How long each kind of fault held things up, from the history alone."""

from collections import defaultdict
from itertools import pairwise
from statistics import median
from typing import Any

from benchmarks.chaos.history import Fault, History


def stall(history: History, fault: Fault) -> float:
    """The longest that any space went without acknowledging a write, while the fault lasted."""
    times: dict[str, list[float]] = defaultdict(lambda: [fault.start])
    for op in history.new_writes():
        if fault.start < op.end <= fault.healed:
            times[op.space].append(op.end)
    return max(b - a for each in times.values() for a, b in pairwise(sorted(each)))


def delivery_delay(history: History, fault: Fault) -> float:
    """The longest that a revocation acknowledged during the fault took to reach a subscriber."""
    delivered = {each.id: each.time for each in reversed(history.deliveries)}
    acknowledged = {
        op.ids[0]: op.end
        for op in reversed(history.operations)
        if op.kind in ("revoke", "erase") and op.ids and op.ids[0] in delivered
    }
    during = (r for r, when in acknowledged.items() if fault.start <= when <= fault.healed)
    return max([0.0, *(delivered[repair] - acknowledged[repair] for repair in during)])


def summary(history: History) -> list[dict[str, Any]]:
    kinds: dict[tuple[str, str], list[Fault]] = defaultdict(list)
    for fault in history.faults:
        kinds[fault.target, fault.way].append(fault)
    return [
        {
            "target": target,
            "way": way,
            "faults": len(faults),
            "away": _spread([fault.lifted - fault.start for fault in faults]),
            "write_stall": _spread([stall(history, fault) for fault in faults]),
            "delivery_delay": _spread([delivery_delay(history, fault) for fault in faults]),
        }
        for (target, way), faults in sorted(kinds.items())
    ]


def _spread(seconds: list[float]) -> dict[str, float]:
    return {"median": round(median(seconds), 1), "worst": round(max(seconds), 1)}
