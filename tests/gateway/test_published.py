"""The published schemas are current, and true of what is really sent and stored."""

import base64
import json
from pathlib import Path

import jsonschema
import msgpack
import pytest

from rescind_services.gateway import openapi
from rescind_services.gateway.app import create_app
from rescind_services.gateway.openapi import files

ROOT = Path(__file__).resolve().parents[2]


def validator(name):
    schema = json.loads((ROOT / "schema" / "json" / f"{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_generated_files_are_current():
    made = files.documents(ROOT)
    stale = [path.name for path, text in made.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `make schemas`"


def test_the_document_has_every_route_of_the_api(served, http):
    paths = http.get("/v1/openapi.json").json()["paths"]
    assert paths.keys() == openapi.document()["paths"].keys()
    routed = {
        (route.path, method.lower())
        for route in create_app(served.gateway).routes
        if route.path.startswith("/v1/") and route.name != "openapi"
        for method in route.methods - {"HEAD"}
    }
    assert routed == {(p, method) for p in paths if p.startswith("/v1/") for method in paths[p]}


def test_real_messages_and_entries_fit_their_schemas(served, http):
    space = served.open().space("shop")
    space.trust("clerk", 1)
    chat = space.agent("clerk").session("chat")
    record = chat.remember("a", subject="s", attribute="a")
    chat.recall("a")
    chat.act("pay", run=lambda: None)
    space.erase(record)
    for topic in ("event", "change", "revocation"):
        messages = http.post(f"/v1/spaces/shop/list_{topic}s", json={}).json()["items"]
        assert messages and all(map(validator(topic).is_valid, messages))
    with pytest.raises(jsonschema.ValidationError):
        validator("revocation").validate(messages[0] | {"revoked": [17]})
    with served.gateway.spaces.using("shop") as service:
        stored = [msgpack.unpackb(data) for data in service.engine.storage.log.read(0)]
    entries = json.loads(json.dumps(stored, default=lambda data: base64.b64encode(data).decode()))
    for entry in entries:
        validator("entry").validate(entry)
    assert not validator("entry").is_valid(entries[0][:-1])
