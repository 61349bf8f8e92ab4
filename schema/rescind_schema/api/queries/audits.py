"""An audit that is taken a little further by each request."""

from typing import Annotated

from msgspec import Meta, Struct

from rescind_schema.api.findings import Audit
from rescind_schema.api.requests import Query
from rescind_schema.fields import Count, Label

__all__ = ["AdvanceAudit", "AuditProgress"]


class AuditProgress(Struct, frozen=True, kw_only=True):
    """How far an audit has come.

    Attributes:
        run: Names the audit in the next request. It is 0 while another audit has to end first.
        done: About how much of it is done, from 0 to 1.
        report: Its result, once it has ended.
    """

    run: int
    done: float
    report: Audit | None = None


class AdvanceAudit(Query[AuditProgress], frozen=True, kw_only=True):
    """Begin an audit, or join the one in progress, and work on it for a while.

    Ask again until the reply has a report. To cancel the audit, stop asking.

    Attributes:
        head: As an earlier audit reported it. The log must extend it.
        run: As the last reply gave it.
        seconds: How long to work before replying.
    """

    head: Label | None = None
    run: Count = 0
    seconds: Annotated[float, Meta(ge=0, le=20)] = 0.5
