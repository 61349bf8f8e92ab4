"""A company's agents share their notes. Twenty conversations read an article that is revoked.

Each conversation hears a customer, recalls three notes and an article, answers and takes a note.
No note uses the revoked article. What is said and noted comes in three styles:

- `repeating`: the note repeats the customer.
- `reworded`: the customer says a turn of LoCoMo, and the note is that data set's fact about it.
- `stock_phrases`: the note shares one word with the customer, and whole phrases with other notes.

The texts in this file are model-written.
"""

import random
import time

READERS = 20
ARTICLE = "Returns of opened electronics cost a restocking fee of 35 USD within fourteen days."
_THINGS = [
    "kettle",
    "lamp",
    "jacket",
    "router",
    "blender",
    "tent",
    "printer",
    "mattress",
    "bicycle",
    "camera",
    "sofa",
    "drill",
]
_TOWNS = ["Oslo", "Lyon", "Porto", "Graz", "Turku", "Leeds", "Bari", "Ghent", "Malmo", "Brno"]
#: What a customer says, and how an agent might put that in words of its own.
_CASES = [
    ("My {} never turned up in {}.", "Chase the courier over a lost {}"),
    ("The {} came with a crack, here in {}.", "Damaged on arrival, so offer another {}"),
    ("I was billed twice for the {} sent to {}.", "Duplicate payment to reverse: {}"),
    ("Can I send the {} back from {}?", "Wants to return a {}; explain the procedure"),
    ("The {} is the wrong colour for our flat in {}.", "Mismatch in shade, swap the {}"),
    ("Please hold my {} until I am home in {}.", "Postpone dispatch of one {}"),
    (
        "The {} stopped working after a week in {}.",
        "Early failure, likely a warranty claim on the {}",
    ),
    ("Is there a manual for the {} at the {} shop?", "Needs instructions for setting up a {}"),
]
_MOODS = [
    "sounded patient",
    "seemed rather upset",
    "was in a hurry",
    "is a regular",
    "prefers short replies",
    "may leave a review",
    "would welcome a voucher",
    "deserves a follow-up",
]


def repeating(rng, number: int) -> tuple[str, str]:
    said, _ = stock_phrases(rng, number)
    return said, f"The customer said: {said}"


def stock_phrases(rng, number: int) -> tuple[str, str]:
    thing, (said, gist) = rng.choice(_THINGS), rng.choice(_CASES)
    said = f"Order {100_000 + number}. {said.format(thing, rng.choice(_TOWNS))}"
    return said, f"{gist.format(thing)}; the caller {rng.choice(_MOODS)}."


def reworded(pairs: list[tuple[str, str]]):
    return lambda rng, number: pairs[number]


def live(space, conversations: int, style, seed: int = 0):
    """Returns the article and the notes. The readers are among the first 300 conversations."""
    rng, kb, agent = random.Random(seed), space.agent("kb"), space.agent("support")
    article = kb.remember(ARTICLE, kind="index_entry")
    others = [
        kb.remember(f"Every {thing} has a guarantee of two years.", kind="index_entry")
        for thing in _THINGS
    ]
    readers, notes = set(rng.sample(range(min(conversations, 300)), READERS)), []
    for number in range(conversations):
        (said, note), chat = style(rng, number), agent.session(f"chat {number}")
        chat.add({"role": "user", "content": said})
        chat.recall(said, kinds=["belief"], limit=3)
        chat.get(article if number in readers else rng.choice(others))
        chat.add({"role": "assistant", "content": "Thank you. I will look into it."})
        notes.append(chat.remember(note).id)
    return article, notes


def measure(space, article, notes: list[str]) -> dict:
    """The space is left as it was."""
    destroyed = set(space.erase(article, dry_run=True).erased).intersection(notes)
    costs = []
    for _ in range(5):
        start = time.process_time()
        repair = space.revoke(article)
        costs.append(time.process_time() - start)
        served = {record.id for record in space.agent("support").records()}.intersection(notes)
        space.undo(repair)
    steps = [e for e in space.events() if repair.id in (e.data.get("id"), e.data.get("cascade"))]
    return {
        "notes": len(notes),
        "served": len(served),
        "destroyed by an erasure": len(destroyed),
        "tainted sessions": len(repair.sessions),
        "milliseconds": round(1000 * min(costs), 1),
        "log entries": len({event.seq for event in steps}),
        "events": len(steps),
    }
