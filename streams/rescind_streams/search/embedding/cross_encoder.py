"""Models that read two texts together: slower than comparing vectors, and more exact."""

import functools
import math
from collections.abc import Callable, Sequence

from rescind_schema.errors import Invalid
from rescind_streams.search.embedding.network import Network

Rerank = Callable[[str, list[str]], Sequence[float]]

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def reranker(choice: str | Rerank) -> Rerank:
    """A callable from a query and texts to one score for each text, higher for a better answer."""
    if callable(choice):
        return choice
    if not isinstance(choice, str) or not choice:
        raise Invalid('reranker takes "default", a model\'s name, or a callable')
    model = DEFAULT_RERANKER if choice == "default" else choice
    return lambda query, texts: [row[-1] for row in _logits(model, [(query, t) for t in texts])]


def probabilities(model: str, label: str, pairs: Sequence[tuple[str, str]]) -> list[float]:
    """How likely a classifier finds `label` for each pair."""
    names = _network(model).config.get("id2label", {})
    columns = {name.lower(): int(column) for column, name in names.items()}
    if label not in columns:
        raise Invalid(f"the model {model!r} has no label {label!r}, only {sorted(columns)}")
    weights = ([math.exp(x - max(row)) for x in row] for row in _logits(model, pairs))
    return [row[columns[label]] / sum(row) for row in weights]


def _logits(model: str, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
    rows: dict[int, list[float]] = {}
    for positions, logits, _ in _network(model).run(pairs):
        rows.update(zip(positions, logits.tolist(), strict=True))
    return [rows[at] for at in range(len(pairs))]


@functools.cache
def _network(model: str) -> Network:
    return Network(model, "AutoModelForSequenceClassification")
