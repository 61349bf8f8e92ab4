"""The OpenAPI document."""

from functools import cache
from importlib.metadata import version
from typing import Any

from msgspec import json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rescind_schema import limits
from rescind_schema.api import wire
from rescind_schema.fields import SpaceName
from rescind_services.gateway import feeds, problems
from rescind_services.gateway.openapi.catalogue import NOTHING, Operation, catalogue
from rescind_services.gateway.openapi.descriptions import describe_fields, loosen_defaults

Json = dict[str, Any]


def _parameter(name: str, place: str, about: str, *, required: bool, **schema: Any) -> Json:
    fields = {"name": name, "in": place, "description": about, "required": required}
    return fields | {"schema": {"type": "string", **schema}}


_POSITION = f"^{feeds.POSITION.pattern}$"
_PARAMETERS = {
    "space": _parameter(
        "space", "path", "The space's name.", required=True, **json.schema(SpaceName)
    ),
    "token": _parameter("token", "path", "A token's id.", required=True, pattern="^[0-9a-f]{16}$"),
    "webhook": _parameter(
        "webhook", "path", "A webhook's id.", required=True, pattern="^[0-9a-f]+$"
    ),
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
    shapes = [shape for shape in dict.fromkeys([*shapes, wire.Problem]) if shape is not NOTHING]
    schemas, components = json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    describe_fields(shapes, components)
    loosen_defaults(shapes, components)
    _for_generators([schemas, components])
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


def _for_generators(node: Any) -> None:
    """Say the same in the words that generators of clients understand."""
    if isinstance(node, dict):
        # They take an object that says nothing of its keys for one that has none.
        if node.get("type") == "object" and "properties" not in node:
            node.setdefault("additionalProperties", True)
        # Many cannot read `prefixItems`, and a pair of one type does not need it.
        places = node.get("prefixItems")
        if places and all(place == places[0] for place in places):
            node["items"] = node.pop("prefixItems")[0]
        node = list(node.values())
    for part in node if isinstance(node, list | tuple) else ():
        _for_generators(part)


def _describe(operation: Operation, schema_of: dict[Any, Json]) -> Json:
    def content(shape: Any) -> Json:
        is_json = not isinstance(shape, dict)
        return {"application/json": {"schema": schema_of[shape]}} if is_json else shape

    in_path = [name for name in ("space", "token", "webhook") if f"{{{name}}}" in operation.path]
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
    if operation.body is not NOTHING:
        described["requestBody"] = {"required": True, "content": content(operation.body)}
    if operation.caller is None:
        return described | {"security": []}
    return described | {"x-caller": operation.caller.value}


def routes() -> list[Route]:
    encoded = cache(lambda: json.encode(document()))

    def respond(request: Request) -> Response:
        return problems.encoded(encoded())

    return [Route(f"{wire.PREFIX}/openapi.json", respond, name="openapi")]
