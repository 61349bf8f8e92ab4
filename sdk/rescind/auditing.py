"""Running an audit as a series of short requests."""

from collections.abc import Callable

from rescind.channel import Channel
from rescind_schema.findings import Audit
from rescind_schema.queries.audits import AdvanceAudit


def audit(channel: Channel, head: str | None, progress: Callable[[float], object] | None) -> Audit:
    run = 0
    while (reply := channel.send(AdvanceAudit, head=head, run=run)).report is None:
        run = reply.run
        if progress:
            progress(reply.done)
    return reply.report
