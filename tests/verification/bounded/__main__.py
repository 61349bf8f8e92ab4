"""`make verify`: explore each world to its end, or only those that are named."""

import gc
import sys
import time

from tests.verification.bounded import teams
from tests.verification.bounded.oracle import Broken
from tests.verification.bounded.search import Search
from tests.verification.bounded.worlds import WORLDS


def main(names):
    if unknown := set(names) - {"teams", *(world.name for world in WORLDS)}:
        return f"no world {unknown.pop()!r}; there are: teams, {', '.join(w.name for w in WORLDS)}"
    if not names or "teams" in names:
        print(f"teams: {teams.explore(5):,} histories of up to 5 moves", flush=True)
    # The search makes no cycles, and the collector would walk millions of live objects for nothing.
    gc.disable()
    search = Search(lambda search: print(f"  ... {len(search.states):,}", flush=True))
    broken = 0
    for world in WORLDS:
        if names and world.name not in names:
            continue
        before, started = len(search.states), time.process_time()
        try:
            search.explore(world)
        except Broken as error:
            broken += 1
            print(f"{world.name}: {error}, after", *error.__notes__, sep="\n", flush=True)
        print(
            f"{world.name}: {world.records} records, {world.transactions} transactions, "
            f"{len(search.states) - before:,} new states, "
            f"{time.process_time() - started:.0f} s of CPU. So far: {len(search.states):,} states, "
            f"{search.transitions:,} transitions, {search.twins:,} twins compared, "
            f"{search.accepted:,} of {search.bases:,} bases accepted, "
            f"{search.calls:,} runs of the rules",
            flush=True,
        )
        gc.collect()
    return 1 if broken else 0


sys.exit(main(sys.argv[1:]))
