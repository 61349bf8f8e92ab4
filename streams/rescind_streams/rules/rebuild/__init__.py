"""Giving a session a new timeline: the one that its application has, or one without a taint (G5).

`revising` follows the application's own changes, `branches` knows the turns that it brings back,
and `merging` carries over the changes in a history from before a rebuild. For a rebuild, `planning`
splits the timeline at its first tainted item, and the caller's model writes the later turns again,
outside the ledger. `shadows` answers that model's calls without running them, `relaying` brings
other agents' words up to date, and `committing` stores the result.
"""
