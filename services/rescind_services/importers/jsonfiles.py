"""JSON and JSON Lines files, as any editor or shell may have saved them."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rescind_schema.errors import Invalid

_NOT_BLANK = re.compile(r"[^ \t\n\ufeff]")  # Joining files with `cat` leaves BOMs between them.
_PACKED = {b"PK\x03\x04": "zip", b"\x1f\x8b": "gzip"}
_DECODER = json.JSONDecoder()


class Value(NamedTuple):
    #: The file and line at which it starts, for errors.
    place: str
    data: Any

    def entries(self, wrappers: Sequence[str]) -> Iterator["Value"]:
        """The items of the list that it is, or has under one of `wrappers`. Otherwise itself."""
        data = self.data
        if isinstance(data, dict):
            data = next((data[key] for key in wrappers if isinstance(data.get(key), list)), data)
        if isinstance(data, list):
            yield from (Value(f"{self.place}, entry {n}", e) for n, e in enumerate(data, 1))
        else:
            yield self

    def beside(self, *read: str) -> list[str]:
        """Descriptions of its other fields that hold something: a list, an object or some words."""
        fields = self.data.items() if isinstance(self.data, dict) else ()
        return [
            f"the field {name!r:.40}"
            for name, held in fields
            if name not in read
            and (
                len(held.split(None, 1)) > 1
                if isinstance(held, str)
                else held and isinstance(held, list | dict)
            )
        ]


def read_values(path: Path) -> list[Value]:
    """Every top-level value of a file: one for JSON, one a line for JSON Lines."""
    values = list(_parse(read_text(path), path))
    if not values:
        raise Invalid(f"{path}: the file is empty")
    return values


def starts_with(path: Path, signature: bytes) -> bool:
    """Whether a file opens with these bytes. A pipe is not looked at, since that uses it up."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(signature)) == signature
    except OSError:
        return False


def read_text(path: Path) -> str:
    """In UTF-8, UTF-16 or UTF-32, with any line endings."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Invalid(f"{path}: cannot be read ({error.strerror})") from None
    for signature, kind in _PACKED.items():
        if data.startswith(signature):
            raise Invalid(f"{path}: this is a {kind} file; unpack it, and import what is in it")
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Invalid(
            f"{path}:{line}: this is not {encoding.removesuffix('-sig').upper()} text; "
            "save the file as UTF-8"
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _parse(text: str, path: Path) -> Iterator[Value]:
    position, line = 0, 1
    while found := _NOT_BLANK.search(text, position):
        start = found.start()
        line += text.count("\n", position, start)
        try:
            data, position = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise Invalid(f"{path}:{_blame(text, start, line, error)}") from None
        except RecursionError:
            raise Invalid(f"{path}:{line}: the JSON is nested too deeply") from None
        except ValueError:
            raise Invalid(f"{path}:{line}: a number has too many digits") from None
        yield Value(f"{path}:{line}", data)
        line += text.count("\n", start, position)


def _blame(text: str, start: int, line: int, error: json.JSONDecodeError) -> str:
    """A line of JSON Lines that is cut short makes the parser stumble only on the next."""
    first, _, rest = text[start:].partition("\n")
    opens_document = first.strip() in ("[", "{") or first.rstrip().endswith(("[", "{", ","))
    line_by_line = rest.lstrip("\n")[:1] in ("{", "[", "") and first.strip() not in ("[", "{")
    if error.lineno > line and (line_by_line or not opens_document):
        return f"{line}: not valid JSON (the line ends before its value does)"
    problem = error.msg.removesuffix(" at").removesuffix(" starting").lower()
    return f"{error.lineno}: not valid JSON ({problem} at column {error.colno})"
