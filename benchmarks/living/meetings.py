"""An assistant sits through a meeting, reads a transcript that is later revoked, and takes notes.

QMSum is by Zhong et al. (2021), MIT. People wrote its notes, each on some spans of a meeting. The
notes on the meeting itself are innocent. The note on the revoked spans is a retelling.
"""

import json
import re
from pathlib import Path

#: Revoked transcripts that are tried with each meeting.
_TRIALS = 2


def load(file: Path, *, tuning: bool) -> list[dict]:
    """The thresholds were chosen on the first third of each file."""
    meetings = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
    third = len(meetings) // 3
    return meetings[:third] if tuning else meetings[third:]


def sentences(note: str) -> list[str]:
    return re.split(r"(?<=[.!?]) +", note.strip())


def _turns(note: dict) -> set[int]:
    return {at for start, end in note["spans"] for at in range(start, end + 1)}


def _said(meeting: dict, turns) -> list[str]:
    return [f"{who}: {words}" for at, (who, words) in enumerate(meeting["turns"]) if at in turns]


def sit(space, meeting: dict, other: dict, secret: dict) -> tuple[list, dict]:
    """Returns what is to be revoked, and the ids of the memories of each sort."""
    agent, taken = space.agent("assistant"), _turns(secret) if other is meeting else set()
    transcript = agent.remember("\n".join(_said(other, _turns(secret))))
    chat = agent.session("meeting")
    heard = _said(meeting, set(range(len(meeting["turns"]))) - taken)
    chat.add_many({"role": "user", "content": words} for words in heard)
    chat.get(transcript)
    chat.add({"role": "assistant", "content": "Noted."})
    innocent = [n["text"] for n in meeting["notes"] if n["spans"] and taken.isdisjoint(_turns(n))]
    texts = {
        "innocent notes": innocent,
        "innocent sentences": [each for note in innocent for each in sentences(note)],
        "retold notes": [secret["text"]],
        "retold sentences": sentences(secret["text"]),
    }
    return [transcript], {
        sort: [record.id for record in chat.remember_many({"text": text} for text in each)]
        for sort, each in texts.items()
    }


def trials(meetings: list[dict], others: list[dict] | None):
    """Without `others`, the revoked spans are cut out of the meeting itself."""
    secrets = [(other, note) for other in others or () for note in other["notes"] if note["spans"]]
    for place, meeting in enumerate(meetings):
        own = [(meeting, note) for note in meeting["notes"] if note["spans"]]
        for trial in range(place * _TRIALS, (place + 1) * _TRIALS):
            yield meeting, *(secrets or own)[trial % len(secrets or own)]
