"""Evidence recall on LoCoMo (Maharana et al., 2024; CC BY-NC 4.0), through the public API."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

#: Category 5 is questions that the conversation does not answer.
CATEGORIES = (1, 2, 3, 4)
DEPTH = 10


def remember(space, file: Path, *, in_sessions: bool = True, dated: bool = True) -> list[dict]:
    """Write one memory a turn, and return the conversation's questions."""
    conversation = json.loads(file.read_text(encoding="utf-8"))
    agent = space.agent("reader")
    for name in filter(re.compile(r"session_\d+").fullmatch, conversation):
        held = conversation[f"{name}_date_time"]
        time = datetime.strptime(held, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        (agent.session(name) if in_sessions else agent).remember_many(
            {
                "text": f"{turn['speaker']}: {turn['text']}",
                "metadata": {"turn": turn["dia_id"]},
                "valid_from": time if dated else None,
            }
            for turn in conversation[name]
        )
    return [qa for qa in conversation["qa"] if qa["category"] in CATEGORIES and qa["evidence"]]


def evidence_recall(space, question: dict) -> float:
    """Evidence ids that the data misspells are kept, and count as missed."""
    found = space.agent("reader").recall(question["question"], limit=DEPTH)
    evidence = set(question["evidence"])
    return len(evidence & {record.metadata["turn"] for record in found}) / len(evidence)
