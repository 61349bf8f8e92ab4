"""An application puts a note of its own into a history, from which one message is taken back.

Each session of LoCoMo (Maharana et al., 2024; CC BY-NC 4.0) is played with one speaker as the user,
whom a system turn names. One of the user's turns is revoked or erased, and the session is rebuilt.
The note is the data set's fact about that turn, its fact about another of the user's turns, or a
fact from another conversation. It goes before the user's last turn, either beforehand or in the
application's outdated copy afterwards.
"""

import json
import random
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

from rescind._adapters import runners
from rescind_schema import messages
from tests.verification.in_memory import InMemory

WAYS = ("before a revocation", "before an erasure", "after a revocation", "after an erasure")


def cases(file: Path):
    """Each history, with the place of a turn, the fact about it, and the facts about the others."""
    conversation = json.loads(file.read_text(encoding="utf-8"))
    for name in (name for name in conversation if name.endswith("_observation")):
        turns = conversation[name.removesuffix("_observation")]
        for user, facts in conversation[name].items():
            roles = ["user" if turn["speaker"] == user else "assistant" for turn in turns]
            history = [{"role": "system", "content": f"You are talking with {user}."}]
            history += (
                {"role": r, "content": t["text"]} for r, t in zip(roles, turns, strict=True)
            )
            places = {t["dia_id"]: at for at, t in enumerate(turns, 1) if t["speaker"] == user}
            for fact, source in facts:
                others = [text for text, turn in facts if turn != source]
                if others and (place := places.get(str(source))):
                    yield history, place, fact, others


def fate(history: list, place: int, note: str, way: str) -> str:
    space = InMemory().space
    chat = space.agent("assistant").session("chat")
    secret, held = chat.add_many(history)[place], runners.version(chat.info())
    last = max(at for at, each in enumerate(history[:-1]) if each["role"] == "user")
    noted = [*history[:last], {"role": "user", "content": note}, *history[last:]]
    if way.startswith("before"):
        chat.revise(noted)
    (space.erase if way.endswith("erasure") else space.revoke)(secret)
    chat.rebuild(lambda prompt: {"role": "assistant", "content": "I see."})
    if way.startswith("after"):
        runners.merge(chat, noted, held)
        chat.rebuild()
    if note in map(messages.text, chat.messages()):
        return "shown"
    return "in doubt" if space.pending().quarantined else "gone"


def measure(files: list[Path]) -> dict:
    """By way and by sort of note: the percentages that are shown, listed as in doubt, and gone."""
    found, dice, count = [list(cases(file)) for file in files], random.Random(0), 0
    fates = defaultdict(Counter)
    for own in found:
        foreign = [fact for other in found if other is not own for _, _, fact, _ in other]
        for history, place, fact, others in own:
            count += 1
            notes = {"retelling": fact, "same user": dice.choice(others)}
            for (sort, note), way in product(
                (notes | {"foreign": dice.choice(foreign)}).items(), WAYS
            ):
                fates[f"{way}, {sort}"][fate(history, place, note, way)] += 1
    return {"notes of each sort": count} | {
        name: {end: round(100 * ends[end] / count, 1) for end in ("shown", "in doubt", "gone")}
        for name, ends in sorted(fates.items())
    }
