"""Short sequences of messages, and the facts that should be current after each.

A line of tuning.txt is a `Topic`, or else a question, a reply and a pattern for the fact that the
reply states. Each line of held_out.jsonl is a sequence of its own, worded as people chat, and some
are not in English. A language model wrote and labelled each file before it had been run; no person
has checked them.
"""

import json
import re
from pathlib import Path
from typing import NamedTuple


class Topic(NamedTuple):
    """Five things that a user might say of one matter, and patterns for its two values."""

    old: str
    new: str
    first: str
    paraphrase: str
    change: str
    retraction: str
    #: Somebody else has the new value.
    other: str


class Sequence(NamedTuple):
    kind: str
    #: Each is said in a session of its own, as a question of the assistant's (or "") and a reply.
    exchanges: list[tuple[str, str]]
    #: For each current fact, the patterns that it has to match.
    current: list[tuple[str, ...]]
    #: Something was taken back, and one memory may be left that denies it.
    may_deny: bool = False


_DENIAL = re.compile(
    r"\b(no|not|never|cannot|sold|left(?!-)|cancel+ed|stop(ped)?|former|used to|quit|ended|gave up"
    r"|given up|scrapped|pulled out|off|done with|ne|nicht)\b|n't"
)


def held_out() -> list[Sequence]:
    text = Path(__file__).with_name("held_out.jsonl").read_text(encoding="utf-8")
    return [
        Sequence(
            line["kind"],
            [(line.get("question", ""), said) for said in line["said"]],
            line["current"],
            line.get("may_deny", False),
        )
        for line in map(json.loads, text.splitlines())
    ]


def tuning() -> list[Sequence]:
    text = Path(__file__).with_name("tuning.txt").read_text(encoding="utf-8")
    lines = [line.split("|") for line in text.splitlines()]
    topics = [Topic(*line) for line in lines if len(line) == len(Topic._fields)]
    references = lines[len(topics) :]
    found = []
    for topic, following in zip(topics, [*topics[1:], topics[0]], strict=True):
        old, person = (topic.old,), topic.other.split()[2].removesuffix("'s").lower()
        relative = f"{person}|{topic.other.split()[1]}"
        for kind, second, current in (
            ("new fact", following.first, [old, (following.old,)]),
            ("repeat", topic.first, [old]),
            ("paraphrase", topic.paraphrase, [old]),
            ("change", topic.change, [(topic.new,)]),
            ("retraction", topic.retraction, []),
            ("another person", topic.other, [old, (topic.new, relative)]),
        ):
            exchanges = [("", topic.first), ("", second)]
            found.append(Sequence(kind, exchanges, current, kind == "retraction"))
    return found + [Sequence("reference", [(q, reply)], [(key,)]) for q, reply, key in references]


def is_exact(sequence: Sequence, memories: list[str]) -> bool:
    """Whether there is one memory for each current fact, and no other."""
    left = [text.lower() for text in memories]
    for patterns in sequence.current:
        stating = (t for t in left if all(re.search(p, t) for p in patterns))
        if (text := next((t for t in stating if not _DENIAL.search(t)), None)) is None:
            return False
        left.remove(text)
    return not left or bool(sequence.may_deny and len(left) == 1 and _DENIAL.search(left[0]))
