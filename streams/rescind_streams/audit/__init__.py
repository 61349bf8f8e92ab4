"""The independent checker (G7). It imports the schema alone, so it shares no rule with the ledger.

It does not believe the ledger's own marks either: what descends from a revoked record is worked
out again from the edges.
"""

from rescind_streams.audit.auditor import Auditor

__all__ = ["Auditor"]
