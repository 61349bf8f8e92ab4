"""Where a ledger's spaces are kept: a folder, or a cluster. A gateway serves either."""

from typing import Protocol

from rescind_streams.ports import Storage


class Registry(Protocol):
    """A few small values that belong to no space's log, such as the hashes of tokens.

    A read that starts after a write has returned sees it, in any process. A `shelf` and a `name`
    are lower-case letters, digits, '.', '_' and '-'. Threads may share a registry.
    """

    def get(self, shelf: str, name: str) -> bytes | None: ...

    def put(self, shelf: str, name: str, value: bytes) -> None: ...

    def delete(self, shelf: str, name: str) -> None: ...

    def names(self, shelf: str) -> list[str]: ...


class Site(Protocol):
    @property
    def registry(self) -> Registry: ...

    def storage(self, space: str) -> Storage:
        """A new view of one space, which the caller closes. Reading it creates nothing."""

    def spaces(self) -> list[str]: ...

    def check(self) -> None:
        """Raise `Unavailable`, within a few seconds, unless a write could succeed now."""

    def close(self) -> None: ...
