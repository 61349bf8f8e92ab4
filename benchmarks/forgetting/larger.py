"""The main comparison again on a larger model. It is slow, so it saves after each session."""

import json
import tempfile
from pathlib import Path
from typing import Any

import rescind
from rescind_services.replay import Worker
from rescind_services.replay.engine import Engine
from rescind_services.replay.model import Model

from .cases import Case, cases, gives_away
from .leaks import DECODING, converse
from .probing import Prober

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# Half the memory of float32.
DTYPE = "bfloat16"
SAMPLES = 2


def session(space: rescind.Space, worker: Worker, prober: Prober, case: Case, seed: int) -> Any:
    """One case: which probes give it away before and after a replay, and is that the twin?"""
    agent = space.agent("assistant")
    memories = [agent.remember(text) for text in case.memories]
    chat, twin = agent.session("told"), agent.session("twin")
    told = converse(chat, worker.model_for(space, chat), case, memories)
    never_told = converse(twin, worker.model_for(space, twin), case)
    space.revoke(memories)
    worker.repair(space)
    contexts = {"delete the memory": told, "replay, exact": chat.messages()}
    leaks = {}
    for method, context in contexts.items():
        answers = prober.answers(context, [asked for asked, _ in case.questions.values()], seed)
        leaks[method] = {
            kind: sum(gives_away(answer, word) for answer in samples)
            for (kind, (_, word)), samples in zip(case.questions.items(), answers, strict=True)
        }
    return {"leaks": leaks, "same_as_twin": chat.messages() == never_told}


def measure(path: Path) -> None:
    """Add to the results at `path`, from the first session that they lack."""
    result = {"model": MODEL, "dtype": DTYPE, "samples": SAMPLES, "sessions": []}
    if path.exists():
        result = json.loads(path.read_text())
    model = Model(MODEL, "cpu", DTYPE)
    prober, engine = Prober(model, SAMPLES), Engine(model, cache_bytes=1 << 27)
    with (
        tempfile.TemporaryDirectory() as folder,
        rescind.open(folder) as ledger,
        Worker(ledger, engine, DECODING) as worker,
    ):
        for number, case in list(enumerate(cases()))[len(result["sessions"]) :]:
            space = ledger.space(f"case-{number}")
            result["sessions"].append(session(space, worker, prober, case, number))
            draft = path.with_suffix(".tmp")
            draft.write_text(json.dumps(result, indent=1) + "\n")
            draft.replace(path)
