"""Prints which of the release's faults the machine finds, when it is run on the release."""

import json
import re

from tests.machine.runs import plan, play

#: Each fault, the verbs that are left in so that it is met soon, and the kind that shows it.
FAULTS = {
    "one key gives one owner another's record": (
        ["remember_the_usual"],
        "owner, .* `remember_the_usual` wrote",
    ),
    "a reused key does nothing": (["erase", "reused_keys"], "erased by a reused key"),
    "a tool's result outlives what the tool read": (
        ["act", "erase"],
        "erased by .* `act` wrote",
    ),
    "erasing a confirmed copy leaves the original": (
        ["revoke", "confirm", "erase"],
        "erased by its copy's id",
    ),
    "a coroutine that never ran is done": (["act_without_awaiting"], "a deed that never ran"),
    "compaction drops a late turn": (["compact"], "`compact` lost a turn"),
}


def is_found(verbs, kind):
    faults = (play(plan(seed, only=verbs)).fault for seed in range(30))
    return any(fault and re.match(kind, fault.kind) for fault in faults)


if __name__ == "__main__":
    print(json.dumps({name: is_found(*how) for name, how in FAULTS.items()}))
