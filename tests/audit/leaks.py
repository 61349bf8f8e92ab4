"""Ordinary calls with which format 1 left content behind: `python leaks.py FOLDER`.

Each is made in a space of its own. It prints, by space, the record that is left.
"""

import json
import sys

import rescind

CALL = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
ASKS = {"role": "assistant", "content": None, "tool_calls": [CALL]}


def looked_up(space, **restrictions):
    clerk = space.agent("clerk")
    phone, chat = clerk.remember("The phone is 555-0147", **restrictions), clerk.session("chat")
    return phone, chat.act("look", run=lambda: [record.text for record in chat.recall("phone")])


def erased_source(space):
    phone, action = looked_up(space)
    space.erase(phone)
    return action


def restricted_source(space):
    return looked_up(space, readers=["clerk"])[1]


def replayed(space, times=1):
    clerk = space.agent("clerk")
    wrong, chat = [clerk.remember(f"wrong {n}") for n in range(times)], clerk.session("chat")
    chat.add({"role": "user", "content": "Who am I?"})
    for record in wrong:
        chat.get(record)
    chat.add(ASKS)
    first = chat.call(CALL, run=lambda: "member 4417")
    for record in wrong:
        space.revoke(record)
        chat.rebuild(lambda messages: ASKS)
    return first, chat.turns()[-1]


def erased_result(space):
    first, copy = replayed(space)
    space.erase(first)
    return copy


def revoked_result_copied_twice(space):
    first, copy = replayed(space, times=2)
    space.revoke(first)
    return copy


def erased_copy(space):
    clerk = space.agent("clerk")
    seen = clerk.observe("A letter")
    original = clerk.remember("Ann is ill", kind="summary", parents=[seen])
    space.revoke(seen)
    space.erase(space.confirm(original))
    return original


def erased_deed(space):
    clerk = space.agent("clerk")
    owed = clerk.remember("Order 17 is owed 40 USD")
    action = clerk.act("refund", {"order": 17}, basis=[owed], run=lambda order: "paid")
    space.erase(owed)
    return action


def nothing_taken_back(space):
    looked_up(space)


LEAKS = (
    erased_source,
    restricted_source,
    erased_result,
    revoked_result_copied_twice,
    erased_copy,
    erased_deed,
)

if __name__ == "__main__":
    left = {}
    with rescind.open(sys.argv[1]) as ledger:
        for make in (*LEAKS, nothing_taken_back):
            space = ledger.space(make.__name__)
            space.trust("clerk", 0.95)
            space.tool("look", effect="read")
            if record := make(space):
                left[space.name] = record.id
    print(json.dumps(left))
