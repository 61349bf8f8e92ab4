"""Real logs of teams of agents (Who&When, Zhang et al., MIT), and what a delegation costs."""

import time
from collections import Counter
from statistics import median

import rescind


def revoke_the_mistake(space, log: dict) -> Counter:
    """Each agent has its own session, and hears every other's message by its stamp.

    Counts the turns before and after the step that people labelled as the mistake, by whether the
    revocation of that step reached them.
    """
    names = dict.fromkeys(message["name"] for message in log["messages"])
    chats = {name: space.agent(name).session(f"{log['id']}/{name}") for name in names}
    steps = []
    for message in log["messages"]:
        speaker = chats[message["name"]]
        turns = [speaker.add({"role": "assistant", "content": message["content"]})]
        with rescind.received(speaker.stamp()):
            heard = {"role": "user", "content": message["content"]}
            turns += [chat.add(heard) for chat in chats.values() if chat is not speaker]
        steps.append(turns)
    space.revoke(steps[log["mistake_step"]][0])
    return Counter(
        ("earlier" if step < log["mistake_step"] else "later", space.get(turn).state != "raw")
        for step, turns in enumerate(steps)
        for turn in turns
    )


def gate_seconds(space, *, turns: int, depth: int, calls: int = 30) -> float:
    """The CPU time of a fresh helper's first grounded call, below a sender with so many turns."""
    space.tool("ask", effect="read")
    space.tool("refund", grounded=["order"])
    boss, costs = space.agent("boss").session("main"), []
    for number in range(turns // 2):
        said = {"role": "user", "content": f"Refund order {100_000 + number}."}
        boss.add_many([said, {"role": "assistant", "content": "I will."}])

    def work(number: int, level: int) -> None:
        helper = space.agent("helper").session(f"{number}/{level}")
        helper.add({"role": "user", "content": "Refund it."})
        if level < depth:
            helper.act("ask", run=lambda: work(number, level + 1))
            return
        start = time.process_time()
        helper.act("refund", {"order": 100_000 + number % 5}, run=lambda order: "paid")
        costs.append(time.process_time() - start)

    for number in range(calls):
        boss.act("ask", run=lambda number=number: work(number, 1))
        boss.add({"role": "assistant", "content": "Done."})
    return median(costs)
