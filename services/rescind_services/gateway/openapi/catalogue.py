"""Every operation of the gateway, with its types."""

from typing import Any, NamedTuple, get_args

from rescind_schema.api import queries, webhooks, wire
from rescind_schema.api.changes import Deletion
from rescind_schema.api.requests import Caller, Command, reply_of
from rescind_services.gateway import operations
from rescind_services.gateway.openapi.descriptions import prose

_SPACE = f"{wire.PREFIX}/spaces/{{space}}"
_ARCHIVE = {wire.ARCHIVE: {"schema": {"type": "string", "format": "binary"}}}
NOTHING = object()


class Operation(NamedTuple):
    name: str
    method: str
    path: str
    group: str
    #: None needs no token.
    caller: Caller | None
    about: str
    #: Types, or for what is not JSON an OpenAPI `content`.
    body: Any = NOTHING
    reply: Any = NOTHING
    parameters: tuple[str, ...] = ()


def catalogue() -> list[Operation]:
    listed = [
        Operation(
            name,
            "post",
            f"{_SPACE}/{name}",
            "commands" if issubclass(request, Command) else "queries",
            request.caller,
            prose(request),
            request,
            reply_of(request),
            ("idempotency_key",) if issubclass(request, Command) else (),
        )
        for name, request in operations.requests().items()
    ]
    listed += [
        Operation(
            f"stream_{topic}",
            "get",
            f"{_SPACE}/stream/{topic}",
            "feeds",
            Caller.OPERATOR,
            f"Server-sent events. The data of each is one `{_message(topic)}`.",
            reply={"text/event-stream": {"schema": {"type": "string"}}},
            parameters=("after", "last_event_id"),
        )
        for topic in queries.TOPICS
    ]
    return listed + _OTHERS


def _message(topic: str) -> str:
    return str(get_args(reply_of(queries.TOPICS[topic]))[0].__name__)


_OTHERS = [
    Operation(
        "wait",
        "post",
        f"{wire.PREFIX}/wait",
        "feeds",
        Caller.OPERATOR,
        prose(wire.Wait),
        wire.Wait,
        list[str],
    ),
    Operation(
        "add_webhook",
        "post",
        f"{_SPACE}/webhooks",
        "feeds",
        Caller.OPERATOR,
        prose(webhooks.AddWebhook),
        webhooks.AddWebhook,
        webhooks.AddedWebhook,
    ),
    Operation(
        "list_webhooks",
        "get",
        f"{_SPACE}/webhooks",
        "feeds",
        Caller.OPERATOR,
        "The space's webhooks, without their secrets.",
        reply=list[webhooks.Webhook],
    ),
    Operation(
        "remove_webhook",
        "delete",
        f"{_SPACE}/webhooks/{{webhook}}",
        "feeds",
        Caller.OPERATOR,
        "Stop a webhook within a second or two, and list those that are left.",
        reply=list[webhooks.Webhook],
    ),
    Operation(
        "list_spaces",
        "get",
        f"{wire.PREFIX}/spaces",
        "spaces",
        Caller.ANYONE,
        "The spaces that exist and that the token names.",
        reply=list[str],
    ),
    Operation(
        "delete_space",
        "delete",
        _SPACE,
        "spaces",
        Caller.OPERATOR,
        "Destroy the space and its keys for good, and say what remains.",
        reply=Deletion,
    ),
    Operation(
        "list_deleted_spaces",
        "get",
        f"{wire.PREFIX}/deleted-spaces",
        "spaces",
        Caller.ANYONE,
        "The spaces that were deleted and that the token names.",
        reply=list[str],
    ),
    Operation(
        "export_space",
        "get",
        f"{_SPACE}/archive",
        "spaces",
        Caller.OPERATOR,
        "The whole space, encrypted under the key given.",
        reply=_ARCHIVE,
        parameters=("archive_key",),
    ),
    Operation(
        "import_space",
        "put",
        f"{_SPACE}/archive",
        "spaces",
        Caller.OPERATOR,
        "Make a space from its archive, and say what was added.",
        _ARCHIVE,
        wire.Moved,
        ("archive_key",),
    ),
    Operation(
        "list_tokens",
        "get",
        f"{wire.PREFIX}/tokens",
        "tokens",
        Caller.OPERATOR,
        "The tokens whose spaces are all among the caller's.",
        reply=list[wire.Token],
    ),
    Operation(
        "issue_token",
        "post",
        f"{wire.PREFIX}/tokens",
        "tokens",
        Caller.OPERATOR,
        prose(wire.IssueToken),
        wire.IssueToken,
        wire.Issued,
    ),
    Operation(
        "withdraw_token",
        "delete",
        f"{wire.PREFIX}/tokens/{{token}}",
        "tokens",
        Caller.OPERATOR,
        "Once this returns, no gateway accepts the token, or one that it issued.",
        reply=wire.Token,
    ),
    Operation("live", "get", "/healthz", "health", None, "The process runs.", reply=dict[str, str]),
    Operation(
        "ready",
        "get",
        "/readyz",
        "health",
        None,
        "Its storage answers, and it is not stopping.",
        reply=dict[str, str],
    ),
]
