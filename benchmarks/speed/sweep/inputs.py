"""Calls whose own input can be large, and how long each holds its space."""

import json
import time
import tracemalloc
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, islice
from pathlib import Path
from unittest.mock import patch

import rescind
from benchmarks.speed.corpus import sentences
from benchmarks.speed.measure import Finding
from benchmarks.speed.sweep.calls import reply, user
from benchmarks.speed.sweep.spaces import cpu_of
from rescind_streams.engine.loop import Engine

Work = Callable[[], object]
_TARGET = 13
#: The longest that one step should keep the other callers of its space waiting.
_HOLD_SECONDS = 2


def _texts(number: int) -> list[str]:
    return list(islice(sentences(7, 10), number))


def _turns(number: int) -> list[dict[str, str]]:
    return [(reply() if n % 2 else user()) for n in range(number)]


def _batch(space: rescind.Space, size: int) -> Work:
    return partial(space.agent("a").remember_many, [{"text": text} for text in _texts(size)])


def _one_slot(space: rescind.Space, size: int) -> Work:
    slot = {"text": "x", "subject": "s", "attribute": "a"}
    batch = [slot | {"value": n} for n in range(size // 5)]
    return partial(space.agent("a").remember_many, batch, partial=True)


def _many_parents(space: rescind.Space, size: int) -> Work:
    return partial(space.agent("a").remember, "A summary", parents=_batch(space, size)())


def _like_text(space: rescind.Space, size: int) -> Work:
    chat, texts = space.agent("a").session("chat"), _texts(size)
    chat.get(space.agent("a").remember(". ".join(texts)))
    return partial(chat.remember, ". ".join(reversed(texts)))


def _long_query(space: rescind.Space, size: int) -> Work:
    _batch(space, 1000)()
    return partial(space.recall, " ".join(_texts(size)))


def _long_filter(space: rescind.Space, size: int) -> Work:
    space.agent("a").remember_many({"text": "x", "metadata": {"n": -1}} for _ in range(size))
    return partial(space.recall, "x", where={"n": {"$in": list(range(size // 10))}})


def _many_turns(space: rescind.Space, size: int) -> Work:
    return partial(space.agent("a").session("chat").add_many, _turns(size))


def _transcript(space: rescind.Space, size: int) -> Work:
    return partial(space.import_transcript, "past", _turns(size))


def _long_session(space: rescind.Space, size: int) -> Work:
    _many_turns(space, size)()
    return space.agent("a").session("chat").messages


def _revision(space: rescind.Space, size: int) -> Work:
    (chat := space.agent("a").session("chat")).add_many(turns := _turns(size // 2))
    return partial(chat.revise, [user(), *turns[1:]])


def _rebuild(space: rescind.Space, size: int) -> Work:
    turns = (chat := space.agent("a").session("chat")).add_many(_turns(size // 5))
    space.revoke(turns[0])
    return partial(chat.rebuild, reply)


def _team_rebuild(space: rescind.Space, size: int) -> Work:
    boss, helper = space.agent("a").session("boss"), space.agent("b").session("helper")

    def lead(prompt: list[dict]) -> dict:
        task = {"name": "delegate", "arguments": json.dumps({"task": prompt[-1]["content"]})}
        call = {"id": "call", "type": "function", "function": task}
        return {"role": "assistant", "tool_calls": [call]} if "Do" in task["arguments"] else reply()

    fact = boss.add({"role": "system", "content": "The fee is 40"})
    for number in range(size // 50):
        (call,) = boss.add(lead([boss.add(user(f"Do job {number}")).message])).message["tool_calls"]
        boss.call(call, run=lambda task: helper.add_many([user(task), reply()])[-1].text)
        boss.add(reply())
    space.revoke(fact)
    return partial(boss.rebuild, lead, agents={"b": reply})


def _repair_of_a_session(space: rescind.Space, size: int) -> Work:
    chat, fact = space.agent("a").session("chat"), space.agent("a").remember("The code is 4821")
    chat.get(fact)
    for text in _texts(size // 5):
        chat.add_many([user(text), reply()])
        chat.remember(text)
    return partial(space.revoke, fact)


def _next_dated_value(space: rescind.Space, size: int) -> Work:
    slot, start = {"text": "x", "subject": "s", "attribute": "a"}, datetime(2000, 1, 1, tzinfo=UTC)
    steps = [slot | {"value": n, "valid_from": start + timedelta(n)} for n in range(size // 5)]
    space.agent("a").remember_many(steps[:-1])
    return partial(space.agent("a").remember, **steps[-1])


def _search_for_text(space: rescind.Space, size: int) -> Work:
    for _ in range(5):
        _batch(space, size)()
    return partial(space.erase, containing="555-0147")


def _long_result(space: rescind.Space, size: int) -> Work:
    rows = [{"id": n, "text": text} for n, text in enumerate(_texts(size))] * 10
    return partial(space.agent("a").session("chat").act, "look", run=lambda: rows)


def _long_arguments(space: rescind.Space, size: int) -> Work:
    space.tool("mail", grounded=["to"])
    chat, names = space.agent("a").session("chat"), [f"n{n}@x.example" for n in range(size // 5)]
    chat.add(user(" ".join(names)))
    return partial(chat.act, "mail", {"to": names}, run=lambda to: None)


def _revocation(space: rescind.Space, size: int) -> Work:
    return partial(space.revoke, _batch(space, size)())


def _erasure(space: rescind.Space, size: int) -> Work:
    space.agent("a").remember_many({"text": text, "owner": "ann"} for text in _texts(size))
    return partial(space.erase, owner="ann")


_CASES: dict[str, Callable[[rescind.Space, int], Work]] = {
    "a batch": _batch,
    "a batch for one slot": _one_slot,
    "a memory with many parents": _many_parents,
    "a long text, after reading a like one": _like_text,
    "a long query": _long_query,
    "a long `$in` over many records": _long_filter,
    "`add_many`": _many_turns,
    "`import_transcript`": _transcript,
    "`messages`": _long_session,
    "`revise`": _revision,
    "`rebuild`": _rebuild,
    "a team's `rebuild`": _team_rebuild,
    "a repair within one session": _repair_of_a_session,
    "one more dated value": _next_dated_value,
    "`erase(containing=)`": _search_for_text,
    "a long result": _long_result,
    "many grounded arguments": _long_arguments,
    "revoking many records": _revocation,
    "erasing an owner of many": _erasure,
}


def _longest_hold(work: Work) -> tuple[float, float]:
    """The CPU of the whole work, and of its longest turn at the space."""
    holds, holding = [0.0], Engine._holding

    def timed(*given: object, **options: object) -> object:
        start = time.process_time()
        try:
            return holding(*given, **options)
        finally:
            holds.append(time.process_time() - start)

    with patch.object(Engine, "_holding", timed):
        return cpu_of(work), max(holds)


def _peak(work: Work) -> float:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def tenfold_inputs(folder: Path, scale: float) -> Iterator[Finding]:
    few, names = max(int(1000 * scale), 20), map(str, count())
    cpu, memory, holds = {}, {}, {}
    with rescind.open(folder) as ledger:

        def ready(name: str, size: int) -> Work:
            (space := ledger.space(next(names))).trust("a", 0.95)
            return _CASES[name](space, size)

        for name in _CASES:
            small = min(cpu_of(ready(name, few)) for _ in range(2))
            large, holds[name] = min(_longest_hold(ready(name, 10 * few)) for _ in range(2))
            cpu[name] = large * 1e3, small * 1e3
            memory[name] = tuple(_peak(ready(name, size)) / 2**20 for size in (10 * few, few))
            print(
                f"{name}: {large:.2f} s, {large / small:.1f} times the CPU, "
                f"{memory[name][0] / memory[name][1]:.1f} times the memory, "
                f"holds {holds[name]:.2f} s",
                flush=True,
            )
    for what, unit, found in (("CPU", "ms", cpu), ("memory", "MiB", memory)):
        worst = max(found, key=lambda name, found=found: found[name][0] / found[name][1])
        about = f"{what} at ten times the input, the worst of {len(found)} calls ({worst})"
        yield Finding(about, found[worst][0], "at a tenth", found[worst][1], unit, at_most=_TARGET)
    worst = max(holds, key=holds.__getitem__)
    about = f"the longest that one of those holds its space ({worst})"
    yield Finding(about, holds[worst], "the limit", _HOLD_SECONDS, "s", at_most=1)
