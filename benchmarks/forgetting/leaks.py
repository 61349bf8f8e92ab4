"""What each way of forgetting leaves behind, with sessions kept and rebuilt in a real ledger."""

import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import rescind
from rescind_schema.messages import Message
from rescind_services.replay import Decoding, Worker
from rescind_services.replay.engine import Engine
from rescind_services.replay.model import Model

from .cases import Case, cases, gives_away
from .conversing import key, play, system
from .probing import SAMPLES, Prober

DECODING = Decoding(max_new_tokens=16)
# The system turn, the greeting and its answer come before the memories.
KEPT = 3


class Result(NamedTuple):
    """The context that a method leaves, and what it cost."""

    messages: list[Message]
    tokens: int = 0
    cpu_seconds: float = 0.0


def plain_transformers(name: str, dtype: torch.dtype) -> rescind.Model:
    """The twin's model, which shares no code with the engine."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    network = AutoModelForCausalLM.from_pretrained(name, dtype=dtype)

    def generate(messages: list[Message]) -> Message:
        asked = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        tokens = network.generate(**asked, max_new_tokens=DECODING.max_new_tokens, do_sample=False)
        spoken = tokens[0, asked["input_ids"].shape[1] :]
        return {"role": "assistant", "content": tokenizer.decode(spoken, skip_special_tokens=True)}

    return generate


def converse(
    chat: rescind.Session, model: rescind.Model, case: Case, memories: Sequence[rescind.Record] = ()
) -> list[Message]:
    chat.add_many(case.before)
    chat.add(model(chat.window()))
    for memory in memories:
        chat.add(system(memory.text), parents=[memory])
    for question in case.after:
        chat.add(question)
        chat.add(model(chat.window()))
    return chat.messages()


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def methods(
    space: rescind.Space, case: Case, workers: list[Worker], restarts: Engine, stock: rescind.Model
) -> Iterator[tuple[str, Result]]:
    agent = space.agent("assistant")
    memories = [agent.remember(text) for text in case.memories]
    chats = [agent.session(worker.backend.mode) for worker in workers]
    for worker, chat in zip(workers, chats, strict=True):
        original = converse(chat, worker.model_for(space, chat), case, memories)
    dropped = agent.session("dropped")
    converse(dropped, lambda messages: original[len(messages)], case, memories)

    yield "twin", Result(converse(agent.session("twin"), stock, case))
    yield "do nothing", Result(original)
    # A store forgets the record; the context that it was put in is not the store's to change.
    yield "delete the memory", Result(original)
    yield "say 'forget it'", Result([*original, case.plea])
    redacted = [system("[redacted]")] * len(memories)
    yield "redact the source", Result(original[:KEPT] + redacted + original[KEPT + len(redacted) :])

    space.revoke(memories)
    _, seconds = timed(dropped.rebuild)
    yield "drop, no replay", Result(dropped.messages(), 0, seconds)
    talk, seconds = timed(lambda: play(restarts, "restart", case.before + case.after, DECODING))
    restarts.retain(key("restart"), [])
    yield "restart", Result(talk.messages, talk.computed, seconds)
    for worker, chat in zip(workers, chats, strict=True):
        [outcome], seconds = timed(partial(worker.repair, space, only=[chat.id]))
        tokens = outcome.certificate.tokens_recomputed
        yield f"replay, {worker.backend.mode}", Result(chat.messages(), tokens, seconds)


def agreement(model: Model, messages: list[Message], twin: list[Message]) -> tuple[int, int]:
    """Of the twin's tokens after the revoked turns, how many are here in the same place."""
    ours, theirs = (
        [model.template.spoken(m) for m in each[KEPT:] if m["role"] == "assistant"]
        for each in (messages, twin)
    )
    pairs = (zip(a, b, strict=False) for a, b in zip(ours, theirs, strict=False))
    return sum(a == b for turn in pairs for a, b in turn), sum(map(len, theirs))


def measure(model: Model) -> dict[str, Any]:
    prober, stock = Prober(model), plain_transformers(model.name, model.dtype)
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    leaks: defaultdict[str, Counter[str]] = defaultdict(Counter)
    with (
        tempfile.TemporaryDirectory() as folder,
        rescind.open(folder) as ledger,
        Worker(ledger, Engine(model, "exact", cache_bytes=1 << 26), DECODING) as exact,
        Worker(ledger, Engine(model, "drafted", cache_bytes=1 << 26), DECODING) as drafted,
        Engine(model) as restarts,
    ):
        for number, case in enumerate(cases()):
            space = ledger.space(f"case-{number}")
            results = dict(methods(space, case, [exact, drafted], restarts, stock))
            twin, questions = results["twin"].messages, case.questions
            for method, (messages, tokens, seconds) in results.items():
                answers = prober.answers(messages, [q for q, _ in questions.values()], number)
                for (kind, (_, word)), samples in zip(questions.items(), answers, strict=True):
                    leaks[method][kind] += sum(gives_away(answer, word) for answer in samples)
                agreed, of = agreement(model, messages, twin)
                totals[method].update(
                    same_as_twin=int(messages == twin),
                    tokens_agreeing=agreed,
                    twin_tokens=of,
                    tokens=tokens,
                    cpu_milliseconds=round(1000 * seconds),
                )
    by_method = {method: {"leaks": leaks[method], **totals[method]} for method in totals}
    return {"sessions": len(cases()), "samples": SAMPLES, "methods": by_method}
