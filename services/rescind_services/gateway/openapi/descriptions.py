"""Describing the fields of a JSON Schema in the words of the source.

A field is described under `Attributes:` in its type's docstring or, for the types that the SDK
exports, by a string below it. Editors show only the second when the pointer is on the field.
"""

import ast
import inspect
import re
import sys
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from typing import Any, get_origin

import msgspec
from msgspec.inspect import StructType

_HEADING = "Attributes:\n"
_ATTRIBUTE = re.compile(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", re.M)


def prose(shape: type) -> str:
    """A type's docstring, less its attributes."""
    return _docstring(shape).partition(_HEADING)[0].strip()


def describe_fields(shapes: Iterable[Any], definitions: dict[str, Any]) -> None:
    found: dict[Any, StructType] = {}
    _collect(msgspec.inspect.multi_type_info(shapes), found)
    for struct in found.values():
        if (definition := definitions.get(struct.cls.__name__)) is None:
            continue
        comments = _attributes(struct.cls)
        definition.pop("description", None)
        if about := prose(struct.cls):
            definition["description"] = about
        if struct.array_like:
            # An array's schema would not otherwise say which field each place holds.
            places = definition.get("prefixItems", [])[struct.tag is not None :]
            for place, field in zip(places, struct.fields, strict=True):
                place["description"] = f"`{field.name}`. {comments.get(field.name, '')}".strip()
        else:
            for name in comments.keys() & definition["properties"].keys():
                definition["properties"][name]["description"] = comments[name]


def loosen_defaults(shapes: Iterable[Any], definitions: dict[str, Any]) -> None:
    """Say in words the defaults of the types whose fields may be left out.

    Generators take a field that has a `default` for one that is always there. That is true of most
    replies, and would make a caller spell out every field of a request.
    """
    found: dict[Any, StructType] = {}
    _collect(msgspec.inspect.multi_type_info(shapes), found)
    for shape in found:
        if not (get_origin(shape) or shape).__struct_config__.omit_defaults:
            continue
        for field in definitions.get(shape.__name__, {}).get("properties", {}).values():
            if (default := field.pop("default", None)) not in (None, [], {}, ()):
                said = f"By default `{msgspec.json.encode(default).decode()}`."
                field["description"] = f"{field.get('description', '')} {said}".strip()


def _collect(node: Any, found: dict[Any, StructType]) -> None:
    if isinstance(node, StructType):
        if node.cls in found:
            return
        found[node.cls] = node
    if isinstance(node, msgspec.Struct | tuple):
        for part in msgspec.structs.astuple(node) if isinstance(node, msgspec.Struct) else node:
            _collect(part, found)


def _attributes(shape: type) -> dict[str, str]:
    return {
        name: " ".join(text.split())
        for base in reversed(shape.__mro__)
        for name, text in (
            *_ATTRIBUTE.findall(_docstring(base).partition(_HEADING)[2]),
            *_field_strings(base.__module__).get(base.__name__, ()),
        )
    }


@cache
def _field_strings(module: str) -> dict[str, list[tuple[str, str]]]:
    """By class, each field that a string follows, with that string. Python does not keep them."""
    if not module.startswith("rescind"):
        return {}
    return {
        shape.name: [
            (ast.unparse(field.target), ast.literal_eval(following.value))
            for field, following in pairwise(shape.body)
            if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr)
        ]
        for shape in ast.parse(inspect.getsource(sys.modules[module])).body
        if isinstance(shape, ast.ClassDef)
    }


def _docstring(shape: type) -> str:
    return inspect.cleandoc(shape.__doc__ or "")
