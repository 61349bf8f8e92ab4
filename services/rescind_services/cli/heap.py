"""The allocator and the cycle collector, set for a long-lived process with many rows."""

import ctypes
import gc
import platform

#: New containers between collections. At the default, 700, the requests that are in flight outlive
#: two collections and so bring on full ones, each of which walks every open space.
_THRESHOLD = 20_000
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Call it before any thread starts.

    glibc gives threads heaps of their own, and what a closed space frees in one is of no use to
    the others. A gateway then grows to more than twice what its spaces weigh.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def collect_seldom() -> None:
    """Call it once started: what exists by then is never walked again."""
    gc.freeze()
    gc.set_threshold(_THRESHOLD)
