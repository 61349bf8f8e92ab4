"""The rules. They are pure: no I/O, clock, randomness or threads.

A rule reads a `Draft`, which is a space's tables under the events decided so far, and adds events
to it. Each folder is one subject with its own `commands`, and imports only those listed before it:

    lineage   what a record came from, and what it inherits
    text      tests on words and values
    context   what a writer had before it
    records   staging, committing, and the contest for a slot
    sessions  turns, tool results and what is sealed with them
    reads     what a caller may be served, and in what form
    gate      whether an action may run
    repair    taking records back, and giving them back
    rebuild   replaying a session without what was taken back
"""
