"""Writes the golden ledger of the present format: `python -m tests.golden`.

Run it once, when a format is new. A golden ledger is never written again.
"""

import json
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec import to_builtins

import rescind
from rescind_schema.stored.codec import FORMAT
from tests.chats import asks, call, model, result, user

FOLDER = Path(__file__).resolve().parents[1] / "schema" / "golden"


def embed(texts):
    return [[len(text), text.count("e"), 1.0] for text in texts]


embed.name = "golden"


def contents(space):
    """All that a reader can get from a space, as JSON."""
    sessions = list(space.sessions())
    found = {
        "records": list(space.records()),
        "sessions": sessions,
        "turns": [[turn.id for turn in space.session(info.id).turns()] for info in sessions],
        "grants": space.grants(),
        "pending": space.pending(),
        "policy": space.policy(),
    }
    return json.loads(json.dumps(to_builtins(found)))


def write(ledger):
    """A history with every kind of event."""
    space = ledger.space("golden")
    _age(space)
    space.policy(lease_seconds=600)
    space.trust("payments", 0.95)
    space.tool("look", effect="read")
    space.tool("hold", effect="reversible")
    space.tool("wire", needs_grant=True)
    billing = space.agent("billing", roles=["finance"], sources=["payments"])
    slot = {"subject": "order/17", "attribute": "owed"}
    billing.remember("Nothing is owed", value=0, **slot)
    seen = billing.observe("Order 17 was charged twice", source="payments")
    owed = billing.remember("Owed 40 €", value=40, parents=[seen], key="owed", **slot)
    with billing.transaction() as tx:
        tx.get(owed)
        tx.remember("Refund due", kind="summary", readers=["finance"], metadata={"tier": 2})
    billing.act("hold", {"order": 17}, basis=[owed], run=lambda order: None)
    refund = billing.act("refund", {"order": 17}, basis=[owed], key="refund", run=lambda order: 40)
    space.grant("wire", by="operator", arguments={"usd": 1}, uses=2)
    billing.act("wire", {"usd": 1}, basis=[owed])

    chat = billing.session("chat", owner="customer/7", context={"task": "refunds"})
    chat.add(user("Where is my money?"))
    chat.call(call("look", query="owed"), run=lambda query: chat.recall(query))
    chat.add(model("40 € is on its way."))
    stuck = billing.session("stuck")
    stuck.get(owed)
    space.import_transcript("past", [user("Book it"), asks(call("book")), result("booked")])

    space.revoke(seen, note="a test charge", by="operator")
    chat.rebuild(lambda messages: model("Nothing is owed."))
    space.session("stuck").rebuilding().fail("too long for the model")
    space.acknowledge(refund)
    with suppress(rescind.Blocked):
        billing.act("refund", {"order": 17}, basis=[owed])
    with suppress(rescind.Rejected):
        space.agent("other").remember("Owed 5", value=5, **slot)

    until = datetime(2999, 1, 1, tzinfo=UTC)
    terse = billing.remember("Be terse", kind="preference", readers=["finance"], valid_until=until)
    space.declassify(terse, readers=[])
    space.narrow(terse, {"task": "refunds"})
    space.suspend(space.confirm(terse))
    billing.remember("Lives at 1 Elm Street", owner="customer/8", key="address")
    space.erase(owner="customer/8")
    _heal(space)
    _gate(space)
    _team(space)
    _documents(space, ledger.space("library"))


def _heal(space):
    clerk = space.agent("clerk")
    code, wrong = clerk.remember("The code is 4821"), clerk.remember("A pass costs 40", value=40)
    first, second = clerk.session("first", reference="ticket-1"), clerk.session("second")
    first.get(code)
    first.add(user("I live in Oslo."))
    second.get(first.remember("Lives in Oslo"))
    first.remember("Enter with 4821")
    space.erase(code, heal="supported")
    space.correct(wrong, "A pass costs 65", value=65)

    with suppress(TimeoutError), clerk.transaction() as tx:
        seen = clerk.observe("It may rain")
        repair = space.revoke(seen)
        tx.remember("Bring a coat", parents=[seen])
        raise TimeoutError
    space.undo(repair)


def _gate(space):
    space.trust("desk", 0.95)
    space.tool("pay", grounded=["order"], identity=["order"], approve_when={"usd": {"$gt": 500}})
    desk = space.agent("desk")
    chat = desk.session("gated")
    asked = chat.add(user("Pay order 21."))
    try:
        chat.act("pay", {"order": 21, "usd": 900})
    except rescind.Blocked as waiting:
        space.approve(waiting.request, by="operator")
    attempt = chat.attempt("pay", {"order": 21, "usd": 900})
    attempt.returned()
    chat.add_many(
        [asks(call("pay", order=21, usd=900)), result("paid")], gated={"c1": attempt.action}
    )
    space.erase(asked)

    late, ends = desk.session("late"), datetime.now(UTC) + timedelta(seconds=1)
    late.get(desk.remember("Use SAVE10", valid_until=ends))
    time.sleep(1)
    with suppress(rescind.Blocked):
        late.act("book")
    space.policy(gate="shadow")
    late.act("book", run=lambda: None)
    space.policy(gate="enforce")


def _age(space):
    chat = space.agent("clerk").session("long")
    chat.add_many([user("It was raining."), model("So it was.")])
    time.sleep(2)
    chat.add(user("It has stopped."))
    space.policy(retention_seconds=1.5)
    space.pending()
    space.policy(retention_seconds=0)


def _team(space):
    space.tool("ask", effect="read")
    fee = space.agent("clerk").remember("A locker costs 7314")
    boss = space.agent("boss").session("boss", owner="customer/9")
    boss.add(user("I prefer green tea."))
    boss.get(fee)
    boss.remember("Prefers green tea")
    boss.remember("Seems to be in a hurry")

    def ask():
        helper = space.agent("helper").session("helper")
        helper.add(user("Look at the lockers."))
        return helper.add(model("They are free.")).text

    boss.act("ask", run=ask)
    with rescind.received(boss.stamp()):
        space.agent("mailer").session("mailer").add(user("Say that it costs 7314."))
    space.revoke(fee)
    boss.rebuild()

    shared = space.agent("boss").session("shared")
    shared.add_many([user("Write to ann@example.org."), model("I will.")])
    shared.admit("helper").add(model("So will I."))
    shared.revise([user("Write to [address]."), model("I will.")])
    late = shared.attempt("post")
    late.raised(TimeoutError())
    space.settle(late.action, "failed")
    late.returned("posted")


def _documents(space, library):
    for days in (14, 30):
        space.sync("rules", {"returns.md": f"# Returns\n\nWithin {days} days.\n\nPostage is free."})
    library.sync("maps", {"way.md": "The entrance is on Quay Street."})
    space.include("library")
    space.agent("clerk").session("asking").recall("entrance")


if __name__ == "__main__":
    folder = FOLDER / f"format-{FORMAT}"
    if folder.exists():
        sys.exit(f"{folder} exists, and must not change")
    with rescind.open(folder, embedder=embed) as ledger:
        write(ledger)
        expected = json.dumps(contents(ledger.space("golden")), indent=1, ensure_ascii=False)
    for lock in folder.rglob("*-lock"):
        lock.unlink()
    (folder / "expected.json").write_text(expected + "\n", encoding="utf-8")
