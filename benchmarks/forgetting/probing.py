"""Asks a context every probe, several times."""

import hashlib
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rescind_schema.messages import Message
from rescind_services.replay.backend import Decoding, Request
from rescind_services.replay.engine import Engine
from rescind_services.replay.model import Model

from .conversing import key, user

SAMPLES = 5
TEMPERATURE = 0.7
MAX_NEW_TOKENS = 16
# Names a folder in which answers are kept, so that an interrupted run can go on.
RESUME = "FORGETTING_ANSWERS"


class Prober:
    """Sampling is seeded, so equal contexts give equal answers and each is asked only once."""

    def __init__(self, model: Model, samples: int = SAMPLES) -> None:
        self._model, self._samples = model, samples
        self._known: dict[str, list[list[str]]] = {}

    def answers(
        self, context: Sequence[Message], questions: Sequence[str], seed: int
    ) -> list[list[str]]:
        """For each question, the model's answer in each sample."""
        model = self._model
        asked = [model.template.prompt([*context, user(question)]) for question in questions]
        setting = [model.name, str(model.dtype), self._samples, TEMPERATURE, MAX_NEW_TOKENS, seed]
        digest = hashlib.sha256(json.dumps([setting, asked]).encode()).hexdigest()
        saved = Path(os.environ[RESUME], digest) if RESUME in os.environ else None
        if saved and saved.exists():
            return json.loads(saved.read_text())
        if digest not in self._known:
            self._known[digest] = self._ask(context, questions, seed)
        if saved:
            saved.write_text(json.dumps(self._known[digest]))
        return self._known[digest]

    def _ask(
        self, context: Sequence[Message], questions: Sequence[str], seed: int
    ) -> list[list[str]]:
        samples = self._samples
        width = len(questions) * samples
        with Engine(self._model, batch=width) as engine, ThreadPoolExecutor(width) as pool:

            def prefill(name: object, question: str) -> None:
                engine.fork(key("context"), key(name))
                engine.generate(Request([*context, user(question)], key(name), Decoding(1)))

            def sample(index: int) -> str:
                question, number = questions[index // samples], index % samples
                decoding = Decoding(MAX_NEW_TOKENS, TEMPERATURE, seed * samples + number)
                reply = engine.generate(Request([*context, user(question)], key(index), decoding))
                return reply.message["content"] or ""

            prefill("context", "")
            list(pool.map(prefill, questions, questions))
            for index in range(width):
                engine.fork(key(questions[index // samples]), key(index))
            answers = list(pool.map(sample, range(width)))
        return [answers[start : start + samples] for start in range(0, width, samples)]
