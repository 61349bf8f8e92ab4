"""Which spaces include which. It is in the registry, so that an include writes to one log only.

An entry is made by somebody with rights on both spaces, and no space reads another without one. It
outlives the end of an include if links remain, since revocations and erasures still reach those.
"""

from collections.abc import Callable
from hashlib import sha256

from rescind_streams.ports import Registry

#: Whether the caller has the operator's rights on a space.
Rights = Callable[[str], bool]

_SOURCES = "included"
_ACTIVE, _ENDED = b"active", b"ended"


def every_space(space: str) -> bool:
    """The rights of whoever has the folder, or the cluster's credentials."""
    return True


def sources(registry: Registry) -> list[str]:
    """The spaces that are included, or once were."""
    return registry.names(_SOURCES)


def followers(registry: Registry, source: str) -> list[str]:
    """The spaces that include a source, or still have links to it."""
    return registry.names(_shelf(source))


def includers(registry: Registry, source: str) -> list[str]:
    found = followers(registry, source)
    return [space for space in found if registry.get(_shelf(source), space) == _ACTIVE]


def has(registry: Registry, space: str, source: str) -> bool:
    return registry.get(_shelf(source), space) is not None


def enter(registry: Registry, space: str, source: str, *, ended: bool = False) -> None:
    registry.put(_SOURCES, source, b"")
    registry.put(_shelf(source), space, _ENDED if ended else _ACTIVE)


def strike(registry: Registry, space: str, source: str) -> None:
    registry.delete(_shelf(source), space)


def _shelf(source: str) -> str:
    return f"includers.{sha256(source.encode()).hexdigest()[:32]}"
