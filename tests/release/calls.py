"""Calls that run alike on a release's code, which stores a history, and on today's."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import repeat

import msgspec

from tests.chats import asks, call, model, user

THREAD = {"configurable": {"thread_id": "graph"}}
SPACE = "shop"
LATER = datetime(2999, 1, 1, tzinfo=UTC)


def embed(texts):
    return [[len(text), text.count("e"), 1.0] for text in texts]


embed.name = "lengths"


def as_json(value):
    return json.loads(msgspec.json.encode(value))


def contents(space):
    """All that the operator can read, and what an agent is served."""
    records, sessions = list(space.records()), list(space.sessions())
    billing = space.agent("billing")
    found = {
        "records": records,
        "lineage": [space.lineage(record) for record in records],
        "notes": [space.explain(record).notes for record in records],
        "sessions": sessions,
        "turns": [[turn.id for turn in space.session(info.id).turns()] for info in sessions],
        "grants": space.grants(),
        "pending": space.pending(),
        "policy": space.policy(),
        "events": list(space.events()),
        "served": [record.id for record in billing.records()],
        "slot": billing.history("order/17", "owed"),
        "found": billing.recall("parcel", limit=1)[0].id,
    }
    return as_json(found)


def keyed(space, run):
    """Every call of the SDK that takes a key. Made again, they return the same and run nothing."""
    clerk = space.agent("clerk")
    chat = clerk.session("keyed", owner="ann", context={"task": "returns"})
    seen = clerk.observe("A parcel came back", metadata={"dock": 3}, key="seen")
    back = clerk.remember(
        "Order 9 came back",
        subject="order/9",
        attribute="state",
        value={"returned": True},
        owner="ann",
        confidence=0.9,
        parents=[seen],
        readers=["clerk"],
        scope={"task": "returns"},
        valid_until=LATER,
        metadata={"tier": 2},
        key="back",
    )
    both = clerk.remember_many([{"text": "One"}, {"text": "Two"}], partial=True, key="both")
    wrong, private = (clerk.remember(text, key=text) for text in ("Wrong", "Private"))
    clerk.remember("Lives at 1 Elm Street", owner="bob", key="address")
    request = call("credit", order=9)
    made = [
        *(seen, back, *both, wrong, private),
        chat.add(user("Where is my credit?"), parents=[seen], key="asked"),
        chat.remember("Waits for a credit", kind="summary", key="waits"),
        *chat.add_many([model("Let me see"), asks(request)], key="turns"),
        chat.call(request, basis=[back], run=run, key="credit"),
        clerk.act("restock", {"order": 9}, basis=[both[0]], run=run, key="restock"),
        space.grant("wire", by="dana", arguments={"usd": 9}, owner="ann", expires=LATER, key="yes"),
        clerk.revoke(both[0], note="miscounted", key="mine"),
        space.revoke([wrong], note="wrong", by="dana", restore=False, key="wrong"),
        space.erase(private, key="private").repair,
        space.erase(owner="bob", containing="Elm", key="bob").repair,
    ]
    return [each.id for each in made]


@contextmanager
def graph(space, checkpoints):
    """A LangChain agent whose checkpoints are sealed, in a SQLite file."""
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langgraph.checkpoint.sqlite import SqliteSaver

    from rescind.langchain import Middleware
    from rescind.langgraph import Saver

    with SqliteSaver.from_conn_string(str(checkpoints)) as inner:
        yield create_agent(
            GenericFakeChatModel(messages=repeat("Noted.")),
            middleware=[Middleware(space, owner="eve")],
            checkpointer=Saver(space, inner, owner="eve"),
        )
