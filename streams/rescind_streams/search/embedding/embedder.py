"""Texts to vectors, by a named model or by the user's own callable."""

import functools
import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Protocol, runtime_checkable

import numpy
from msgspec import Struct, msgpack

from rescind_schema.errors import Invalid
from rescind_schema.stored import codec
from rescind_streams.search.embedding.model_files import settings
from rescind_streams.search.embedding.network import MAX_TOKENS, Network


@runtime_checkable
class Embeddings(Protocol):
    """An embedder that tells queries from documents. LangChain's have this shape."""

    def embed_documents(self, texts: list[str], /) -> Any:
        """One vector for each text that is stored."""

    def embed_query(self, text: str, /) -> Any:
        """The vector for a query."""


_Function = Callable[[list[str]], Any]
Embed = _Function | Embeddings

# sentence-transformers/all-MiniLM-L6-v2 as exported to ONNX: the same weights, without torch.
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_DEFAULT_NAMES = ("default", "sentence-transformers/all-MiniLM-L6-v2", DEFAULT_MODEL)
_DEFAULT_MAX_TOKENS = 256
_KNOWN_LAYERS = {"Transformer", "Pooling", "Normalize"}
_FLOAT_BYTES = 4
#: Two models of one width would mix silently, so a nameless callable is known by what it makes of
#: this text. A few projections are kept, not a hash, as hosted models vary in their last digits.
_PROBE = "Which model is this? 1 quick brown fox, 2 lazy dogs."
_PROJECTIONS = 4
_PROJECTION_TOLERANCE = 0.05


class _Part(Struct, array_like=True, gc=False):
    """A record's sealed vectors, one for each of its passages, as they are stored."""

    embedder: str
    fingerprint: tuple[float, ...]
    #: Little-endian float32, one after another.
    vectors: bytes
    count: int = 1


_decode = msgpack.Decoder(_Part).decode


class Embedder:
    """Checks what a model returns and marks it, so that two models' vectors are never compared."""

    def __init__(self, choice: str | Embed) -> None:
        self._width: int | None = None
        if isinstance(choice, str) and choice:
            self.name, named = DEFAULT_MODEL if choice in _DEFAULT_NAMES else choice, True
            self._embed: _Function = lambda texts: _sentence_model(self.name)(texts)
        elif callable(choice) or isinstance(choice, Embeddings):
            name = getattr(choice, "name", None)
            named = isinstance(name, str)
            unnamed = getattr(choice, "__qualname__", type(choice).__qualname__)
            self.name = str(name if named else unnamed)
            self._embed = choice if callable(choice) else choice.embed_documents
        else:
            raise Invalid('embedder takes "default", a model\'s name, or a callable on texts')
        self._embed_query = self._embed
        if isinstance(choice, Embeddings):
            self._embed_query = lambda texts: [choice.embed_query(text) for text in texts]
        self._fingerprint: tuple[float, ...] | None = () if named else None

    def vectors(self, texts: Sequence[str]) -> Any:
        """A float32 array with one row of unit length for each text."""
        return _unit(self._rows(self._embed, texts))

    def query_vector(self, query: str) -> bytes:
        """Of unit length, as float32."""
        return bytes(_unit(self._rows(self._embed_query, [query])).tobytes())

    def parts(self, records: Sequence[Sequence[str]]) -> list[bytes]:
        """What to seal with each record, given its passages."""
        if not records:
            return []
        rows = self._rows(self._embed, [passage for passages in records for passage in passages])
        ends = pairwise(accumulate(map(len, records), initial=0))
        return [
            codec.encode(_Part(self.name, self._fingerprint or (), rows[a:b].tobytes(), b - a))
            for a, b in ends
        ]

    def vectors_in(self, data: bytes | None) -> list[bytes]:
        """The vectors in a sealed part, if this embedder made them. It must have run once."""
        if data is None:
            return []
        part, fingerprint = _decode(data), self._fingerprint or ()
        size = len(part.vectors) // part.count
        ours = (
            part.embedder == self.name
            and size // _FLOAT_BYTES == self._width
            and len(part.fingerprint) == len(fingerprint)
            and math.dist(part.fingerprint, fingerprint) < _PROJECTION_TOLERANCE
        )
        return [part.vectors[n * size : (n + 1) * size] for n in range(part.count) if ours]

    def _rows(self, embed: _Function, texts: Sequence[str]) -> Any:
        rows = self._checked(embed, texts)
        if self._fingerprint is None:
            self._fingerprint = self._probe()
        return rows

    def _checked(self, embed: _Function, texts: Sequence[str]) -> Any:
        answer = embed(list(texts))
        try:
            rows = numpy.asarray(answer, "<f4")
        except (TypeError, ValueError) as error:
            raise Invalid(f"the embedder must return rows of numbers: {error}") from None
        if rows.ndim != 2 or len(rows) != len(texts) or not rows.size:
            raise Invalid(
                f"the embedder returned the shape {rows.shape} for {len(texts)} texts; "
                "it must return one vector for each"
            )
        if not math.isfinite(numpy.vdot(rows, rows)):
            raise Invalid("the embedder returned a number that is not finite")
        self._width = self._width or rows.shape[1]
        if rows.shape[1] != self._width:
            raise Invalid(f"the embedder's width changed from {self._width} to {rows.shape[1]}")
        return rows

    def _probe(self) -> tuple[float, ...]:
        try:
            [vector] = _unit(self._checked(self._embed, [_PROBE]))
        except LookupError:
            # A table of vectors that were computed beforehand knows only its own texts.
            return ()
        places = numpy.arange(1, _PROJECTIONS * len(vector) + 1).reshape(_PROJECTIONS, -1)
        return tuple((numpy.sin(places**2) @ vector).tolist())


def _unit(rows: Any) -> Any:
    return rows / numpy.maximum(numpy.sqrt(numpy.einsum("ij,ij->i", rows, rows))[:, None], 1e-30)


@functools.cache
def _sentence_model(model: str) -> _Function:
    first_token, max_tokens = _recipe(model)
    network = Network(model, "AutoModel", max_tokens)

    def embed(texts: list[str]) -> list[Any]:
        rows: dict[int, Any] = {}
        for positions, states, mask in network.run([(text,) for text in texts]):
            # A sum points the same way as a mean, and only the direction is kept.
            pooled = states[:, 0] if first_token else numpy.einsum("btd,bt->bd", states, mask)
            rows.update(zip(positions, pooled, strict=True))
        return [rows[at] for at in range(len(texts))]

    return embed


def _recipe(model: str) -> tuple[bool, int]:
    """Whether the model is read at its first token or by the mean, and how many tokens it takes."""
    if model == DEFAULT_MODEL:
        return False, _DEFAULT_MAX_TOKENS
    layers = {layer["type"].rpartition(".")[2] for layer in settings(model, "modules.json")}
    pooling = settings(model, "1_Pooling/config.json")
    first_token = bool(pooling.get("pooling_mode_cls_token"))
    if layers - _KNOWN_LAYERS or not (first_token or pooling.get("pooling_mode_mean_tokens", True)):
        raise Invalid(
            f"the model {model!r} needs more than mean or first-token pooling; "
            "load it with its own library and pass a callable as the embedder"
        )
    max_tokens = settings(model, "sentence_bert_config.json").get("max_seq_length")
    return first_token, max_tokens or MAX_TOKENS
