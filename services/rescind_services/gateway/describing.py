"""Giving the fields of a JSON Schema the comments that they have in the source."""

import inspect
import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.inspect import StructType

_COMMENTED = re.compile(r"((?:^    #: .*\n)+)    (\w+):", re.M)


def describe_fields(shapes: Iterable[Any], definitions: dict[str, Any]) -> None:
    found: dict[Any, StructType] = {}
    _collect(msgspec.inspect.multi_type_info(shapes), found)
    for struct in found.values():
        if (definition := definitions.get(struct.cls.__name__)) is None:
            continue
        comments = _comments(struct.cls)
        if struct.array_like:
            # An array's schema would not otherwise say which field each place holds.
            places = definition.get("prefixItems", [])[struct.tag is not None :]
            for place, field in zip(places, struct.fields, strict=True):
                place["description"] = f"`{field.name}`. {comments.get(field.name, '')}".strip()
        else:
            for name in comments.keys() & definition["properties"].keys():
                definition["properties"][name]["description"] = comments[name]


def _collect(node: Any, found: dict[Any, StructType]) -> None:
    if isinstance(node, StructType):
        if node.cls in found:
            return
        found[node.cls] = node
    if isinstance(node, msgspec.Struct | tuple):
        for part in msgspec.structs.astuple(node) if isinstance(node, msgspec.Struct) else node:
            _collect(part, found)


def _comments(struct: type) -> dict[str, str]:
    ours = [base for base in struct.__mro__ if base.__module__.startswith("rescind_schema")]
    source = "\n".join(_source(base) for base in reversed(ours))
    return {
        name: " ".join(comment.replace("#:", "").split())
        for comment, name in _COMMENTED.findall(source)
    }


def _source(struct: type) -> str:
    """`inspect.getsource` would parse the whole module again for each class."""
    module = inspect.getsource(inspect.getmodule(struct) or struct)
    found = re.search(rf"^class {struct.__name__}\(.*\n(?:[ )].*\n|\n)*", module, re.M)
    return found[0] if found else ""
