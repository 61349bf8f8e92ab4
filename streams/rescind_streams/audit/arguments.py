"""The values in a call's arguments that a tool's paths name."""

from collections.abc import Iterator, Sequence
from typing import Any


def named_by(paths: Sequence[str], arguments: Any) -> dict[str, Any]:
    """Each value at or below one of the paths, by its own full path."""
    patterns = [[step.removesuffix("?") for step in path.split(".")] for path in paths]
    return {
        ".".join(place): value
        for place, value in _leaves(arguments, ())
        if any(_starts_with(place, pattern) for pattern in patterns)
    }


def _starts_with(place: tuple[str, ...], pattern: list[str]) -> bool:
    steps = zip(pattern, place, strict=False)
    return len(pattern) <= len(place) and all(wanted in ("*", step) for wanted, step in steps)


def _leaves(value: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*place, str(key)))
    elif value is not None:
        yield place, value
