"""The OpenAPI document, made from the same types that the gateway decodes and encodes."""

import inspect
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple, get_args

from msgspec import json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rescind_schema import limits, wire
from rescind_schema.requests import Caller, Command, reply_of
from rescind_services.gateway import feeds, operations, problems
from rescind_services.gateway.describing import describe_fields

Json = dict[str, Any]

_SPACE = f"{wire.PREFIX}/spaces/{{space}}"
_ARCHIVE = {wire.ARCHIVE: {"schema": {"type": "string", "format": "binary"}}}
_NOTHING = object()


class Operation(NamedTuple):
    name: str
    method: str
    path: str
    group: str
    #: None needs no token.
    caller: Caller | None
    about: str
    #: Types, or for what is not JSON an OpenAPI `content`.
    body: Any = _NOTHING
    reply: Any = _NOTHING
    parameters: tuple[str, ...] = ()


def catalogue() -> list[Operation]:
    listed = [
        Operation(
            name,
            "post",
            f"{_SPACE}/{name}",
            "commands" if issubclass(request, Command) else "queries",
            request.caller,
            inspect.getdoc(request) or "",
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
        for topic in feeds.TOPICS
    ]
    return listed + _OTHERS


def _message(topic: str) -> str:
    return str(get_args(reply_of(feeds.TOPICS[topic]))[0].__name__)


_OTHERS = [
    Operation(
        "wait",
        "post",
        f"{wire.PREFIX}/wait",
        "feeds",
        Caller.OPERATOR,
        wire.Wait.__doc__ or "",
        wire.Wait,
        list[str],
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
        wire.IssueToken.__doc__ or "",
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


def _parameter(name: str, place: str, about: str, *, required: bool, **schema: Any) -> Json:
    fields = {"name": name, "in": place, "description": about, "required": required}
    return fields | {"schema": {"type": "string", **schema}}


_POSITION = f"^{feeds.POSITION.pattern}$"
_PARAMETERS = {
    "space": _parameter(
        "space", "path", "The space's name.", required=True, **json.schema(wire.SpaceName)
    ),
    "token": _parameter("token", "path", "A token's id.", required=True, pattern="^[0-9a-f]{16}$"),
    "idempotency_key": _parameter(
        "Idempotency-Key",
        "header",
        "The same as the body's `key`. Sent again, a command happens once.",
        required=False,
        pattern="^[!-~]+$",
        maxLength=limits.LABEL_CHARS,
    ),
    "after": _parameter(
        "after", "query", "An event's id, or an entry's number.", required=False, pattern=_POSITION
    ),
    "last_event_id": _parameter(
        "Last-Event-ID", "header", "As `after`, and wins.", required=False, pattern=_POSITION
    ),
    "archive_key": _parameter(
        wire.ARCHIVE_KEY_HEADER,
        "header",
        "256 random bits.",
        required=True,
        pattern="^[0-9a-fA-F]{64}$",
    ),
}


def document() -> Json:
    listed = catalogue()
    shapes = [s for op in listed for s in (op.body, op.reply) if not isinstance(s, dict)]
    shapes = [shape for shape in dict.fromkeys([*shapes, wire.Problem]) if shape is not _NOTHING]
    schemas, components = json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    describe_fields(shapes, components)
    _plain_arrays([schemas, components])
    schema_of = dict(zip(shapes, schemas, strict=True))
    paths: dict[str, Json] = {}
    for operation in listed:
        paths.setdefault(operation.path, {})[operation.method] = _describe(operation, schema_of)
    problem = {
        "description": "A problem. After a 408, 429 or 503, send the same request again.",
        "content": {wire.PROBLEM: {"schema": schema_of[wire.Problem]}},
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Rescind",
            "version": version("rescind"),
            "description": "Shared memory for LLM agents in which anything can be taken back.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "parameters": _PARAMETERS,
            "responses": {"problem": problem},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _plain_arrays(node: Any) -> None:
    """Many tools cannot read `prefixItems`, and a pair of one type does not need it."""
    if isinstance(node, dict):
        places = node.get("prefixItems")
        if places and all(place == places[0] for place in places):
            node["items"] = node.pop("prefixItems")[0]
        node = list(node.values())
    for part in node if isinstance(node, list | tuple) else ():
        _plain_arrays(part)


def _describe(operation: Operation, schema_of: dict[Any, Json]) -> Json:
    def content(shape: Any) -> Json:
        is_json = not isinstance(shape, dict)
        return {"application/json": {"schema": schema_of[shape]}} if is_json else shape

    in_path = [name for name in ("space", "token") if f"{{{name}}}" in operation.path]
    summary, _, rest = operation.about.partition("\n\n")
    described: Json = {
        "operationId": operation.name,
        "tags": [operation.group],
        "summary": " ".join(summary.split()),
        "parameters": [
            {"$ref": f"#/components/parameters/{name}"}
            for name in (*in_path, *operation.parameters)
        ],
        "responses": {
            "200": {"description": "Done.", "content": content(operation.reply)},
            "default": {"$ref": "#/components/responses/problem"},
        },
    }
    if rest:
        described["description"] = rest
    if operation.body is not _NOTHING:
        described["requestBody"] = {"required": True, "content": content(operation.body)}
    if operation.caller is None:
        return described | {"security": []}
    return described | {"x-caller": operation.caller.value}


def routes() -> list[Route]:
    encoded = cache(lambda: json.encode(document()))

    def respond(request: Request) -> Response:
        return problems.encoded(encoded())

    return [Route(f"{wire.PREFIX}/openapi.json", respond, name="openapi")]
