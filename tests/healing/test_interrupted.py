"""A healing that loses its driver is finished by others, and serves nothing wrong meanwhile."""

import asyncio
from datetime import timedelta

import rescind.aio
from rescind_schema import limits
from rescind_schema.api import commands
from rescind_streams.dispatch.decide import decide
from rescind_streams.rules.repair.evidence import Evidence
from rescind_streams.upkeep import Upkeep
from tests.chats import model, user
from tests.contents import undated
from tests.verification.in_memory import InMemory

MINUTE = timedelta(minutes=1)


def chain(space, sessions=6):
    """Each session reads the one before. It retells the code, and notes something of its own."""
    space.policy(heal="off")
    agent = space.agent("a")
    code = retold = innocent = agent.remember("The door code is 4821")
    innocents = set()
    for number in range(sessions):
        chat = agent.session(f"chat {number}")
        chat.add(user(f"My parcel p{number} went missing"))
        chat.get_many([retold, innocent])
        retold = chat.remember("Enter with 4821")
        innocents.add((innocent := chat.remember(f"Parcel p{number} went missing")).id)
    return code, innocents


def served(space):
    return {record.id for record in space.agent("a").records()}


def test_after_each_step_only_what_is_cleared_is_served(monkeypatch):
    ledger = InMemory()
    code, innocents = chain(ledger.space)
    ledger.space.revoke(code)
    monkeypatch.setattr(limits, "STEP_EDGES", 3)
    ledger.engine.write(lambda draft: decide(draft, commands.Heal()))

    seen = [served(ledger.space)]
    while ledger.call("s", commands.Sweep()):
        seen.append(served(ledger.space))
    assert len({frozenset(each) for each in seen}) > 3
    assert all(each <= innocents for each in seen) and served(ledger.space) == innocents
    assert ledger.space.audit().ok


def test_the_next_process_finishes_an_erasure_that_spares(tmp_path, monkeypatch):
    with rescind.open(tmp_path) as ledger:
        code, innocents = chain(ledger.space())
        monkeypatch.setattr(limits, "STEP_EDGES", 3)
        erase = commands.Erase(records=(code.id,), heal="supported")
        ledger._backend.service("default").engine.write(lambda draft: decide(draft, erase))
    with rescind.open(tmp_path) as ledger:
        assert served(ledger.space()) == innocents
        assert "4821" not in undated(ledger.space().records())


def test_one_that_waits_for_a_judge_is_ended_without_it_after_its_lease():
    ledger = InMemory()
    code, innocents = chain(ledger.space)
    ledger.space.revoke(code)
    waiting = ledger.call("s", commands.Heal(judged=True))
    assert waiting.to_judge and not ledger.call("s", commands.Sweep())

    ledger.clock.now += 11 * MINUTE
    ledger.space.pending()
    reasons = ledger.call("s", commands.Heal(resume=waiting.id)).result.reasons
    assert {reasons[number] for number in innocents} == {"unjudged"}
    assert served(ledger.space) == set()


def test_with_await_the_judge_may_be_a_coroutine_and_a_call_waits_for_approval(tmp_path):
    with rescind.open(tmp_path) as ledger:
        code, innocents = chain(ledger.space())

    async def judge(messages):
        return model("Yes")

    async def approve(space):
        while not (waiting := (await space.pending()).approvals):
            await asyncio.sleep(0.01)
        await space.approve(waiting[0], by="dana")

    async def main():
        async with rescind.aio.open(tmp_path) as ledger:
            space = ledger.space()
            healing = await space.heal(await space.revoke(code), judge=judge)
            assert innocents <= set(healing.cleared)
            await space.tool("pay", approve_when={})
            chat = await (await space.agent("a")).session("payer")
            paid, _ = await asyncio.gather(chat.act("pay", run=lambda: 1, wait=60), approve(space))
            assert paid.decided_by == "dana"

    asyncio.run(main())


def test_an_embedder_holds_what_is_nearer_to_a_tainted_input(tmp_path):
    def embed(texts):
        return [
            [1.0, 0.0] if "code" in t or t.startswith("Parcel p0") else [0.0, 1.0] for t in texts
        ]

    with rescind.open(tmp_path, embedder=embed) as ledger:
        space = ledger.space()
        code, innocents = chain(space, sessions=1)
        repair = space.revoke(code)
        for dry_run in (True, False):
            assert space.heal(repair, dry_run=dry_run).reasons[min(innocents)] == "judged"


def long_session(space):
    """Every third memory retells the code, and the others say what the user did."""
    agent = space.agent("a")
    code, chat = agent.remember("The door code is 4821"), agent.session("long")
    chat.get(code)
    for number in range(30):
        chat.add_many([user(f"My parcel p{number} went missing"), model("Sorry.")])
        chat.remember(f"Parcel p{number} went missing" if number % 3 else f"Use 4821, {number}")
    return code


def test_the_steps_of_a_repair_read_a_long_session_once(monkeypatch):
    ledger, sorted_, add = InMemory(), [], Evidence._add
    code = long_session(ledger.space)
    monkeypatch.setattr(limits, "STEP_EDGES", 20)
    monkeypatch.setattr(Evidence, "_add", lambda *given: (sorted_.append(given), add(*given)))
    ledger.space.revoke(code)
    assert len(sorted_) == 31 and len(served(ledger.space)) == 20


def test_a_repair_reads_its_evidence_again_after_another_has_stepped(monkeypatch):
    ledger = InMemory()
    agent = ledger.space.agent("a")
    code, rule = agent.remember("The door code is 4821"), agent.remember("Parcels go missing")
    (chat := agent.session("long")).get_many([code, rule])
    notes = [chat.remember(f"Parcels go missing, {number}") for number in range(20)]
    monkeypatch.setattr(limits, "STEP_EDGES", 30)
    monkeypatch.setattr(Upkeep, "finish", lambda upkeep: None)
    ledger.space.revoke(code)
    ledger.call("s", commands.Sweep())
    read = []
    monkeypatch.setattr(
        Evidence, "catch_up", lambda it, real=Evidence.catch_up: (read.append(it), real(it))
    )
    ledger.call("s", commands.Sweep())
    carried = set(read)
    ledger.space.revoke(rule)
    read.clear()
    ledger.call("s", commands.Sweep())
    assert len(carried) == 1 and read and carried.isdisjoint(read)
    while ledger.call("s", commands.Sweep()):
        pass
    assert served(ledger.space).isdisjoint(note.id for note in notes) and ledger.space.audit().ok
