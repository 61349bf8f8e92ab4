"""Paths into a call's arguments, such as `payments.*.card`.

A step is a key, a position in a list, or `*` for every item. A step that ends in `?` may be absent.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from rescind_schema.errors import Invalid


def check_path(path: str) -> None:
    if not all(step.removesuffix("?") for step in path.split(".")):
        raise Invalid(f"{path!r} is no path; write one as 'order' or 'payments.*.card'")


def values_at(arguments: Any, paths: Sequence[str]) -> dict[str, Any]:
    """Each text, number and truth value at or below the paths, by its own full path.

    A path that leads nowhere is an error, since a misspelt one would check nothing.
    """
    return {
        ".".join(place): value
        for path in paths
        for place, value in _follow(arguments, path.split("."), (), path)
    }


def _follow(
    value: Any, steps: list[str], place: tuple[str, ...], path: str
) -> Iterator[tuple[tuple[str, ...], Any]]:
    items = _items(value)
    if not steps:
        if items is None and value is not None:
            yield place, value
        for key, item in (items or {}).items():
            yield from _follow(item, [], (*place, key), path)
        return
    step, rest = steps[0].removesuffix("?"), steps[1:]
    if items is not None and (step == "*" or step in items):
        for key in items if step == "*" else (step,):
            yield from _follow(items[key], rest, (*place, key), path)
    elif step == steps[0] and not (value is None and place):
        has = f"has {', '.join(map(repr, items))}" if items else "has no keys"
        raise Invalid(
            f"the tool is declared with the path {path!r}, but "
            f"{repr('.'.join(place)) if place else 'the call'} {has}; give that argument, or have "
            f"the operator mend the path ('{step}?' says that it may be absent)"
        )


def _items(value: Any) -> dict[str, Any] | None:
    if isinstance(value, list | tuple):
        return {str(position): item for position, item in enumerate(value)}
    return value if isinstance(value, dict) else None
