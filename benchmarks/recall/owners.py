"""What `memory=True` adds to a reply, among 100,000 memories of 1,000 owners."""

import json
import random
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

import rescind
from rescind._adapters.memory import attach

OWNERS, EACH, REPLIES = 1000, 100, 300


def compare(files: list[Path]) -> None:
    """Replies with and without it alternate. Only their own thread's CPU counts."""
    conversations = [json.loads(file.read_text(encoding="utf-8")) for file in files]
    sessions = (each for one in conversations for name, each in one.items() if name[-1].isdigit())
    said = [t["text"] for turns in sessions if isinstance(turns, list) for t in turns]
    chance = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        with rescind.open(folder) as ledger:
            agent = ledger.space().agent("assistant")
            for owner in map(str, range(OWNERS)):
                facts = (f"The user said: {text[:80]}" for text in chance.sample(said, EACH))
                agent.remember_many({"text": fact, "owner": owner} for fact in facts)
                agent.recall("user", owner=owner)
        with rescind.open(folder) as ledger:
            agent = ledger.space().agent("assistant")
            report("an owner's first reply in a process", agent, said, chance)
            for owner in map(str, range(OWNERS)):
                agent.recall("user", owner=owner)
            report("later replies, with every owner loaded", agent, said, chance)


def report(name: str, agent, said: list[str], chance) -> None:
    memory, backend = attach(True, owned=True), agent._channel.backend
    seconds, requests = {False: [], True: []}, {}
    for owner in map(str, chance.sample(range(OWNERS), REPLIES)):
        for remembers in seconds:
            asked = {"role": "user", "content": chance.choice(said)}
            with mock.patch.object(backend, "call", wraps=backend.call) as call:
                start = time.thread_time()
                chat = agent.session(f"{name}/{owner}/{remembers}", owner=owner)
                chat.add(asked)
                if remembers:
                    assert memory.recall(chat, [asked])
                chat.add({"role": "assistant", "content": "Noted."})
                requests[remembers] = call.call_count
                if remembers:
                    memory.memorize(chat, lambda messages: '{"items": []}')
                seconds[remembers].append(time.thread_time() - start)
            rescind.Memory.wait()
    without, with_it = (median(each) * 1000 for each in seconds.values())
    print(
        f"{name}: {without:.1f} ms of CPU without memory and {with_it:.1f} ms with it; "
        f"{requests[True] - requests[False]} more request"
    )
