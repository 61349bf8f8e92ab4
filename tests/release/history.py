"""A history with every command in it, for the release's own code to write.

`python -m tests.release.history WHERE` writes it to a folder, a gateway's URL or "cluster". It
prints what the space then holds, and each command with the release's answer to its retry. Only
`keyed` and `contents` are also run on today's code, so the rest may use the release's internals.
"""

import json
import os
import sys
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from rescind_schema.requests import Command, name_of

import rescind
from rescind_schema import commands
from tests.chats import asks, call, model, result, user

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


def write(space):
    space.policy(lease_seconds=86400)
    for source in ("payments", "clerk"):
        space.trust(source, 0.95)
    space.tool("look", effect="read")
    space.tool("hold", effect="reversible")
    space.tool("wire", needs_grant=True)
    billing = space.agent("billing", roles=["finance"], sources=["payments"])
    slot = {"subject": "order/17", "attribute": "owed"}
    billing.remember("The parcel left on Monday")
    billing.remember("Nothing is owed", value=0, **slot)
    seen = billing.observe("Order 17 was charged twice", source="payments")
    owed = billing.remember("Owed 40 €", value=40, parents=[seen], **slot)
    clean = billing.observe("Order 17 is a kettle")
    summary = billing.remember("A kettle, owed 40", kind="summary", parents=[clean, owed])
    with billing.transaction() as tx:
        tx.get(owed)
        due = tx.remember("Refund due", kind="profile", readers=["finance"])
        tx.validate()
    with billing.transaction() as tx:
        tx.remember("Never mind")
        tx.abort()
    hold = billing.act("hold", {"order": 17}, basis=[owed], run=lambda order: None)
    refund = billing.act("refund", {"order": 17}, basis=[owed], run=lambda order: 40)
    space.grant("wire", by="dana", arguments={"usd": 1}, uses=2)
    billing.act("wire", {"usd": 1}, basis=[owed])

    chat = billing.session("chat", owner="cy", context={"task": "refunds"})
    chat.add_many([user("Where is my money?"), asks(look := call("look", query="owed"))])
    chat.call(look, run=lambda query: [chat.get(owed)])
    chat.add(model("40 € is on its way."))
    billing.session("stuck").get(owed)
    short = billing.session("short")
    short.add_many([user("Hello"), model("Hi"), user("Oops")])
    short._channel.send(commands.Rewind, turns=1)
    short.compact(lambda messages: model("They greeted each other"))
    space.import_transcript("past", [user("Book it"), asks(call("book")), result("booked")])

    space.revoke(seen, note="a test charge", by="dana")
    chat.rebuild(lambda messages: model("Nothing is owed."))
    space.session("stuck").rebuilding().fail("too long for the model")
    space.rebuild(summary, lambda messages: model("A kettle"))
    space.confirm(due, note="checked", by="dana")
    space.compensate(hold, run=lambda order: None)
    space.acknowledge(refund, note="recovered")
    with suppress(rescind.Blocked):
        billing.act("refund", {"order": 17}, basis=[owed])
    with suppress(rescind.Rejected):
        space.agent("other").remember("Owed 5", value=5, **slot)

    terse = billing.remember("Be terse", kind="preference", readers=["finance"], valid_until=LATER)
    space.declassify(terse, readers=[])
    space.narrow(terse, {"task": "refunds"})
    space.suspend(terse)
    space.quarantine(billing.remember("Doubtful"))
    billing.transaction().remember("Still staged")


class Recorder:
    """A back end that gives each command a key, as the HTTP client does, and keeps it."""

    def __init__(self, backend):
        self.backend, self.sent = backend, []

    def call(self, space, request):
        if isinstance(request, Command):
            key = request.key or f"{name_of(type(request))}-{len(self.sent)}"
            self.sent.append(request := msgspec.structs.replace(request, key=key))
        return self.backend.call(space, request)

    def retry(self, request):
        try:
            answer = {"reply": as_json(self.backend.call(SPACE, request))}
        except rescind.Error as error:
            answer = {"error": type(error).__name__}
        return {"name": name_of(type(request)), "body": as_json(request)} | answer


def record(ledger):
    recorder = Recorder(ledger._backend)
    space = rescind.Ledger(recorder).space(SPACE)
    write(space)
    ids = keyed(space, run=lambda order: "sent")
    recorder.call(SPACE, commands.Sweep())
    sent = list(recorder.sent)
    retries = [recorder.retry(request) for request in sent]
    space = ledger.space(SPACE)
    return {"ids": ids, "retries": retries, "contents": contents(space), "head": space.audit().head}


def record_on_the_cluster(stack):
    from rescind_services.gateway.gateway import Gateway
    from rescind_services.gateway.server import Server, in_thread
    from rescind_streams.cluster import Cluster, Settings
    from rescind_streams.cluster.setup import set_up

    set_up(Settings.from_environment())
    cluster = stack.enter_context(Cluster.from_environment())
    server = stack.enter_context(in_thread(Server(Gateway(cluster), port=0)))
    token = server.gateway.tokens.issue(spaces=None).secret
    ledger = stack.enter_context(rescind.open(server.url, token=token))
    found = record(ledger) | {"token": token}
    process_up_to(int(found["head"].partition(":")[0]), cluster)
    return found


def process_up_to(seq, cluster):
    """Have a processor of the release write its views."""
    from rescind_services.local.whole import service

    processor = service("processor", ["process"], Path(os.environ["LOGS"]), dict(os.environ))
    processor.start()
    try:
        deadline = time.monotonic() + 120
        while cluster.views.checkpoint(SPACE, cluster.partition(SPACE)).head.seq < seq:
            assert time.monotonic() < deadline, processor.last_words()
            time.sleep(0.1)
    finally:
        processor.stop()


if __name__ == "__main__":
    (where,) = sys.argv[1:]
    with ExitStack() as opened:
        if where == "cluster":
            written = record_on_the_cluster(opened)
        else:
            token = os.environ.get("RESCIND_TOKEN")
            options = {"token": token} if token else {"embedder": embed}
            written = record(opened.enter_context(rescind.open(where, **options)))
    print(json.dumps(written))
