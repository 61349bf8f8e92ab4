"""OpenTelemetry spans, for a program that uses OpenTelemetry. One that does not pays nothing.

A span names the operation and the space, and the type of an error. It holds no argument, no reply
and no error's message, because traces outlive an erasure. For the same reason no baggage is sent.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from rescind_schema.api.requests import Request, name_of
from rescind_schema.errors import Blocked, Rejected

_UNTRACED = nullcontext()


def span(
    operation: str | type[Request[Any]],
    space: str | None,
    *,
    received: Mapping[str, str] | None = None,
) -> AbstractContextManager[None]:
    """Around one call. A gateway gives the headers that it `received`, to join that trace."""
    if not _in_use():
        return _UNTRACED
    return _span(operation if isinstance(operation, str) else name_of(operation), space, received)


def headers() -> dict[str, str]:
    """The W3C headers that carry the current span to a gateway."""
    carried: dict[str, str] = {}
    if _in_use():
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(carried)
    return carried


def _in_use() -> bool:
    # Nothing can collect spans until this has been imported.
    return "opentelemetry.trace" in sys.modules


@contextmanager
def _span(operation: str, space: str | None, received: Mapping[str, str] | None) -> Iterator[None]:
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    with trace.get_tracer("rescind").start_as_current_span(
        f"rescind.{operation}",
        context=None if received is None else TraceContextTextMapPropagator().extract(received),
        kind=trace.SpanKind.CLIENT if received is None else trace.SpanKind.SERVER,
        attributes={"rescind.operation": operation} | ({"rescind.space": space} if space else {}),
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield
        except Exception as error:
            current.set_status(trace.StatusCode.ERROR)
            current.set_attribute("error.type", type(error).__name__)
            if isinstance(error, Blocked | Rejected):
                current.set_attribute("rescind.reason", error.reason.value)
            raise
