"""The entailment model's answers, worked out once for all settings and kept in a file."""

import json
from itertools import combinations
from pathlib import Path

from benchmarks.guard.cases import Case
from rescind.guard._methods import _LIKELY
from rescind_streams.search.embedding.cross_encoder import probabilities

_PAIRS_A_SAVE = 16


class Odds:
    """Stands in for `probabilities`, and gives what it gives."""

    def __init__(self, folder: Path | None) -> None:
        self._file = folder and folder / "odds.jsonl"
        known = self._file.read_text().splitlines() if self._file and self._file.exists() else []
        self._known = {tuple(key): odds for *key, odds in map(json.loads, known)}

    def __call__(self, model: str, label: str, pairs) -> list[float]:
        new = sorted(
            {p for p in pairs if (model, *p) not in self._known}, key=lambda p: len(str(p))
        )
        for start in range(0, len(new), _PAIRS_A_SAVE):
            batch = new[start : start + _PAIRS_A_SAVE]
            for pair, odds in zip(batch, probabilities(model, label, batch), strict=True):
                self._known[model, *pair] = odds
                if self._file:
                    with self._file.open("a") as file:
                        print(json.dumps([model, *pair, odds]), file=file)
        return [self._known[model, *pair] for pair in pairs]

    def prepare(self, model: str, cases: list[Case], embed, similarity: float):
        """Ask in large batches for all that `Entailment` will, which takes half the time."""
        pairs = []
        for case in cases:
            texts = sorted({*case.truth, *case.falsehood, *case.other_facts})
            vectors = dict(zip(texts, embed(texts), strict=True))
            pairs += [
                (a, b) for a, b in combinations(texts, 2) if vectors[a] @ vectors[b] >= similarity
            ]
        odds = self(model, "contradiction", pairs)
        back = [(b, a) for (a, b), one in zip(pairs, odds, strict=True) if one > _LIKELY]
        self(model, "contradiction", back)
