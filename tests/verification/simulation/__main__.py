"""`python -m tests.verification.simulation FIRST_SEED LAST_SEED`"""

import sys
from collections import Counter

from tests.verification.simulation.world import World

STEPS = 200

first, last = map(int, sys.argv[1:])
totals = Counter()
for seed in range(first, last + 1):
    try:
        world = World(seed).run(STEPS)
        totals += world.faults + Counter(events=world.judge().events)
    except BaseException:
        print(f"seed {seed} failed", file=sys.stderr)
        raise
print(f"{last - first + 1} seeds passed:", ", ".join(f"{n:,} {k}" for k, n in totals.items()))
