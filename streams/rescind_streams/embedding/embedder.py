"""Texts to vectors, by a named model or by the user's own callable."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from rescind_schema.errors import Invalid
from rescind_streams.embedding.model_files import settings
from rescind_streams.embedding.network import MAX_TOKENS, Network

Embed = Callable[[list[str]], Any]

# sentence-transformers/all-MiniLM-L6-v2 as exported to ONNX: the same weights, without torch.
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_DEFAULT_NAMES = ("default", "sentence-transformers/all-MiniLM-L6-v2", DEFAULT_MODEL)
_DEFAULT_MAX_TOKENS = 256
_KNOWN_LAYERS = {"Transformer", "Pooling", "Normalize"}


class Embedder:
    """Checks what a model returns, and names it, so that two models' vectors are never compared."""

    def __init__(self, choice: str | Embed) -> None:
        if isinstance(choice, str) and choice:
            self.name = DEFAULT_MODEL if choice in _DEFAULT_NAMES else choice
            self._embed: Embed = lambda texts: _sentence_model(self.name)(texts)
        elif callable(choice):
            self.name = _name_of(choice)
            self._embed = choice
        else:
            raise Invalid('embedder takes "default", a model\'s name, or a callable on texts')

    def vectors(self, texts: Sequence[str]) -> Any:
        """A float32 array with one row of unit length for each text."""
        answer = self._embed(list(texts))
        try:
            rows = numpy.asarray(answer, "<f4")
        except (TypeError, ValueError) as error:
            raise Invalid(
                f"the embedder {self.name} must return rows of numbers: {error}"
            ) from None
        if rows.ndim != 2 or len(rows) != len(texts) or not rows.size:
            raise Invalid(
                f"the embedder {self.name} returned the shape {rows.shape} for {len(texts)} "
                "texts; it must return one vector for each"
            )
        lengths = numpy.sqrt(numpy.einsum("ij,ij->i", rows, rows))[:, None]
        if not numpy.isfinite(lengths).all():
            raise Invalid(f"the embedder {self.name} returned a number that is not finite")
        return rows / numpy.maximum(lengths, 1e-30)

    def packed(self, texts: Sequence[str]) -> list[bytes]:
        """The same vectors as they are sealed: little-endian float32."""
        return [row.tobytes() for row in self.vectors(texts)] if texts else []


def _name_of(embed: Embed) -> str:
    name = getattr(embed, "name", None)
    if isinstance(name, str):
        return name
    return str(getattr(embed, "__qualname__", type(embed).__qualname__))


@functools.cache
def _sentence_model(model: str) -> Embed:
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
