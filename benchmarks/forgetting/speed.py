"""Drafted against exact, and a batch against one at a time, on rebuilds that change the answers."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any

from rescind_schema.messages import Message
from rescind_services.replay.backend import Decoding, Mode
from rescind_services.replay.engine import Engine
from rescind_services.replay.model import Model

from .conversing import Conversation, play, system, user

ROUNDS = 3
DECODING = Decoding(max_new_tokens=32)
SETTINGS: tuple[tuple[Mode, int], ...] = (
    ("exact", 1),
    ("drafted", 1),
    ("exact", 8),
    ("drafted", 8),
)
TRIPS = (
    ("Lisbon", "Oslo"),
    ("Rome", "Cairo"),
    ("Tokyo", "Madrid"),
    ("Paris", "Sydney"),
    ("Berlin", "Lima"),
    ("London", "Bangkok"),
    ("Athens", "Toronto"),
    ("Vienna", "Mumbai"),
)
QUESTIONS = [
    user("Describe the city that I am going to."),
    user("What should I eat there?"),
    user("Write a postcard from there to my sister."),
]
# The system turn, the plan and the model's answer to it come before the revoked turn.
KEPT = 3


def script(right: str, wrong: str) -> list[Message]:
    return [
        system("You are a travel guide."),
        user(f"I am going to {right} next week."),
        system(f"The trip has changed. The traveller is now going to {wrong}."),
        *QUESTIONS,
    ]


def rebuild_all(
    model: Model, mode: Mode, batch: int, originals: list[Conversation]
) -> tuple[float, list[Conversation]]:
    """CPU seconds to rebuild every session from a warm cache, and the sessions."""
    with Engine(model, mode, batch) as engine, ThreadPoolExecutor(batch) as pool:
        for number, original in enumerate(originals):
            messages = original.messages
            play(engine, number, [messages[-2]], Decoding(max_new_tokens=1), messages[:-2])

        def rebuild(number: int) -> Conversation:
            kept, old = originals[number].messages[:KEPT], originals[number].replies[1:]
            return play(engine, number, QUESTIONS, DECODING, kept, old)

        started = time.process_time()
        rebuilt = list(pool.map(rebuild, range(len(originals))))
        return time.process_time() - started, rebuilt


def record(model: Model) -> list[Conversation]:
    with Engine(model) as engine, ThreadPoolExecutor(len(TRIPS)) as pool:
        return list(pool.map(lambda trip: play(engine, trip, script(*trip), DECODING), TRIPS))


def same_turns(left: list[Conversation], right: list[Conversation]) -> int:
    """How many of the turns after the revoked one have the same tokens."""
    count = len(QUESTIONS)
    return sum(
        ours == theirs
        for one, other in zip(left, right, strict=True)
        for ours, theirs in zip(one.tokens[-count:], other.tokens[-count:], strict=True)
    )


def measure(model: Model) -> dict[str, Any]:
    originals = record(model)
    rounds = [
        [rebuild_all(model, mode, batch, originals) for mode, batch in SETTINGS]
        for _ in range(ROUNDS)
    ]
    reference = rounds[0][0][1]
    turns = len(TRIPS) * len(QUESTIONS)
    return {
        "turns": turns,
        "turns_changed": turns - same_turns(originals, reference),
        "settings": [
            {
                "mode": mode,
                "batch": batch,
                "cpu_seconds": [round(runs[index][0], 2) for runs in rounds],
                "speedup": median(runs[0][0] / runs[index][0] for runs in rounds),
                "computed": sum(talk.computed for talk in rounds[0][index][1]),
                "turns_as_exact": min(same_turns(runs[index][1], reference) for runs in rounds),
            }
            for index, (mode, batch) in enumerate(SETTINGS)
        ],
    }


def measure_agreement(model: Model) -> dict[str, Any]:
    """Whether drafting changes a token at this model's dtype."""
    originals = record(model)
    _, exact = rebuild_all(model, "exact", len(TRIPS), originals)
    _, drafted = rebuild_all(model, "drafted", len(TRIPS), originals)
    return {
        "turns": len(TRIPS) * len(QUESTIONS),
        "turns_as_exact": same_turns(drafted, exact),
        "exact_shares_passes": model.steady,
    }
