"""Opening a ledger."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self, overload

from rescind._client import background
from rescind._client.channel import Backend, Channel
from rescind._handles.space import Space
from rescind._handles.subscription import Subscription
from rescind_schema.api.changes import Change, Deletion
from rescind_schema.api.records import Event, Revocation
from rescind_schema.errors import Invalid
from rescind_schema.values import check_space


class Ledger:
    """A set of spaces, in a folder or behind a gateway. `rescind.open` makes one.

    Threads may share it, it may be used after a fork, and several processes may open the same
    folder. It is closed at the end of a `with` block.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def space(self, name: str = "default") -> Space:
        """The operator's handle on a space. The space is created by its first write.

        Args:
            name: Up to 64 lower-case letters, digits, `.`, `_` and `-`.
        """
        return Space(Channel(self._backend, check_space(name)))

    def spaces(self) -> list[str]:
        """The names of the spaces that exist, and that the token may use."""
        return self._backend.spaces()

    def delete_space(self, name: str) -> Deletion:
        """Destroy a space with all its keys, for good. If this is interrupted, call it again.

        Args:
            name: The space. It cannot be used again in this ledger.

        Returns:
            A receipt, which says what the deletion could not reach.
        """
        return self._backend.delete_space(check_space(name))

    @overload
    def subscribe(
        self,
        topic: Literal["revocations"],
        *,
        group: str | None = None,
        spaces: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> Subscription[Revocation]: ...

    @overload
    def subscribe(
        self,
        topic: Literal["events"],
        *,
        group: str | None = None,
        spaces: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> Subscription[Event]: ...

    @overload
    def subscribe(
        self,
        topic: Literal["changes"],
        *,
        group: str | None = None,
        spaces: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> Subscription[Change]: ...

    def subscribe(
        self,
        topic: str,
        *,
        group: str | None = None,
        spaces: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> Subscription[Any]:
        """Follow a topic from where `group` stopped, or from the start.

        Args:
            topic: "changes" for all that is served, withheld, erased or given back; "revocations"
                for a summary of each finished repair; "events" for the whole log.
            group: The ledger keeps its place, and its members share the work.
            spaces: By default every space, present and future.
            timeout: Iteration ends after this many seconds without a message; by default, never.
        """
        names = [spaces] if isinstance(spaces, str) else spaces
        chosen = None if names is None else [check_space(name) for name in names]
        return Subscription(self._backend, topic, group, chosen, timeout)

    def close(self) -> None:
        """Finish memorizing, and close its files or connections. Its handles then fail."""
        background.close(self._backend)
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open(
    where: str | os.PathLike[str],
    *,
    token: str | None = None,
    timeout: float | None = None,
    embedder: str | Callable[[list[str]], Any] | None = None,
    reranker: str | Callable[[str, list[str]], Sequence[float]] | None = None,
) -> Ledger:
    """Open a ledger.

    Args:
        where: A folder, which is made if it is missing, or the URL of a gateway.
        token: For a gateway: an operator's or an agent's token.
        timeout: For a gateway: for how many seconds a call is tried again, with one idempotency
            key, before it raises `Unavailable`. By default 30. If you give it, it also bounds each
            try.
        embedder: For a folder: adds search by meaning. "default" (all-MiniLM-L6-v2, which reads 256
            tokens of a text), the name or folder of a sentence-transformers model (which reads at
            most 512, and gets no prefix such as `query:`), a function from a list of texts to their
            vectors, or an object with `embed_documents` and `embed_query`. Give your own a `name`
            attribute that changes when the model does. Without one, the ledger embeds a fixed
            sentence to recognise it.
        reranker: For a folder: orders the best 30 matches again, or `offset + limit` if that is
            more. "default" (cross-encoder/ms-marco-MiniLM-L6-v2), a cross-encoder's name or folder,
            or a function from a query and a list of texts to their scores.
    """
    if not isinstance(where, str | os.PathLike) or not os.fspath(where):
        raise Invalid("give the path of a folder or the URL of a gateway")
    if isinstance(where, str) and "://" in where:
        if embedder is not None or reranker is not None:
            raise Invalid("a gateway searches with its own models; name them when you start it")
        from rescind._client.remote import Remote

        return Ledger(Remote(where, token, timeout))
    if token is not None:
        raise Invalid("a token is for a gateway's URL; a folder is guarded by its permissions")
    from rescind_streams.embedded import Folder
    from rescind_streams.search.models import Models

    return Ledger(Folder(Path(where).expanduser(), models=Models.chosen(embedder, reranker)))
