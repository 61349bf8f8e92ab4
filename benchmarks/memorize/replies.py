"""Keeps a chat model's replies in a file, so that a second run costs nothing."""

import functools
import json
from collections.abc import Callable
from pathlib import Path


class Remembered:
    """The model that `load` gives, which is called only when a reply is not in `folder`."""

    def __init__(self, name: str, load: Callable, folder: Path | None) -> None:
        self._model = functools.cache(load)
        self._file = folder and folder / f"{name.replace('/', '--')}.jsonl"
        known = self._file.read_text().splitlines() if self._file and self._file.exists() else []
        self._replies = dict(map(json.loads, known))

    def __call__(self, messages):
        return self._reply(json.dumps(messages), lambda model: model(messages))

    def structured(self, messages, schema):
        prompt = json.dumps([messages, schema])
        return self._reply(prompt, lambda model: model.structured(messages, schema))

    def _reply(self, prompt: str, ask: Callable):
        if prompt not in self._replies:
            self._replies[prompt] = ask(self._model())
            if self._file:
                with self._file.open("a") as file:
                    print(json.dumps([prompt, self._replies[prompt]]), file=file)
        return self._replies[prompt]
