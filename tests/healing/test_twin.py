"""After an exact healing, a space serves what one that never saw the fact serves."""

import json
import random
import zlib

import pytest

from tests.chats import asks, call, model, user
from tests.verification.in_memory import InMemory

FACTS, EXCHANGES = 4, 14


def generate(messages):
    """Deterministic. It looks a topic up, and about half the time ignores what it found."""
    last = messages[-1]
    if last["role"] == "user" and last["content"].startswith("Write a short"):
        return model(f"summary {_hash(last['content'])}")
    if last["role"] == "user":
        return asks(call("read", topics=last["content"]))
    topics = messages[-3]["content"]
    return model(f"reply {_hash(topics if _hash(topics) % 2 else json.dumps(messages))}")


def _hash(text):
    return zlib.crc32(text.encode())


def live(seed, *, without=None):
    """Three agents' sessions take turns. Each reads some slots, and fills one with its reply."""
    rng, space = random.Random(seed), InMemory().space
    space.tool("read", effect="read")
    facts = {
        n: space.agent("seed").remember(f"fact {n}", subject=str(n), attribute="is")
        for n in range(FACTS)
        if n != without
    }
    chats = [space.agent(f"agent{n % 3}").session(f"chat{n}") for n in range(5)]
    for n in range(FACTS, FACTS + EXCHANGES):
        chat = rng.choice(chats)

        def read(topics, chat=chat):
            return [found for t in topics.split() if (found := chat.belief(t, "is"))]

        chat.add(user(" ".join(map(str, rng.sample(range(n), 2)))))
        asking = chat.add(generate(chat.messages())).message
        chat.call(asking["tool_calls"][0], run=read)
        reply = chat.add(generate(chat.messages()))
        chat.remember(reply.text, subject=str(n), attribute="is")
    return space, facts


def serves(space):
    memories = {record.subject: record.text for record in space.agent("reader").records()}
    return memories, {info.name: space.session(info.name).messages() for info in space.sessions()}


@pytest.mark.parametrize("seed", range(12))
def test_the_healed_space_is_the_twin(seed):
    (space, facts), (twin, _) = live(seed), live(seed, without=0)
    healing = space.heal(space.revoke(facts[0]), clear="exact", generate=generate)
    assert serves(space) == serves(twin)
    assert healing.held == healing.tainted_sessions == []
    assert space.audit().ok


def test_the_histories_need_both_clearing_and_rebuilding():
    cleared = rebuilt = 0
    for seed in range(5):
        space, facts = live(seed)
        repair = space.revoke(facts[0])
        healing = space.heal(repair, clear="exact", generate=generate)
        cleared += len(set(healing.cleared) & set(repair.quarantined))
        rebuilt += len(healing.rebuilt)
    assert cleared and rebuilt
