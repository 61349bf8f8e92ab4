"""Replaying a session without what was taken back (G5).

`planning` splits the timeline at its first tainted item. The caller's model writes the later turns
again, outside the ledger, and `commands` stores them as the session's new timeline.
"""
