"""Python's cycle collector, set for a process that runs for long and holds many rows."""

import gc

#: New containers between collections. At the default, 700, the requests that are in flight outlive
#: two collections and so bring on full ones, each of which walks every open space.
_THRESHOLD = 20_000


def collect_seldom() -> None:
    """Call it once started: what exists by then is never walked again."""
    gc.freeze()
    gc.set_threshold(_THRESHOLD)
