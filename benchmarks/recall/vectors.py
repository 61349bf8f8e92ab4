"""An embedder for runs that meet the same texts again and again."""

import functools

from rescind_streams.search.embedding.embedder import Embedder


def remembering(model: str):
    embedder = Embedder(model)
    vector = functools.cache(lambda text: embedder.vectors([text])[0])
    return lambda texts: [vector(text) for text in texts]
