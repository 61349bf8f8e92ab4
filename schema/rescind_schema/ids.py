"""Public ids: the space's prefix and a row's number, such as `k3f9qa-17`."""

import re

_PUBLIC = re.compile(r"([a-z0-9]+)-([1-9][0-9]{0,17})")


def public(prefix: str, number: int) -> str:
    return f"{prefix}-{number}"


def number(prefix: str, public_id: str) -> int:
    """The row's number, or 0 if the id is malformed or another space's."""
    match = _PUBLIC.fullmatch(public_id)
    return int(match[2]) if match and match[1] == prefix else 0


def place(public_id: str) -> int:
    """The row's number in whichever space it is, or 0 if the id is malformed."""
    return number(public_id.partition("-")[0], public_id)
