"""The documents that are made from the code. `make schemas` writes them, and a test compares."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from rescind_schema.api import changes, records, webhooks
from rescind_schema.stored import codec
from rescind_services.gateway import openapi
from rescind_services.gateway.openapi.descriptions import describe_fields

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_FORMATS: dict[str, tuple[type, str]] = {
    "revocation": (records.Revocation, "One message of the topic of revocations."),
    "change": (changes.Change, "One message of the topic of changes."),
    "webhook": (webhooks.Notification, "The body of one delivery of a webhook."),
    "event": (records.Event, "One message of the topic of events."),
    "entry": (
        codec.Entry,
        f"One entry of a space's log, in format {codec.FORMAT}. It is stored as msgpack, where "
        "what this schema calls a base64 string is binary.",
    ),
}


def documents(root: Path) -> dict[Path, str]:
    """What each file of a checkout should hold."""
    made = {root / "schema" / "openapi.json": _text(openapi.document())}
    for name, (shape, about) in _FORMATS.items():
        schema = {"$schema": _DIALECT, "description": about, **msgspec.json.schema(shape)}
        describe_fields([shape], schema["$defs"])
        made[root / "schema" / "json" / f"{name}.schema.json"] = _text(schema)
    return made


def _text(document: Any) -> str:
    return json.dumps(msgspec.to_builtins(document), indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    for path, text in documents(Path(sys.argv[1])).items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
