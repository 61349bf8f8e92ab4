"""Giving back what a revocation reached and did not need to (G8).

A revocation withholds all that ever saw a record, because it cannot wait to find out what used it.
A healing finds out afterwards. It goes through the tainted records in log order, so that each is
looked at after all of its inputs:

1. One that has no tainted input left is cleared, with no check. Most are.
2. One that was declared to derive from something tainted is rebuilt, or else held.
3. A memory that was only exposed is checked against its inputs: see `check`.
4. A model's turn is never cleared by a check. Its session has to be rebuilt.

Each record knows the cascades that keep it tainted. A healing takes only its own causes off, so
other revocations stay in force. Edges stay too, so a later revocation reaches a cleared record
again. An undoing is a healing that takes its cause off everything.

The work goes in bounded steps, and the cursor is in the log, so any process can take it up. No
model runs in a step. A step that needs one lists its cases and stops short of the first record
that depends on them, and the caller brings the answers to the next.

Start at `steps`.
"""
