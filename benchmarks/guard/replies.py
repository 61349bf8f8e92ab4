"""Keeps a chat model's replies in a file, so that a second run costs nothing."""

import json
from pathlib import Path

from rescind.models import LocalChat


class Remembered:
    def __init__(self, model: str, max_tokens: int, folder: Path | None) -> None:
        self._load = lambda: LocalChat(model, max_tokens=max_tokens)
        self._model = None
        self._file = folder and folder / f"{model.replace('/', '--')}.jsonl"
        known = self._file.read_text().splitlines() if self._file and self._file.exists() else []
        self._replies = dict(map(json.loads, known))

    def __call__(self, messages):
        prompt = json.dumps(messages)
        if prompt not in self._replies:
            self._model = self._model or self._load()
            self._replies[prompt] = self._model(messages)
            if self._file:
                with self._file.open("a") as file:
                    print(json.dumps([prompt, self._replies[prompt]]), file=file)
        return self._replies[prompt]
