"""Giving back what a repair holds and need not (G8).

A repair's own walk spares what its check finds clean. A healing is the second look: with a judge,
with a model, at another level, or after a repair that was told to spare nothing. It goes through
the tainted records in log order, so that each is looked at after all of its inputs:

1. One that has no tainted input left is cleared, with no check.
2. Any other gets its verdict again (see `verdicts`), on which a judge may have the last word.
3. One that is not clean is rebuilt if a model can do that, or else held.

Each record knows the cascades that keep it tainted. A healing takes only its own causes off, so
other revocations stay in force. Edges stay too, so a later revocation reaches a cleared record
again. An undoing is a healing that takes its cause off everything, and a release one that takes
it off what is in doubt.

The work goes in bounded steps, and the cursor is in the log, so any process can take it up. No
model runs in a step. A step that needs one lists its cases and stops short of the first record
that depends on them, and the caller brings the answers to the next.

Start at `steps`.
"""
