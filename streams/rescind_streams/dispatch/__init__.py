"""From a request to the rule that serves it.

`table` lists every command and query. `decide` runs a command's rule, once for each idempotency
key.
"""
