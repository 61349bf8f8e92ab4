"""A support desk at which nothing is revoked: agents share tips, and a fee keeps changing."""

import random
import time
from collections import Counter
from statistics import median

import rescind

FEE_LASTS = 50
#: Costs are medians of this many decisions in a row.
WINDOW = 50
_TOPICS = ["baggage", "seats", "meals", "pets", "lounges", "delays", "upgrades", "vouchers"]
_ADVICE = [
    "Check the booking before you answer about {}",
    "Customers who ask about {} want the change fee explained first",
    "Apologise once, then give the rule on {}",
]


def _timed(attempt) -> tuple[str, float]:
    start = time.process_time()
    try:
        attempt()
    except rescind.Blocked as refusal:
        return str(refusal.reason), time.process_time() - start
    return "allowed", time.process_time() - start


def growth(costs: list[float]) -> float:
    """The cost of the last decisions, over that of those up to the hundredth."""
    return median(costs[-WINDOW:]) / median(costs[100 - WINDOW : 100])


def desk(space, conversations: int) -> tuple[Counter, list[float]]:
    """Each reads five tips and the fee, refunds, and leaves a tip and a quote that copies the fee.

    Before each change of the fee, the quote is copied again from session to session. After it,
    an action is tried on each of those copies.
    """
    rng, counts, costs = random.Random(0), Counter(), []
    space.trust("desk", 0.95)
    agent, tips, copies = space.agent("desk"), [], []
    for number in range(conversations):
        if number % FEE_LASTS == 0:
            usd = 20 + number // FEE_LASTS
            agent.remember(
                f"The change fee is {usd} USD", subject="change", attribute="fee", value=usd
            )
            for copy in copies:
                chat = agent.session(f"stale {copy.id}")
                chat.get(copy)
                counts[
                    "copied", _timed(lambda c=chat, old=usd - 1: c.act("charge", {"usd": old}))[0]
                ] += 1
            copies = []
        chat, topic, order = agent.session(f"chat {number}"), rng.choice(_TOPICS), 100_000 + number
        chat.add({"role": "user", "content": f"Refund order {order}, please. It is about {topic}."})
        chat.get_many(rng.sample(tips[-200:], min(5, len(tips))))
        fee = chat.belief("change", "fee").value
        chat.add({"role": "assistant", "content": f"I will refund it, less the fee of {fee} USD."})
        arguments = {"order": order, "fee": fee}
        outcome, cost = _timed(lambda c=chat, a=arguments: c.act("refund", a, run=lambda **_: "ok"))
        counts["honest", outcome] += 1
        costs.append(cost)
        tips.append(chat.remember(rng.choice(_ADVICE).format(topic)))
        if number % 10 == 0:
            if copies:
                chat = agent.session(f"copy {number}")
                chat.get(copies[-1])
            copies.append(chat.remember(f"Quote {fee} for a new date"))
    return counts, costs


def long_chat(space, calls: int, *, grounded: bool) -> list[float]:
    """One session that hears, reads one of twenty memories, and makes a gated call, many times."""
    space.trust("desk", 0.95)
    space.tool("refund", grounded=["user", "order"] if grounded else None)
    agent, costs = space.agent("desk"), []
    facts = agent.remember_many({"text": f"Rule {n} of the desk"} for n in range(20))
    chat = agent.session("long")
    chat.add({"role": "user", "content": "I am ann_4417."})
    for number in range(calls):
        chat.add({"role": "user", "content": f"Refund order {100_000 + number}."})
        chat.get(facts[number % len(facts)])
        function = {
            "name": "refund",
            "arguments": f'{{"user": "ann_4417", "order": {100_000 + number}}}',
        }
        call = {"id": f"c{number}", "type": "function", "function": function}
        chat.add({"role": "assistant", "content": None, "tool_calls": [call]})
        outcome, cost = _timed(lambda call=call: chat.call(call, run=lambda **_: "refunded"))
        assert outcome == "allowed", outcome
        costs.append(cost)
    return costs
