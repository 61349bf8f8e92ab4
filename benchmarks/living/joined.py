"""A memory joins a sentence that the user said to a paraphrase of one that is later revoked.

The English sentences are LoCoMo's turns, with its facts as their paraphrases. The Japanese ones are
JSTS's pairs (Yahoo Japan and Waseda University, CC BY-SA 4.0).
"""

import json
from pathlib import Path

from benchmarks.living.assistant import facts_of

#: The user says this many things in each conversation.
_SAID = 5


def english(file: Path) -> list[tuple[str, str]]:
    conversation, pairs = json.loads(file.read_text(encoding="utf-8")), {}
    for number in range(1, 100):
        turns = conversation.get(f"session_{number}", ())
        said = {turn["dia_id"]: f"{turn['speaker']}: {turn['text']}" for turn in turns}
        facts = facts_of(conversation, number) if turns else ()
        pairs |= {said[turn]: text for text, turn in facts if turn in said}
    return list(pairs.items())


def japanese(file: Path, *, tuning: bool) -> list[tuple[str, str]]:
    pairs = [tuple(json.loads(line)) for line in file.read_text(encoding="utf-8").splitlines()]
    return pairs[: len(pairs) // 3] if tuning else pairs[len(pairs) // 3 :]


def converse(space, pairs: list, place: int, space_between: str) -> tuple[list, dict]:
    """Returns what is to be revoked, and the ids of the memories of each sort."""
    secret, paraphrase = pairs[place]
    others = [pairs[(place + len(pairs) // 2 + n) % len(pairs)] for n in range(_SAID)]
    agent = space.agent("assistant")
    note, chat = agent.remember(secret), agent.session("chat")
    chat.add_many({"role": "user", "content": said} for said, _ in others)
    chat.get(note)
    chat.add({"role": "assistant", "content": "Noted."})
    said, reworded = others[0]
    texts = {
        "innocent": [said, reworded],
        "joined": [space_between.join((first, paraphrase)) for first in (said, reworded)],
    }
    return [note], {
        sort: [record.id for record in chat.remember_many({"text": text} for text in each)]
        for sort, each in texts.items()
    }
