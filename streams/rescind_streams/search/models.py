"""The optional models of a ledger's search."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    from rescind_streams.search.embedding.cross_encoder import Rerank
    from rescind_streams.search.embedding.embedder import Embed, Embedder


class Models(NamedTuple):
    """One is shared by all of a ledger's spaces."""

    embedder: Embedder | None = None
    reranker: Rerank | None = None

    @classmethod
    def chosen(cls, embedder: str | Embed | None, reranker: str | Rerank | None) -> Self:
        """Each is "default", a model's name or folder, a callable, or None."""
        if embedder is None and reranker is None:
            return cls()
        from rescind_streams.search.embedding import cross_encoder
        from rescind_streams.search.embedding.embedder import Embedder

        return cls(
            None if embedder is None else Embedder(embedder),
            None if reranker is None else cross_encoder.reranker(reranker),
        )


NO_MODELS = Models()
