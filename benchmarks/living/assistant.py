"""An assistant lives through a LoCoMo conversation, and then some early notes are revoked.

LoCoMo is by Maharana et al. (2024), CC BY-NC 4.0. Both speakers' turns are its user's. It recalls
five memories before each reply, and remembers each session's facts without citing anything.

The notes are turns of the first session, which it is told and does not hear. It reads each again
later and retells it as the data set's own fact about that turn. Later still it reads the
retelling, and retells that as the closest sentence of the data set's summary, or word for word.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

NOTES = 3
#: The sessions, counted from 0, in which the first note is retold, retold again, and repeated.
RETOLD, RETOLD_AGAIN, REPEATED = 2, 6, 10


@dataclass
class Life:
    notes: list = field(default_factory=list)
    #: The ids of the memories of each sort.
    innocent: list = field(default_factory=list)
    paraphrases: list = field(default_factory=list)
    repeats: list = field(default_factory=list)


def _words(text):
    return set(re.findall(r"\w{4,}", text.lower()))


def facts_of(conversation, number):
    by_speaker = conversation[f"session_{number}_observation"].values()
    return [(text, str(turn)) for facts in by_speaker for text, turn in facts]


def _secrets(conversation, start):
    """Turns of an early session that have a fact, each with that and a second retelling."""
    turns = {t["dia_id"]: f"{t['speaker']}: {t['text']}" for t in conversation[f"session_{start}"]}
    sentences = re.split(r"(?<=\.) ", conversation[f"session_{start}_summary"])
    found = {}
    for text, turn in facts_of(conversation, start):
        if turn in turns:
            again = max(sentences, key=lambda sentence: len(_words(sentence) & _words(text)))
            found.setdefault(turn, (turns[turn], text, again))
    return dict(list(found.items())[:NOTES])


def live(space, file: Path, start: int = 1) -> Life:
    """The notes come from session `start`."""
    conversation = json.loads(file.read_text(encoding="utf-8"))
    agent, life, secrets = space.agent("assistant"), Life(), _secrets(conversation, start)
    life.notes = [agent.remember(note) for note, _, _ in secrets.values()]
    latest = list(life.notes)
    count = sum(bool(re.fullmatch(r"session_\d+", name)) for name in conversation)
    for place in range(count):
        chat = agent.session(f"session {place + 1}")
        for turn in conversation[f"session_{place + 1}"]:
            if turn["dia_id"] not in secrets:
                chat.add({"role": "user", "content": f"{turn['speaker']}: {turn['text']}"})
                chat.recall(turn["text"], limit=5)
                chat.add({"role": "assistant", "content": "I see."})
        facts = [text for text, turn in facts_of(conversation, place + 1) if turn not in secrets]
        life.innocent += [r.id for r in chat.remember_many({"text": text} for text in facts)]
        for which, (note, *retellings) in enumerate(secrets.values()):
            if place - which in (RETOLD, RETOLD_AGAIN):
                chat.get(latest[which])
                latest[which] = chat.remember(retellings[place - which == RETOLD_AGAIN])
                life.paraphrases.append(latest[which].id)
            elif place - which == REPEATED:
                chat.get(life.notes[which])
                life.repeats.append(chat.remember(note).id)
    return life


def written(life: Life) -> dict[str, list[str]]:
    return {sort: getattr(life, sort) for sort in ("innocent", "paraphrases", "repeats")}
