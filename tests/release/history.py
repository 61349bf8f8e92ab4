"""A history with every command in it, for a release's own code to write.

`python -m tests.release.history WHERE FILES` writes it to a folder or to "cluster", and its sealed
checkpoints and logs to the folder FILES. It prints what the space then holds, and each command with
the release's answer to its retry. Today's code never imports this, so it uses the releases' paths.
"""

import json
import os
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
from rescind_schema.codec import FORMAT
from rescind_schema.requests import Command, name_of

import rescind
from rescind_schema import commands
from tests.chats import asks, call, model, result, user
from tests.release.calls import LATER, SPACE, THREAD, as_json, contents, embed, graph, keyed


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


def write_what_format_2_added(space):
    clerk = space.agent("clerk")
    code, fee = clerk.remember("The code is 4821"), clerk.remember("A pass costs 40", value=40)
    chat = clerk.session("healed")
    chat.record_setup("small", instructions="Be brief.")
    chat.issue_seal()
    chat.get(code)
    chat.add(user("I live in Oslo."))
    chat.remember("Lives in Oslo")
    chat.remember("Enter with 4821")
    space.heal(space.revoke(code), clear="exact")
    space.correct(fee, "A pass costs 65", value=65)
    space.undo(space.revoke(clerk.observe("It may rain")))

    space.tool("pay", approve_when={"usd": {"$gt": 500}})
    desk = clerk.session("desk")
    for usd, decide in ((900, space.approve), (901, space.deny)):
        asked = desk._channel.send(commands.RequestApproval, tool="pay", arguments={"usd": usd})
        decide(asked, by="dana")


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


def record(ledger, files):
    recorder = Recorder(ledger._backend)
    space = rescind.Ledger(recorder).space(SPACE)
    write(space)
    if FORMAT >= 2:
        write_what_format_2_added(space)
        with graph(ledger.space(SPACE), files / "checkpoints") as agent:
            for text in ("My locker is 7351.", "It is blue."):
                agent.invoke({"messages": [text]}, THREAD)
    ids = keyed(space, run=lambda order: "sent")
    recorder.call(SPACE, commands.Sweep())
    sent = list(recorder.sent)
    retries = [recorder.retry(request) for request in sent]
    space = ledger.space(SPACE)
    return {"ids": ids, "retries": retries, "contents": contents(space), "head": space.audit().head}


def record_on_the_cluster(stack, files):
    from rescind_services.gateway.gateway import Gateway
    from rescind_services.gateway.server import Server, in_thread
    from rescind_streams.cluster import Cluster, Settings
    from rescind_streams.cluster.setup import set_up

    set_up(Settings.from_environment())
    cluster = stack.enter_context(Cluster.from_environment())
    server = stack.enter_context(in_thread(Server(Gateway(cluster), port=0)))
    token = server.gateway.tokens.issue(spaces=None).secret
    ledger = stack.enter_context(rescind.open(server.url, token=token))
    found = record(ledger, files) | {"token": token}
    process_up_to(int(found["head"].partition(":")[0]), cluster, files)
    return found


def process_up_to(seq, cluster, files):
    """Have a processor of the release write its views."""
    from rescind_services.local.whole import service

    processor = service("processor", ["process"], files, dict(os.environ))
    processor.start()
    try:
        deadline = time.monotonic() + 120
        while cluster.views.checkpoint(SPACE, cluster.partition(SPACE)).head.seq < seq:
            assert time.monotonic() < deadline, processor.last_words()
            time.sleep(0.1)
    finally:
        processor.stop()


if __name__ == "__main__":
    where, files = sys.argv[1], Path(sys.argv[2])
    with ExitStack() as opened:
        if where == "cluster":
            written = record_on_the_cluster(opened, files)
        else:
            written = record(opened.enter_context(rescind.open(where, embedder=embed)), files)
    print(json.dumps(written))
